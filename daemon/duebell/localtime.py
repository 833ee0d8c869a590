"""Calendar days and times of day in a zone, to and from exact milliseconds."""

import re
from calendar import monthrange
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from duebell.errors import InvalidRequest
from duebell.times import EPOCH, MILLISECOND, duration_ms

LAST_DAY_MS = 253_370_764_800_000
"""The start of the year 9999. Calendars end there."""

_SPAN = re.compile(r"(?:([0-9]{1,5})w)?(?:([0-9]{1,6})d)?((?:[0-9]{1,12}(?:ms|[hms])){0,4})")
_MONTHS = re.compile(r"(?:([0-9]{1,4})y)?(?:([0-9]{1,5})mo)?")
_OFFSET = re.compile(r"(?:utc|gmt)? ?([-+\u2212])(0?[0-9]|1[0-4])(?::?([0-5][0-9]))?")
_MACHINE_ZONES = ("localtime", "posixrules")
"""These differ from one machine to the next."""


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


def read_months(text: str) -> int | None:
    """The calendar months in text such as "1mo" or "1y6mo". None if it has neither unit."""
    if "mo" not in text and "y" not in text:
        return None
    match = _MONTHS.fullmatch(text.replace(" ", ""))
    if match is None or not (months := 12 * int(match[1] or 0) + int(match[2] or 0)):
        raise InvalidRequest(
            f'expected whole units such as "3d", or months alone, such as "1mo" or "1y", got {text!r:.40}'
        )
    return months


@lru_cache(maxsize=1024)
def read_zone(name: str) -> tzinfo:
    """An IANA name, a Windows name or an offset. `str` of the result is the spelling to store."""
    spelling = _folded(name)
    if spelling in ("utc", "z"):
        return UTC
    if len(name) <= 64 and spelling not in _MACHINE_ZONES:
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(name)
        if match := _OFFSET.fullmatch(spelling):
            offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
            return timezone(offset if match[1] == "+" else -offset)
        with suppress(KeyError):
            return ZoneInfo(_zone_names()[spelling])
    raise InvalidRequest(
        f'expected a time zone such as "Europe/Berlin", "UTC" or "+02:00", got {name!r:.70}'
        + (": an abbreviation may mean several zones" if re.fullmatch("[a-z]{1,4}t", spelling) else "")
    )


@cache
def _zone_names() -> dict[str, str]:
    """Listing the zones reads hundreds of files, so it waits until a name is not found as it is written."""
    from tzlocal.windows_tz import win_tz

    names = win_tz | {name: name for name in available_timezones()}
    return {_folded(spelling): name for spelling, name in names.items()}


def _folded(name: str) -> str:
    return " ".join(name.replace("_", " ").lower().split())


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


def months_later(time_ms: int, months: int, zone: tzinfo) -> int:
    """At the same local time, and on the same day of the month or else on its last."""
    if not months:
        return time_ms
    local = to_local(time_ms, zone)
    year, month = divmod(12 * local.year + local.month - 1 + months, 12)
    day = min(local.day, monthrange(year, month + 1)[1])
    return to_ms(local.replace(year=year, month=month + 1, day=day, fold=0))
