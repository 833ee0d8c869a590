"""The table of deadlines, and finding them by tag.

Data format 1 has a deadline's tags only inside its value. They are copied to its record before a queue's
first call by tag, a part at a time, so that opening an old store takes no longer than before.
"""

from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from duebell.engine.core.records import Record, Table
from duebell.engine.core.turn import ROWS_PER_READ, Turn
from duebell.engine.features.deadlines.intake import Definition
from duebell.wire.requests import Period


class _Progress(Struct):
    """This is part of the data format."""

    cursor: str | None
    """Where the copying of tags goes on. None once it is finished."""


Stored = Record[Definition | None]
DEADLINES: Table[Definition | None] = Table("deadlines", Definition | None)

_INDEXING: Table[_Progress] = Table("deadline_index", _Progress)
_ID = "tags"


def store(turn: Turn, queue: str, records: Collection[Stored]) -> None:
    if records and not DEADLINES.exists(turn, queue):
        _INDEXING.put(turn, queue, [Record(_ID, 0, _Progress(None))])
    DEADLINES.put(turn, queue, [replace(record, tags=tags_of(record)) for record in records])


def tags_of(record: Stored) -> tuple[str, ...]:
    return () if record.value is None else record.value.tags


async def index_tags(turn: Turn, queue: str) -> bool:
    """Returns whether every deadline can be found by tag. If not, call it again in another turn."""
    # This takes no lock, so that calls by tag on several daemons do not wait for each other.
    known, _ = await _INDEXING.page(turn, queue, Period(limit=1))
    if (known and known[0].value.cursor is None) or not DEADLINES.exists(turn, queue):
        return True
    progress = await _INDEXING.get(turn, queue, _ID)
    if (cursor := progress.value.cursor if progress else "") is None:
        return True
    records, cursor = await DEADLINES.page(turn, queue, Period(limit=ROWS_PER_READ, cursor=cursor))
    ids = [record.id for record in records if record.tags != tags_of(record)]
    locked, left_out = await DEADLINES.load_some(turn, queue, ids)
    store(turn, queue, locked.values())
    if not left_out:  # Otherwise another daemon has made them larger, and this page is read again.
        _INDEXING.put(turn, queue, [Record(_ID, 0, _Progress(cursor))])
    return False
