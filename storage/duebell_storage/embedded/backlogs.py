"""Reading the first scheduled event and the count of due ones for many queues, in one statement."""

from typing import NamedTuple

import msgspec

from duebell_storage.embedded import checksums
from duebell_storage.records import Event

# Damage can leave bytes that JSON cannot carry, so text comes as hex.
_FIRST = f"""
    SELECT json_array(
        CAST(state AS INTEGER), CAST(due_ms AS INTEGER), hex(id), CAST(timer_ms AS INTEGER), hex(record),
        CAST({checksums.CHECKSUM_UNLESS_STALE} AS INTEGER))
    FROM events WHERE queue = wanted.value AND state = 0
        AND queue || ' ' || events.id NOT IN (SELECT value FROM json_each(:replaced))
    ORDER BY due_ms, events.id LIMIT 1"""
_DUE = "SELECT 1 FROM events WHERE queue = wanted.value AND state = 0 AND due_ms <= :until_ms LIMIT :limit"
SQL = f"""
    SELECT (SELECT folded FROM store), CAST('[' || group_concat(
        '[' || wanted.value || ',' || (SELECT count(*) FROM ({_DUE}))
        || ',' || coalesce(({_FIRST}), 'null') || ']'
    ) || ']' AS BLOB) FROM json_each(:queues) AS wanted"""

_Row = tuple[int | None, int | None, str, int | None, str, int | None]
_ANSWERS = msgspec.json.Decoder(list[tuple[int, int, _Row | None]])


class InTable(NamedTuple):
    first: Event | None
    """Of those that the overlay has not replaced."""
    due: int


def decode(data: bytes) -> dict[int, InTable]:
    """By the queue's number. One whose first row is damaged is left out."""
    found = {}
    for queue, due, row in _ANSWERS.decode(data):
        if row is None:
            found[queue] = InTable(None, due)
            continue
        state, due_ms, id, timer_ms, record, stored = row
        columns = state, due_ms, bytes.fromhex(id), timer_ms, bytes.fromhex(record), stored
        if event := checksums.sound_event(queue, columns):
            found[queue] = InTable(event, due)
    return found
