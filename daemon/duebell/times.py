"""Durations and instants as people write them, to and from exact milliseconds."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from duebell.errors import InvalidRequest
from duebell_storage.records import MAX_TIME_MS

UNIT_MS = {"w": 604_800_000, "d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_PART = r"([0-9]{1,19})(?:\.([0-9]{1,9}))? *(ms|[smhdw]) *"
_DURATION = re.compile(f"(?:{_PART}){{1,6}}")
_INSTANT = re.compile(
    r"(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d(?::\d\d)?)(?:\.(\d{1,18}))? ?([Zz]|[+-]\d\d(?::?[0-5]\d)?)?", re.ASCII
)

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)

LOOKS_LIKE_SECONDS = range(10**9, 10**11)
"""As seconds these are the years 2001 to 5138, and as milliseconds 1970 to 1973."""


def duration_ms(value: timedelta | str) -> int:
    """A timedelta, or text such as "90s" or "1h30m". Part of a millisecond rounds up, never to be early."""
    if isinstance(value, timedelta):
        total_ms = -(value // -MILLISECOND)
    elif isinstance(value, str) and _DURATION.fullmatch(value.strip()):
        total_ms = _sum_of_parts(value.strip().replace(" ", ""))
    else:
        raise InvalidRequest(
            f'expected a duration in ms, s, m, h, d or w, such as "30s" or "1h30m", got {value!r:.40}'
        )
    if not 0 <= total_ms <= MAX_TIME_MS:
        raise InvalidRequest(f"expected a duration from 0 to 10^18 ms, got {value!s:.40}")
    return total_ms


@lru_cache(maxsize=64)
def _sum_of_parts(duration: str) -> int:
    parts = re.findall(_PART, duration)
    return sum(
        -(-int(whole + fraction) * UNIT_MS[unit] // 10 ** len(fraction)) for whole, fraction, unit in parts
    )


class Rate(NamedTuple):
    events: int
    period_ms: int


def read_rate(rate: str) -> Rate:
    """Text such as "25/s" or "100/10s"."""
    match = re.fullmatch(r" *([1-9][0-9]{0,8}) */ *([1-9][0-9]{0,8})? *([smh]) *", str(rate))
    if match is None:
        raise InvalidRequest(f'expected a rate such as "25/s" or "600/m", got {rate!r:.40}')
    return Rate(int(match[1]), int(match[2] or 1) * UNIT_MS[match[3]])


def show_rate(rate: Rate) -> str:
    """As `read_rate` takes it."""
    count, unit = next((rate.period_ms // UNIT_MS[u], u) for u in "hms" if not rate.period_ms % UNIT_MS[u])
    return f"{rate.events}/{count if count > 1 else ''}{unit}"


def instant_ms(text: str) -> int:
    """An RFC 3339 time with an offset. Part of a millisecond rounds up, never to be early."""
    match = _INSTANT.fullmatch(text.strip())
    if match is None:
        raise InvalidRequest(f'expected an RFC 3339 time such as "2040-03-04T09:00:00Z", got {text!r:.50}')
    day, clock, fraction, offset = match.groups("")
    if not offset:
        raise InvalidRequest(f'{text!r} has no time zone: add "Z" or an offset such as "+01:00"')
    try:
        whole = datetime.fromisoformat(f"{day}T{clock}{offset.upper()}")
    except ValueError as error:
        raise InvalidRequest(f"{text!r} is not a real time: {error}") from None
    total_ms: int = (whole - EPOCH) // MILLISECOND - (-int(fraction or 0) * 1000 // 10 ** len(fraction))
    if total_ms < 0:
        raise InvalidRequest(f"{text!r} is before 1970")
    return total_ms


def moment_ms(text: str, now_ms: int) -> int:
    """An instant, or a duration that says how long ago."""
    return instant_ms(text) if "-" in text or "/" in text else max(0, now_ms - duration_ms(text))


def show_instant(time_ms: int) -> str:
    """RFC 3339 in UTC; the bare number past the year 9999."""
    try:
        moment = EPOCH + time_ms * MILLISECOND
    except OverflowError:
        return f"{time_ms} ms"
    return moment.isoformat(timespec="milliseconds" if time_ms % 1000 else "seconds").replace("+00:00", "Z")


def show_duration(total_ms: int) -> str:
    """The two largest units, such as "1h30m"."""
    parts: list[str] = []
    for unit in ("d", "h", "m", "s") if total_ms >= 1000 else ("ms",):
        count, total_ms = divmod(total_ms, UNIT_MS[unit])
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"
