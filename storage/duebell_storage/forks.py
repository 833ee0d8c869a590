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


def _let_go() -> None:
    # Replaced and not closed: the holder still believes that the number is its own.
    for holder in list(_private):
        with suppress(ValueError, OSError), open(os.devnull, "rb") as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), holder.fileno(), inheritable=False)
    _private.clear()


os.register_at_fork(after_in_child=_let_go)
