"""A rate limit, as a window that slides over what was delivered."""

from duebell.times import Rate
from duebell_storage.records import Window

_SLOTS = 100
"""Deliveries in the same such part of a period are counted as one, at the time of the last."""


def room(window: Window, rate: Rate, now_ms: int) -> int:
    return max(0, rate.events - sum(count for _, count in _slid(window, rate, now_ms)))


def spend(window: Window, rate: Rate, now_ms: int, count: int, *, slots: int = _SLOTS) -> Window:
    window, slot_ms = _slid(window, rate, now_ms), rate.period_ms // slots
    if window and window[-1][0] // slot_ms >= now_ms // slot_ms:
        return (*window[:-1], (max(now_ms, window[-1][0]), window[-1][1] + count))
    return (*window, (now_ms, count))


def opens_ms(window: Window, rate: Rate, now_ms: int) -> int | None:
    """When it may next have room. None if it has some."""
    return None if room(window, rate, now_ms) else _slid(window, rate, now_ms)[0][0] + rate.period_ms


def _slid(window: Window, rate: Rate, now_ms: int) -> Window:
    return tuple(entry for entry in window if entry[0] + rate.period_ms > now_ms)
