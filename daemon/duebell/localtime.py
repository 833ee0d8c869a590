"""Calendar days and times of day in a zone, to and from exact milliseconds."""

import re
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from duebell.errors import InvalidRequest
from duebell.times import EPOCH, MILLISECOND, duration_ms

LAST_DAY_MS = 253_370_764_800_000
"""The start of the year 9999. Calendars end there."""

_SPAN = re.compile(r"(?:([0-9]{1,5})w)?(?:([0-9]{1,6})d)?((?:[0-9]{1,12}(?:ms|[hms])){0,4})")


class Span(NamedTuple):
    """`d` and `w` count calendar days, which may have 23 or 25 hours. Shorter units are elapsed time."""

    name: str
    days: int | None
    rest_ms: int


@lru_cache(maxsize=1024)
def read_span(text: str) -> Span:
    match = _SPAN.fullmatch(name := text.replace(" ", ""))
    if not name or match is None:
        raise InvalidRequest(
            f'expected whole units, largest first, such as "3d" or "1h30m", got {text!r:.40}'
        )
    weeks, days, rest = match.groups()
    total_days = 7 * int(weeks or 0) + int(days or 0) if weeks or days else None
    return Span(name, total_days, duration_ms(rest or "0s"))


@lru_cache(maxsize=1024)
def read_zone(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    try:
        # These two differ from one machine to the next.
        if len(name) <= 64 and name not in ("localtime", "posixrules"):
            return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        pass
    raise InvalidRequest(f'expected a time zone such as "Europe/Berlin" or "UTC", got {name!r:.70}')


def read_time_of_day(text: str) -> time:
    match = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?", text)
    if match is None:
        raise InvalidRequest(f'expected a time of day such as "09:00", got {text!r:.30}')
    return time(int(match[1]), int(match[2]), int(match[3] or 0))


def to_local(time_ms: int, zone: tzinfo) -> datetime:
    return (EPOCH + time_ms * MILLISECOND).astimezone(zone)


def to_ms(moment: datetime) -> int:
    """A local time that does not exist moves forward by the gap. One that occurs twice goes by its `fold`."""
    return (moment - EPOCH) // MILLISECOND


def days_later(time_ms: int, days: int, zone: tzinfo, at: time | None = None) -> int:
    """At the same local time, or at `at`. Of a local time that occurs twice, it takes the first."""
    if not days and at is None:
        return time_ms
    local = to_local(time_ms, zone)
    clock = local.time().replace(fold=0) if at is None else at
    return to_ms(datetime.combine(local.date() + timedelta(days), clock, zone))
