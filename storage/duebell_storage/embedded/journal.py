"""The journal: one numbered entry for each commit, appended and later trimmed."""

from collections.abc import AsyncIterator

import msgspec
from msgspec import Struct

from duebell_storage.embedded.checksums import checksum, damaged, matches, mismatched
from duebell_storage.embedded.database import Database, Statement
from duebell_storage.embedded.mark import Mark
from duebell_storage.embedded.schema import QueueRow
from duebell_storage.records import ClockReading, Event, State

TABLES = (
    "CREATE TABLE store (id TEXT NOT NULL)",
    "CREATE TABLE entries (number INTEGER PRIMARY KEY, entry BLOB NOT NULL, checksum INTEGER)",
)

_REPLAY_ROWS = 256
_APPEND = "INSERT INTO entries VALUES (?, ?, ?)"
_READ = """
    SELECT number, CAST(entry AS BLOB), CAST(checksum AS INTEGER) FROM entries
    WHERE number > ? ORDER BY number LIMIT ?"""

Place = tuple[State, int, tuple[str, ...]]
"""An event's state, due time and tags: all that it takes to find its rows in the table."""


class Changes(Struct, array_like=True):
    """Changes to one queue's events."""

    queue: str
    written: list[Event]
    deleted: list[str] = []
    places: dict[str, Place] = {}
    """Where these events were before, so that neither a fold nor a restart has to look them up."""


class Entry(Struct, array_like=True):
    """Everything that one commit changed."""

    reading: ClockReading | None = None
    queues: dict[str, QueueRow] = {}
    changes: list[Changes] = []
    documents: dict[int, str | None] = {}


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Entry).decode


def continue_from(folded: int) -> list[Statement]:
    """Start a restored table's new journal at this number. Documents are named by it, so none may repeat."""
    data = _encode(Entry())
    return [Statement(_APPEND, [(folded, data, checksum(data, folded))])] if folded else []


def _intact_entry(number: int, data: bytes, stored: int | None) -> Entry | None:
    try:
        return _decode(data) if matches(data, number, stored) else None
    except ValueError:
        return None


class Journal:
    def __init__(self, database: Database, mark: Mark) -> None:
        self._database = database
        self._mark = mark
        self.last = 0
        """The number of the latest entry."""

    async def append(self, entry: Entry) -> int:
        """Return the entry's size, once it is on disk."""
        number, data = self.last + 1, _encode(entry)
        await self._database.run(_APPEND, (number, data, checksum(data, number)))
        self.last += 1
        self._mark.set(self.last)
        return len(data)

    async def replay(self, *, folded: int) -> AsyncIterator[tuple[Entry, int]]:
        """Yield each entry after number `folded`, with its size."""
        path = self._database.path
        [(newest,)] = await self._database.run("SELECT coalesce(max(number), 0) FROM entries")
        if newest < folded:
            raise mismatched(f"{path} ends at entry {newest} but the table has {folded}: it is an older copy")
        self.last = folded
        while self.last < newest:
            if not (rows := await self._database.run(_READ, (self.last, _REPLAY_ROWS))):
                raise damaged(path, f"entry {self.last + 1} cannot be found")
            for number, data, stored in rows:
                if number != self.last + 1:
                    raise mismatched(
                        f"{path} lacks entries {self.last + 1} to {number - 1}: "
                        "it is damaged, or the table is an older copy"
                    )
                if (entry := _intact_entry(number, data, stored)) is None:
                    raise damaged(path, f"entry {number} is not as it was written")
                self.last = number
                yield entry, len(data)
        if newest < self._mark.number:  # This comes last, so that a repair gets the entries that are there.
            raise mismatched(
                f"{path} ends at entry {newest} but had reached {self._mark.number}: it is an older copy, "
                "or its WAL is missing or cut short"
            )

    async def trim(self, *, folded: int) -> None:
        # The last folded entry stays as proof of how far this file got, so numbers never repeat.
        await self._database.run("DELETE FROM entries WHERE number < ?", (folded,))
