"""Keeping calls on one thing in their order, when one of them may take several steps."""

from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

import anyio


class KeyedLocks:
    def __init__(self) -> None:
        self._locks: dict[Hashable, anyio.Semaphore] = {}

    @asynccontextmanager
    async def hold(self, key: Hashable, places: int = 1) -> AsyncIterator[None]:
        """Callers get its places in the order of asking. A lock exists only while it is held."""
        lock = self._locks.setdefault(key, anyio.Semaphore(places, fast_acquire=True))
        try:
            async with lock:
                yield
        finally:
            if lock.value == places and not lock.statistics().tasks_waiting and self._locks.get(key) is lock:
                del self._locks[key]
