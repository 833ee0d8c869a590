"""When a recurring event occurs, and which missed occurrences still go out."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta, tzinfo
from functools import lru_cache
from itertools import count, islice, takewhile

from cronsim import CronSim
from msgspec import Struct

from duebell.localtime import (
    LAST_DAY_MS,
    days_later,
    months_later,
    read_months,
    read_span,
    read_zone,
    to_local,
    to_ms,
)
from duebell.wire.requests import CatchUp

MOST_CAUGHT_UP = 1000

_DAY_MS = 86_400_000
_LONGEST_MONTH_MS = 31 * _DAY_MS
_ON_TIME_MS = 60_000
_LONGEST_CHANGE_MS = 2 * 3_600_000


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
    if policy == "all" and (next_ms := next(occurrences(timing, now_ms), None)) is not None:
        # The answer is the same until the next occurrence, and after an outage many series may ask for it.
        now_ms = next_ms - 1
    return list(_catch_up(timing, policy, first_ms, now_ms))


@lru_cache(maxsize=32)
def _catch_up(timing: Timing, policy: CatchUp, first_ms: int, now_ms: int) -> list[int]:
    wanted, now_ms = MOST_CAUGHT_UP if policy == "all" else 1, min(now_ms, LAST_DAY_MS)

    def due_after(after_ms: int) -> Iterator[int]:
        return takewhile(lambda time_ms: time_ms <= now_ms, occurrences(timing, after_ms))

    due = [first_ms, *islice(due_after(first_ms), wanted)]
    if policy == "none":
        return due if len(due) == 1 and now_ms - first_ms <= _ON_TIME_MS else []
    if len(due) <= wanted:
        return due
    # Search for a start that has about enough after it, so that the work does not grow with the outage.
    too_early_ms, too_late_ms = first_ms, now_ms
    start_ms = max(first_ms, now_ms - (due[-1] - due[0]) * 3 // 2)
    while not wanted <= len(latest := list(islice(due_after(start_ms), 2 * wanted + 1))) <= 2 * wanted:
        too_early_ms, too_late_ms = (
            (start_ms, too_late_ms) if len(latest) > wanted else (too_early_ms, start_ms)
        )
        start_ms = (too_early_ms + too_late_ms) // 2
    return latest[-wanted:]


def _candidates(timing: Timing, after_ms: int) -> Iterator[int]:
    """In order, and beginning no later than the first that is wanted."""
    zone = read_zone(timing.zone)
    if timing.cron is not None:
        return _cron_times(timing.cron, zone, after_ms)
    start_ms = timing.start_ms
    if months := read_months(timing.every or ""):
        # Each is counted from the start, so that a short month does not shift those after it.
        first = max(0, (after_ms - start_ms - _DAY_MS) // (months * _LONGEST_MONTH_MS))
        return (months_later(start_ms, number * months, zone) for number in count(first))
    _, days, rest_ms = read_span(timing.every or "")
    if not days:
        return count(start_ms + (after_ms - start_ms) // rest_ms * rest_ms, rest_ms)
    first = max(0, (after_ms - start_ms - _DAY_MS) // (days * _DAY_MS + rest_ms))
    return (days_later(start_ms, number * days, zone) + number * rest_ms for number in count(first))


def _cron_times(cron: str, zone: tzinfo, after_ms: int) -> Iterator[int]:
    """cronsim finds the local times. Given a zone, it would lose some around a change of half an hour."""
    minute, hour = cron.split()[-5:-3]
    is_fixed = not minute.startswith("*") and not hour.startswith("*")
    # If the clocks are about to go back, earlier local times are yet to come again.
    start = min(
        to_local(after_ms + ahead_ms, zone).replace(tzinfo=None) - timedelta(milliseconds=ahead_ms)
        for ahead_ms in (0, _LONGEST_CHANGE_MS)
    )
    repeats: deque[int] = deque()
    for local in CronSim(cron, start):
        first_ms, second_ms = (to_ms(local.replace(tzinfo=zone, fold=fold)) for fold in (0, 1))
        if first_ms > second_ms:  # There is no such local time.
            if not is_fixed:
                continue
            first_ms = _end_of_gap(second_ms, first_ms, zone)
        elif first_ms < second_ms and not is_fixed:
            repeats.append(second_ms)
        while repeats and repeats[0] < first_ms:
            yield repeats.popleft()
        yield first_ms


def _end_of_gap(before_ms: int, after_ms: int, zone: tzinfo) -> int:
    offset = to_local(after_ms, zone).utcoffset()
    span = range(before_ms, after_ms + 1)
    return span[bisect_left(span, True, key=lambda time_ms: to_local(time_ms, zone).utcoffset() == offset)]
