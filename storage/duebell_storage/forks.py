"""Keeps a forked child from holding its parent's lock or sockets open after the parent has gone."""

import os
from contextlib import suppress
from typing import Protocol
from weakref import WeakSet


class _HasDescriptor(Protocol):
    def fileno(self) -> int:
        """Negative, or a ValueError, once it is closed."""


_private: WeakSet[_HasDescriptor] = WeakSet()


def keep_from_children(holder: _HasDescriptor) -> None:
    _private.add(holder)


def _release_in_child() -> None:
    # The descriptor is replaced rather than closed, because its holder will still use or close that number.
    for holder in list(_private):
        with suppress(ValueError, OSError), open(os.devnull, "rb") as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), holder.fileno(), inheritable=False)
    _private.clear()


if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(after_in_child=_release_in_child)
