"""Telling what was written from what has been damaged since.

Each checksum is a CRC-32 that starts from the row's number or name, so a row in the wrong place fails too.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from operator import attrgetter
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec

from duebell_storage.protocol import Damaged
from duebell_storage.records import STATE_CODE, TIMER_OF, Event, State

NO_CHECKSUM = -1
"""What a row from format 1 reads as. No CRC is negative, and a checksum that was wiped is 0 or NULL."""

ADVICE = "`duebell check` lists all damage, and `duebell repair` removes it"

_CHUNK_BYTES = 5120
"""For more than this zlib gives up the GIL, and getting it back takes far longer than the sum."""

_EVENT = msgspec.json.Decoder(Event)
_NUMBERS = msgspec.json.Decoder(list[int])
_id_of, _due_time_of, _state_of = attrgetter("id"), attrgetter("due_ms"), attrgetter("state")

ROW_COLUMNS = """
    CAST(state AS INTEGER), CAST(due_ms AS INTEGER), CAST(id AS BLOB), CAST(timer_ms AS INTEGER),
    CAST(record AS BLOB), CAST(checksum AS INTEGER)"""
"""For `sound_event`. Damage can change a value's type, or leave text that is not UTF-8."""

JOINED_COLUMNS = """
    count(*), CAST(group_concat(state) AS BLOB), CAST(group_concat(due_ms) AS BLOB),
    CAST(group_concat(id, char(10)) AS BLOB), CAST(group_concat(timer_ms) AS BLOB),
    CAST(group_concat(record, char(10)) AS BLOB), CAST(group_concat(checksum) AS BLOB)"""
"""For `sound_events`: the same, with many rows as one."""

CHECKSUM_UNLESS_STALE = """
    CASE WHEN NOT EXISTS (SELECT 1 FROM unerased) OR NOT EXISTS (
        SELECT 1 FROM unerased AS u
        WHERE (u.queue, u.state, u.due_ms, u.id) = (events.queue, events.state, events.due_ms, events.id)
    ) THEN events.checksum END"""
"""A row that a fold could not erase counts as damaged."""


def damaged(path: Path, what: str) -> Damaged:
    return Damaged(f"{path} is damaged: {what}. {ADVICE}")


def mismatched(what: str) -> Damaged:
    """For files that may each be sound, but do not belong together."""
    return Damaged(f"{what}. Put the right file back, or go on without the lost changes by `duebell repair`")


def checksum(data: bytes, place: int | str) -> int:
    total = crc32(place.encode()) if isinstance(place, str) else place % 2**32
    if len(data) <= _CHUNK_BYTES:
        return crc32(data, total)
    view = memoryview(data)
    for start in range(0, len(data), _CHUNK_BYTES):
        total = crc32(view[start : start + _CHUNK_BYTES], total)
    return total


def matches(data: object, place: int | str, stored: object) -> bool:
    return isinstance(data, bytes) and (stored == NO_CHECKSUM or stored == checksum(data, place))


def record_checksums(queue: int, records: Iterable[str]) -> Iterator[int]:
    return map(crc32, map(str.encode, records), repeat(queue))


def readable(text: bytes | None) -> str:
    """An id or a name for a message, though it may itself be what is damaged."""
    return "".join(c if c.isprintable() else "?" for c in (text or b"?")[:300].decode(errors="replace"))


def timer_column(event: Event) -> int:
    return 0 if event.state is State.SCHEDULED else TIMER_OF[event.state](event)


def intact_record(queue: int, record: bytes | None, stored: int | None) -> Event | None:
    try:
        if record is not None and matches(record, queue, stored):
            event = _EVENT.decode(record)
            return event if timer_column(event) is not None else None
    except (ValueError, AttributeError):
        pass
    return None


def intact_document(number: int, data: bytes | None, stored: int | None) -> str | None:
    try:
        return data.decode() if data and matches(data, number, stored) else None
    except ValueError:
        return None


def sound_event(queue: int, row: Sequence[Any]) -> Event | None:
    """The event of a row, if its record is intact and the other columns agree with it."""
    *columns, record, stored = row
    if (event := intact_record(queue, record, stored)) is None:
        return None
    is_in_place = columns == [STATE_CODE[event.state], event.due_ms, event.id.encode(), timer_column(event)]
    return event if is_in_place else None


def sound_events(queue: int, joined: Sequence[Any]) -> list[Event] | None:
    """As `sound_event`, for many rows at once and much faster. None if any of them is damaged."""
    count, states, due_times, ids, timers, records, checksums = joined
    if not count:
        return []
    if None in joined:
        return None
    try:
        stored, actual = _numbers(checksums), list(map(crc32, records.split(b"\n"), repeat(queue)))
        if stored != actual and any(s not in (a, NO_CHECKSUM) for s, a in zip(stored, actual, strict=True)):
            return None
        events = _EVENT.decode_lines(records)
        codes = list(map(STATE_CODE.__getitem__, map(_state_of, events)))
        is_sound = (
            count == len(events) == len(stored)
            and _numbers(states) == codes
            and _numbers(due_times) == list(map(_due_time_of, events))
            and _numbers(timers) == (list(map(timer_column, events)) if any(codes) else codes)
            and ids == "\n".join(map(_id_of, events)).encode()
        )
    except (ValueError, AttributeError):
        return None
    return events if is_sound else None


def _numbers(joined: bytes) -> list[int]:
    return _NUMBERS.decode(b"[%b]" % joined)
