"""Duebell as a Django app, and as a backend for Django's tasks. docs/django.md describes it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from duebell.django.backend import Backend, recurring

__all__ = ["Backend", "recurring"]


def __getattr__(name: str) -> Any:
    """A project that uses only the outbox need not have Django's tasks."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("duebell.django.backend"), name)
