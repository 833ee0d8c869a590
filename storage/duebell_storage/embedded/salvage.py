"""Reading all that is still sound in a damaged store. It needs no fold, which the damage could stop."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import anyio

from duebell_storage.embedded import checksums
from duebell_storage.embedded.copies import TableFile, read_table_file
from duebell_storage.embedded.disk import Disk
from duebell_storage.embedded.files import SIGNATURE, TABLE_FILE, locked, open_files
from duebell_storage.embedded.overlay import Layer
from duebell_storage.embedded.schema import existing
from duebell_storage.embedded.wal import check_wal
from duebell_storage.protocol import Damaged
from duebell_storage.records import STATE_CODE, Event

_IDS = "SELECT CAST(id AS BLOB), CAST(due_ms AS INTEGER) FROM ids WHERE queue = ?"
_AT_PLACE = f"WHERE queue = ? AND state IN {tuple(STATE_CODE.values())} AND due_ms = ? AND id = ?"
_IS_STALE = "SELECT 1 FROM unerased WHERE (queue, state, due_ms, id) = (?, ?, ?, ?)"


class Salvage:
    def __init__(self, table: TableFile, journal: Layer, journal_damage: str | None) -> None:
        self.reading = journal.reading or table.reading
        self.queues = existing(table.queues | journal.queues)
        self.journal_damage = journal_damage
        """Why the journal could not be read to its end, if it could not."""
        self._table = table
        self._journal = journal

    def events(self, queue: str) -> Iterator[Event]:
        """With each document as text. A damaged page ends the scan, and `find` can reach what lies beyond."""
        changed, number = self._journal.patches[queue].events, self.queues[queue].number
        yield from filter(None, map(self._whole, changed.values()))
        with suppress(sqlite3.DatabaseError):
            for row in self._table.rows(number):
                if (event := self._event(number, row)) and event.id not in changed:
                    yield event

    def ids(self, queue: str) -> Iterator[tuple[str, int]]:
        """The id and due time of each event that there should be. These are stored apart from it."""
        changed = self._journal.patches[queue].events
        yield from ((event.id, event.due_ms) for event in changed.values() if event)
        with suppress(sqlite3.DatabaseError):
            for data, due_ms in self._table.database.execute(_IDS, (self.queues[queue].number,)):
                with suppress(UnicodeDecodeError):
                    if data and (id := data.decode()) not in changed:
                        yield id, due_ms

    def find(self, queue: str, id: str, due_ms: int) -> Event | None:
        number = self.queues[queue].number
        if id not in self._journal.patches[queue].events:
            with suppress(sqlite3.DatabaseError):
                for row in self._table.select(checksums.ROW_COLUMNS, _AT_PLACE, number, due_ms, id):
                    if (event := self._event(number, row)) and event.id == id:
                        return event
        return None

    def _event(self, queue: int, row: Any) -> Event | None:
        *_, record, stored = row
        event = checksums.sound_event(queue, row)
        if event is None and stored != checksums.NO_CHECKSUM:
            # If only the columns beside it are damaged, the checksum vouches for the record.
            event = checksums.intact_record(queue, record, stored)
            place = (queue, STATE_CODE[event.state], event.due_ms, event.id) if event else None
            if place and self._table.database.execute(_IS_STALE, place).fetchone():
                return None
        return self._whole(event)

    def _whole(self, event: Event | None) -> Event | None:
        with suppress(sqlite3.DatabaseError):
            return event and self._table.whole(event, self._journal.documents)
        return None


def _fill_out(table: Path) -> None:
    """Add zeros to a file that is cut short. SQLite refuses one that is shorter than its header says."""
    with table.open("rb") as file:
        header, size = file.read(32), file.seek(0, os.SEEK_END)
    if len(header) == 32 and header.startswith(SIGNATURE):
        whole = int.from_bytes(header[16:18]) * int.from_bytes(header[28:])
        if size < whole <= 100 * size:  # Any more is a damaged header.
            os.truncate(table, whole)


@contextmanager
def salvage(source: Path) -> Iterator[Salvage]:
    """`source` is a data folder whose daemon is stopped, or a backup."""

    async def replay() -> tuple[Layer, str | None]:
        layer = Layer()
        try:
            async with open_files(source, None) as (journal, table):
                layer = (disk := Disk(journal, table, fold_bytes=0)).layer
                await disk.recover()
        except Damaged as error:
            return layer, str(error).rpartition(". ")[0]  # Without its advice, which is to repair.
        return layer, None

    if not source.is_dir():
        with read_table_file(source) as table:
            yield Salvage(table, Layer(), None)
        return
    with locked(source):
        # With the wrong WAL the table is a mixture of two times, and nothing that it says can be trusted.
        with suppress(FileNotFoundError):  # Opening the files says it better.
            check_wal(source / TABLE_FILE)
            _fill_out(source / TABLE_FILE)
        layer, damage = anyio.run(replay)
        with read_table_file(source / TABLE_FILE, live=True) as table:
            yield Salvage(table, layer, damage)
