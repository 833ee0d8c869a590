"""When a recurring event occurs, and which missed occurrences still go out."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice, takewhile

from cronsim import CronSim
from msgspec import Struct

from duebell.localtime import LAST_DAY_MS, days_later, read_span, read_zone, to_local, to_ms
from duebell.wire.requests import CatchUp

MOST_CAUGHT_UP = 1000

_DAY_MS = 86_400_000
_ON_TIME_MS = 60_000


class Timing(Struct, frozen=True):
    cron: str | None
    every: str | None
    zone: str
    start_ms: int
    """There is no occurrence before this, and intervals are counted from it."""


def occurrences(timing: Timing, after_ms: int) -> Iterator[int]:
    """All that are later than `after_ms`, each later than the one before."""
    after_ms = max(after_ms, timing.start_ms - 1)
    with suppress(OverflowError, ValueError):  # The calendar has ended.
        for time_ms in _candidates(timing, after_ms):
            if time_ms >= LAST_DAY_MS:
                return
            if time_ms > after_ms:
                yield (after_ms := time_ms)


def catch_up(timing: Timing, policy: CatchUp, first_ms: int, now_ms: int) -> list[int]:
    """Of the occurrences from `first_ms`, which is due, up to `now_ms`: those that go out."""
    wanted, now_ms = MOST_CAUGHT_UP if policy == "all" else 1, min(now_ms, LAST_DAY_MS)

    def due_after(after_ms: int) -> Iterator[int]:
        return takewhile(lambda time_ms: time_ms <= now_ms, occurrences(timing, after_ms))

    due = [first_ms, *islice(due_after(first_ms), wanted)]
    if policy == "none":
        return due if len(due) == 1 and now_ms - first_ms <= _ON_TIME_MS else []
    if len(due) <= wanted:
        return due
    # Look back twice as far each time, so that the work does not grow with the length of the outage.
    span_ms = due[-1] - due[1] + 1
    while len(latest := deque(due_after(max(first_ms, now_ms - span_ms)), maxlen=wanted)) < wanted:
        span_ms *= 2
    return list(latest)


def _candidates(timing: Timing, after_ms: int) -> Iterator[int]:
    """In order, and beginning no later than the first that is wanted."""
    zone = read_zone(timing.zone)
    if timing.cron is not None:
        return map(to_ms, CronSim(timing.cron, to_local(after_ms, zone)))
    _, days, rest_ms = read_span(timing.every or "")
    start_ms = timing.start_ms
    if not days:
        return count(start_ms + (after_ms - start_ms) // rest_ms * rest_ms, rest_ms)
    first = max(0, (after_ms - start_ms - _DAY_MS) // (days * _DAY_MS + rest_ms))
    return (days_later(start_ms, number * days, zone) + number * rest_ms for number in count(first))
