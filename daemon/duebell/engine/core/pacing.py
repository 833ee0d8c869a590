"""Letting the actor run while handlers work through large requests on the same event loop.

Work is counted in the bytes of an awkward payload that would take as long to check.
"""

from collections.abc import Callable

import anyio

_WORK_PER_PAUSE = 200_000
_PAUSE_S = 0.003
"""A turn needs many passes of the loop, so yielding for just one pass would not be enough."""


class Pacer:
    def __init__(self, lock: anyio.Lock, expected_work: int, raise_if_refused: Callable[[], None]) -> None:
        self._lock = lock
        self._raise_if_refused = raise_if_refused
        # Many callers may come at once, so one that is known to be large waits before its first part too.
        self._work = _WORK_PER_PAUSE if expected_work > _WORK_PER_PAUSE // 4 else 0

    def would_pause(self, work: int) -> bool:
        return self._work + work >= _WORK_PER_PAUSE

    def is_due(self, work: int) -> bool:
        """Count the next piece of work, and say whether to `pause` before it."""
        self._work += work
        return self._work >= _WORK_PER_PAUSE

    async def pause(self) -> None:
        """All handlers pause in turn, so that there is a gap after each one's part."""
        self._work = 0
        async with self._lock:
            self._raise_if_refused()  # The rest of the work would be wasted, and would hold up a stop.
            await anyio.sleep(_PAUSE_S)
