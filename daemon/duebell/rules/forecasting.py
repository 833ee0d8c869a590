"""What a queue has ahead of it, from how many events fall due in each minute."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from math import inf, sqrt
from operator import itemgetter
from statistics import median
from typing import NamedTuple

from duebell.times import Rate
from duebell.wire.forecasts import Forecast, Span, Spike
from duebell_storage.records import MINUTE_MS

_STEPS: dict[Span, tuple[int, int]] = {"hour": (60, 1), "day": (96, 15), "month": (120, 360)}
"""For each span, how many steps it has and how many minutes each lasts."""
_SMALLEST_SPIKE = 100
_BUSY, _HIGH = 2, 4
"""Multiples of the usual minute. A spike needs a high minute and lasts while minutes are busy, so chance does
not cut it up. The usual minute is that of the median step, since a long spike would raise the mean."""
_DEVIATIONS = 3
"""Both are raised by this many standard deviations of a count of events that come at random."""
_PEAK = 10
"""A peak has this many times the events of the median busy minute."""
_LONGEST_LULL = 2
_LONGEST_SPIKE = 12 * 60
"""This and `_LONGEST_LULL` are in minutes."""
_MOST_SPIKES = 10
_minute, _events = itemgetter(0), itemgetter(1)


def minutes_of(span: Span, now_ms: int) -> range:
    """Steps begin at round times, so the first began up to one step ago."""
    steps, size = _STEPS[span]
    first = now_ms // MINUTE_MS // size * size
    return range(first, first + steps * size, size)


def horizon(minutes: range) -> int:
    """The first minute that is not counted. A spike just past the span must not come as a surprise."""
    return minutes.stop + (minutes.stop - minutes.start) // 4


def forecast(
    due: Mapping[int, int], minutes: range, now_ms: int, rate: Rate | None, *, total: int, estimated: bool
) -> Forecast:
    """`due` counts by the minute, up to the `horizon`. `total` is all that is scheduled."""
    this_minute = now_ms // MINUTE_MS
    # A month has over 50,000 minutes, and deliveries slow down while this holds the GIL.
    in_order = sorted(filter(_events, due.items()), key=_minute)
    ahead = _between(in_order, this_minute, inf)
    past_span = _between(ahead, minutes.stop, inf)
    counts = [sum(map(_events, _between(ahead, first, first + minutes.step))) for first in minutes]
    overdue = sum(map(_events, _between(in_order, -inf, this_minute)))
    usual = median(counts) / minutes.step
    per_ms = None if rate is None else rate.events / rate.period_ms
    largest = _largest_spikes(list(_busy_minutes(ahead, overdue, now_ms, usual, per_ms)), minutes.step)
    return Forecast(
        from_ms=minutes.start * MINUTE_MS,
        step_ms=minutes.step * MINUTE_MS,
        counts=counts,
        overdue=overdue,
        spikes=[_spike(run, ahead, is_limited=rate is not None) for run in sorted(largest)],
        per_second=None if rate is None else 1000 * rate.events / rate.period_ms,
        estimated=estimated,
        # The total is from a moment earlier, and the rest may be estimates.
        later=max(total - overdue - sum(counts), sum(map(_events, past_span))),
        next_later_ms=past_span[0][0] * MINUTE_MS if past_span else None,
    )


def _between(in_order: list[tuple[int, int]], first: float, stop: float) -> list[tuple[int, int]]:
    return in_order[bisect_left(in_order, first, key=_minute) : bisect_left(in_order, stop, key=_minute)]


class _Run(NamedTuple):
    """Busy minutes, from `first` to `last`. Their last event goes out at `clear_ms`."""

    first: int
    last: int
    events: int
    is_high: bool
    is_over_limit: bool
    clear_ms: float
    is_peak: bool = False
    """Whether it towers over other busy minutes, in whose spike it would be lost."""

    @property
    def is_spike(self) -> bool:
        is_short = self.last - self.first < _LONGEST_SPIKE
        return self.is_over_limit or (self.is_high and is_short and self.events >= _SMALLEST_SPIKE)


def _largest_spikes(busy: list[_Run], step: int) -> list[_Run]:
    peak = _PEAK * median([run.events for run in busy] or [0])
    runs = _joined((run._replace(is_peak=run.events >= peak) for run in busy), _LONGEST_LULL)
    spikes = [run for run in runs if run.is_spike]
    if len(spikes) > _MOST_SPIKES:
        fewer = _joined(spikes, step - 1)  # The chart could not tell these apart anyway.
        spikes = fewer if all(run.is_spike for run in fewer) else spikes
    return sorted(spikes, key=lambda run: -run.events)[:_MOST_SPIKES]


def _busy_minutes(
    ahead: list[tuple[int, int]], overdue: int, now_ms: int, usual: float, per_ms: float | None
) -> Iterator[_Run]:
    """A minute's events are taken to fall due at its start, and to wait for all that came before."""
    clear_ms = now_ms + (overdue / per_ms if per_ms else 0)
    busy, high = (max(times, times * usual + _DEVIATIONS * sqrt(usual)) for times in (_BUSY, _HIGH))
    for minute, count in ahead:
        if per_ms is None and count < busy:
            continue  # Without a limit, no minute waits for an earlier one.
        clear_ms = max(clear_ms, minute * MINUTE_MS) + (count / per_ms if per_ms else 0)
        is_over_limit = per_ms is not None and count > max(1, per_ms * MINUTE_MS)
        if is_over_limit or count >= busy:
            yield _Run(minute, minute, count, count >= high, is_over_limit, clear_ms)


def _joined(runs: Iterable[_Run], longest_lull: int) -> list[_Run]:
    joined: list[_Run] = []
    for run in runs:
        if joined and joined[-1].is_peak == run.is_peak and run.first - joined[-1].last - 1 <= longest_lull:
            earlier = joined.pop()
            run = run._replace(
                first=earlier.first,
                events=earlier.events + run.events,
                is_high=earlier.is_high or run.is_high,
                is_over_limit=earlier.is_over_limit or run.is_over_limit,
            )
        joined.append(run)
    return joined


def _spike(run: _Run, ahead: list[tuple[int, int]], *, is_limited: bool) -> Spike:
    """Its count includes the quiet minutes between its busy ones."""
    from_ms = run.first * MINUTE_MS
    events = sum(map(_events, _between(ahead, run.first, run.last + 1)))
    drain_ms = round(run.clear_ms - from_ms) if is_limited else None
    return Spike(from_ms, (run.last + 1) * MINUTE_MS, events, drain_ms)
