"""Time, as the engine reads it."""

import time
from typing import Protocol

from duebell_storage.records import ClockReading

_JUMP_MS = 5 * 60_000
"""Wall time that gains this much on elapsed time has jumped."""
_LONGEST_OUTAGE_MS = 366 * 86_400_000
"""Across a restart a jump looks like an outage, and can only be told by its size."""


def has_jumped(moved_ms: int, elapsed_ms: int | None) -> bool:
    """Whether the wall clock has moved too far for the time that has elapsed. None stands for a restart."""
    return moved_ms >= (_LONGEST_OUTAGE_MS if elapsed_ms is None else elapsed_ms + _JUMP_MS)


class Clock(Protocol):
    def now_ms(self) -> int:
        """Wall time, which can step either way."""

    def elapsed_ms(self) -> int:
        """Time since some fixed moment, which never steps."""


class SystemClock:
    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def elapsed_ms(self) -> int:
        return time.monotonic_ns() // 1_000_000


class ManualClock:
    """Stands still until it is moved."""

    def __init__(self, now_ms: int) -> None:
        self.wall_ms = now_ms
        self._elapsed_ms = 0

    def now_ms(self) -> int:
        return self.wall_ms

    def elapsed_ms(self) -> int:
        return self._elapsed_ms

    def advance(self, duration_ms: int) -> None:
        self.wall_ms += duration_ms
        self._elapsed_ms += duration_ms


class LeaseClock:
    """Counts elapsed time while the engine runs, and wall time across the gap of a restart."""

    def __init__(self, clock: Clock, last: ClockReading | None) -> None:
        self._clock = clock
        wall_ms = clock.now_ms()
        lease_ms = wall_ms if last is None else last.lease_ms + max(0, wall_ms - last.wall_ms)
        self._offset_ms = lease_ms - clock.elapsed_ms()

        self._wall_offset_ms: int | None = None
        self.elapsed_ms = clock.elapsed_ms

    def now_ms(self) -> int:
        return (
            self._clock.now_ms() if self._wall_offset_ms is None else self.elapsed_ms() + self._wall_offset_ms
        )

    def read(self) -> ClockReading:
        return ClockReading(self.now_ms(), self.elapsed_ms() + self._offset_ms)

    def follow(self, reading: ClockReading, *, asked_ms: int) -> None:
        """Go by a store's time. It counts from when it was asked for, so no delay comes out short."""
        self._wall_offset_ms, self._offset_ms = reading.wall_ms - asked_ms, reading.lease_ms - asked_ms
