"""What a queue has ahead of it, from how many events fall due in each minute."""

from collections.abc import Mapping

from duebell.times import Rate
from duebell.wire.forecasts import Forecast, Span, Spike
from duebell_storage.records import MINUTE_MS

_STEPS: dict[Span, tuple[int, int]] = {"hour": (60, 1), "day": (96, 15), "month": (120, 360)}
"""How many there are, and the minutes of each."""
_SMALLEST_SPIKE = 100
_TIMES_THE_MEAN = 10
_MOST_SPIKES = 10


def minutes_of(span: Span, now_ms: int) -> range:
    """Steps begin at round times, so the first began up to one step ago."""
    steps, size = _STEPS[span]
    first = now_ms // MINUTE_MS // size * size
    return range(first, first + steps * size, size)


def forecast(
    due: Mapping[int, int], minutes: range, now_ms: int, rate: Rate | None, *, estimated: bool
) -> Forecast:
    """`due` counts by the minute, up to the end of `minutes`."""
    this_minute, counts = now_ms // MINUTE_MS, [0] * len(minutes)
    ahead = sorted(pair for pair in due.items() if pair[0] >= this_minute and pair[1])
    for minute, count in ahead:
        counts[(minute - minutes.start) // minutes.step] += count
    overdue = sum(due.values()) - sum(counts)
    high = max(_SMALLEST_SPIKE, _TIMES_THE_MEAN * sum(counts) / (minutes.stop - this_minute))
    per_ms = None if rate is None else rate.events / rate.period_ms
    largest = sorted(_spikes(ahead, overdue, now_ms, high, per_ms), key=lambda spike: -spike.events)
    return Forecast(
        from_ms=minutes.start * MINUTE_MS,
        step_ms=minutes.step * MINUTE_MS,
        counts=counts,
        overdue=overdue,
        spikes=sorted(largest[:_MOST_SPIKES], key=lambda spike: spike.from_ms),
        per_second=None if rate is None else 1000 * rate.events / rate.period_ms,
        estimated=estimated,
    )


def _spikes(
    ahead: list[tuple[int, int]], overdue: int, now_ms: int, high: float, per_ms: float | None
) -> list[Spike]:
    """A minute's events are taken to fall due at its start, and to wait for all that came before."""
    spikes: list[Spike] = []
    clear_ms = now_ms + (overdue / per_ms if per_ms else 0)
    for minute, count in ahead:
        start_ms = minute * MINUTE_MS
        clear_ms = max(clear_ms, start_ms) + (count / per_ms if per_ms else 0)
        if count >= high or (per_ms and count > max(1, per_ms * MINUTE_MS)):
            if not spikes or spikes[-1].to_ms != start_ms:
                spikes.append(Spike(start_ms, start_ms, 0, None))
            spike = spikes[-1]
            spike.to_ms += MINUTE_MS
            spike.events += count
            spike.drain_ms = round(clear_ms - spike.from_ms) if per_ms else None
    return spikes
