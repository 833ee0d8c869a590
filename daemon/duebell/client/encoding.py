"""Python arguments, as the JSON of a request."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from msgspec import Raw

from duebell.errors import InvalidRequest, TooLarge
from duebell.times import duration_ms
from duebell.wire.requests import MAX_DOCUMENT_DEPTH

Duration = timedelta | str
"""Text has a unit: "90s", "1h30m"."""

_encode = msgspec.json.Encoder().encode


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def milliseconds(name: str, value: Duration | None) -> int | None:
    try:
        return None if value is None else duration_ms(value)
    except InvalidRequest as error:
        raise InvalidRequest(f"{name}: {error}") from None


def seconds(name: str, value: float | Duration) -> float:
    total = value if isinstance(value, int | float) else (milliseconds(name, value) or 0) / 1000
    if not total > 0:
        raise InvalidRequest(f"{name}: must be longer than 0")
    return total


def event_fields(event: Mapping[str, Any]) -> Mapping[str, Any]:
    """An event given with Python's `at` or `delay`, as the wire has it."""
    if type(event) is dict and "at" not in event and "delay" not in event:
        return event
    if not isinstance(event, Mapping):
        raise InvalidRequest(f"events: expected a mapping for each event, got {type(event).__name__}")
    fields = dict(event)
    if (delay := fields.pop("delay", None)) is not None:
        if fields.get("delay_ms") is not None:
            raise InvalidRequest("delay: give only one of `delay` and `delay_ms`")
        fields["delay_ms"] = milliseconds("delay", delay)
    if isinstance(at := fields.get("at"), datetime):
        if at.utcoffset() is None:
            raise InvalidRequest("at: a naive datetime could mean any zone: give it a tzinfo")
        fields["at"] = at.astimezone(UTC).isoformat()
    return fields


def to_json(value: object) -> Raw:
    """Taken at once, so that a later change to the caller's objects does not reach the request."""
    try:
        json = _encode(value)
        if b"null" in json:
            _refuse_nan(value)
    except RecursionError:
        raise TooLarge(f"payload: nested deeper than the limit of {MAX_DOCUMENT_DEPTH} levels") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidRequest(f"cannot be sent as JSON: {error}") from None
    return Raw(json)


def _refuse_nan(value: object) -> None:
    """msgspec would send it as null."""
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError(f"it has no {value}")
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _refuse_nan(item)
    elif not isinstance(value, str | int | Raw | None):
        _refuse_nan(msgspec.to_builtins(value))
