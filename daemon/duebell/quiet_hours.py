"""Quiet hours. An instant is inside them if the local clock then reads so, also on a day when it changes."""

import re
from bisect import bisect_left
from datetime import tzinfo
from typing import NamedTuple

from duebell.errors import InvalidRequest
from duebell.localtime import to_local
from duebell.times import MILLISECOND

_MINUTE_MS = 60_000
_DAY_MS = 86_400_000
_CLOCK = r" *([01]?[0-9]|2[0-3]|24(?=:00)):([0-5][0-9]) *"
_HOURS = re.compile(f"{_CLOCK}[-\u2013]{_CLOCK}")


class QuietHours(NamedTuple):
    start_ms: int
    end_ms: int
    """Both count from midnight. The start is inside, and the end is not."""

    def __str__(self) -> str:
        return "-".join(f"{ms // 3_600_000:02}:{ms // _MINUTE_MS % 60:02}" for ms in self)

    def cover(self, clock_ms: int) -> bool:
        return (clock_ms - self.start_ms) % _DAY_MS < (self.end_ms - self.start_ms) % _DAY_MS

    def first_outside(self, time_ms: int, zone: tzinfo) -> int:
        """This instant, or the end of the quiet hours that it is in."""
        while self.cover(clock_ms := _clock_ms(time_ms, zone)):
            time_ms = _step(time_ms, (self.end_ms - clock_ms) % _DAY_MS, zone)
        return time_ms

    def first_inside(self, time_ms: int, zone: tzinfo) -> int:
        return QuietHours(self.end_ms, self.start_ms).first_outside(time_ms, zone)

    def minute_before(self, time_ms: int, zone: tzinfo) -> int:
        """The last whole minute before the quiet hours that this instant is in."""
        while self.cover(clock_ms := _clock_ms(time_ms, zone)):
            time_ms = _step(time_ms, -1 - (clock_ms - self.start_ms) % _DAY_MS, zone)
        return time_ms - clock_ms % _MINUTE_MS


def read_quiet_hours(text: str) -> QuietHours:
    if (match := _HOURS.fullmatch(text)) is None:
        raise InvalidRequest(f'expected two times of day such as "22:00-08:00", got {text!r:.30}')
    start_ms, end_ms = ((60 * int(match[n]) + int(match[n + 1])) * _MINUTE_MS % _DAY_MS for n in (1, 3))
    if start_ms == end_ms:
        raise InvalidRequest(f"must end at another time of day than it begins, got {text!r:.30}")
    return QuietHours(start_ms, end_ms)


def _offset_ms(time_ms: int, zone: tzinfo) -> int:
    offset = to_local(time_ms, zone).utcoffset()
    return offset // MILLISECOND if offset else 0


def _clock_ms(time_ms: int, zone: tzinfo) -> int:
    return (time_ms + _offset_ms(time_ms, zone)) % _DAY_MS


def _step(time_ms: int, by_ms: int, zone: tzinfo) -> int:
    """It stops just past a change of the clocks, which may jump into or out of the quiet hours."""
    offset_ms = _offset_ms(time_ms, zone)
    if _offset_ms(time_ms + by_ms, zone) == offset_ms:
        return time_ms + by_ms
    direction = 1 if by_ms > 0 else -1
    way = range(time_ms, time_ms + by_ms + direction, direction)
    return way[bisect_left(way, True, key=lambda ms: _offset_ms(ms, zone) != offset_ms)]
