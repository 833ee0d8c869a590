"""What a row's `event` column holds. Rows outlive an upgrade, so this is a data format.

NULL cancels the id, and an object is the fields of a schedule. Any other call is an object that names itself
in `outbox_call`. A relay that does not know that field sends it as a schedule, which the daemon refuses, so
the row stays in the table.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from duebell_storage.outbox import Row

_CALL = "outbox_call"


class Call(StrEnum):
    SCHEDULE = "schedule"
    CANCEL = "cancel"
    CANCEL_TAG = "cancel_tag"
    SET_DEADLINE = "set_deadline"
    DELETE_DEADLINE = "delete_deadline"


class Entry(NamedTuple):
    """A row, decoded. The id of a cancel by tag is the tag."""

    number: int
    id: str
    call: Call
    fields: dict[str, Raw]

    def value(self, name: str) -> Any:
        return msgspec.json.decode(self.fields.get(name, b"null"))


def write(call: Call, fields: Mapping[str, object] | None = None) -> str | None:
    if call is Call.CANCEL:
        return None
    named = {} if call is Call.SCHEDULE else {_CALL: call}
    return msgspec.json.encode({**named, **(fields or {})}).decode()


def read(row: Row) -> Entry:
    """Raises `msgspec.DecodeError` for a row that is damaged, or of a later version."""
    if row.event is None:
        return Entry(row.number, row.id, Call.CANCEL, {})
    fields = msgspec.json.decode(row.event, type=dict[str, Raw])
    call = msgspec.json.decode(fields.pop(_CALL), type=Call) if _CALL in fields else Call.SCHEDULE
    return Entry(row.number, row.id, call, fields)
