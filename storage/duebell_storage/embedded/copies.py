"""Backups. A backup is the table alone, as of a fold, so it needs no journal."""

import os
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import anyio
import msgspec

from duebell_storage.documents import map_documents, referenced_numbers
from duebell_storage.embedded.disk import Disk
from duebell_storage.embedded.files import (
    IDENTITY,
    JOURNAL_FILE,
    SIGNATURE,
    TABLE_FILE,
    check_identity,
    check_length,
    create_private,
    locked,
    open_files,
    sync_folder,
)
from duebell_storage.embedded.schema import QueueRow
from duebell_storage.protocol import StoreError
from duebell_storage.records import ClockReading, Document, DocumentRef, Event

_DRAFT_FOLDER = "restore.draft"


def fold_everything(folder: Path) -> dict[str, QueueRow]:
    """Leave the whole store in its table file. The caller holds the folder's lock."""

    async def fold() -> dict[str, QueueRow]:
        async with open_files(folder, None) as (journal, table):
            disk = Disk(journal, table, fold_bytes=0)
            await disk.recover()
            await disk.fold_all()
            return disk.queues

    queues = anyio.run(fold)
    if (folder / f"{TABLE_FILE}-wal").exists():
        raise StoreError(f"another program has {folder / TABLE_FILE} open: close it first")
    return queues


def require_store(folder: Path) -> None:
    try:
        if not {TABLE_FILE, JOURNAL_FILE}.intersection(path.name for path in folder.iterdir()):
            raise StoreError(f"there is no store in {folder}")
    except OSError as error:
        raise StoreError(f"cannot read {folder}: {error.strerror}") from error


def copy_stopped_store(folder: Path, target: BinaryIO) -> None:
    require_store(folder)
    with locked(folder):
        fold_everything(folder)
        with (folder / TABLE_FILE).open("rb") as table:
            shutil.copyfileobj(table, target)


def is_backup(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


@contextmanager
def restoring(folder: Path) -> Iterator[Path]:
    """Gives a folder in which to build a store. If the block ends well, that becomes this folder's store."""
    draft = folder / _DRAFT_FOLDER
    with locked(folder):
        if any(folder.glob("*.db*")):
            raise StoreError(f"{folder} already holds a store: move that folder aside first")
        try:
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(mode=0o700)
            create_private(draft / TABLE_FILE, owned_like=folder)
            yield draft
            fold_everything(draft)
            _unpair(draft / TABLE_FILE)
            (draft / TABLE_FILE).replace(folder / TABLE_FILE)
            sync_folder(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def unpack(backup: Path, draft: Path) -> None:
    with backup.open("rb") as source, (draft / TABLE_FILE).open("wb") as target:
        shutil.copyfileobj(source, target)
        target.flush()
        os.fsync(target)
    _unpair(draft / TABLE_FILE)


def _unpair(table: Path) -> None:
    """Make the next open create a journal. The new store id keeps an old journal from being accepted."""
    with _errors_of(table), closing(sqlite3.connect(table, isolation_level=None)) as database:
        database.execute("UPDATE store SET id = ?, paired = 0", (secrets.token_hex(16),))


class TableFile:
    """A table as of one instant, read from end to end."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        [(reading,)] = database.execute("SELECT reading FROM store")
        self.reading: ClockReading | None = msgspec.json.decode(reading, type=ClockReading | None)
        rows = database.execute("SELECT name, record FROM queues")
        self.queues = {name: msgspec.json.decode(record, type=QueueRow) for name, record in rows}

    def events(self, queue: str) -> Iterator[Event]:
        """With each document as text."""
        decode, number = msgspec.json.Decoder(Event).decode, self.queues[queue].number
        for (record,) in self.database.execute("SELECT record FROM events WHERE queue = ?", (number,)):
            event = decode(record)
            yield map_documents(event, self._text) if list(referenced_numbers(event)) else event

    def _text(self, document: Document) -> Document:
        if not isinstance(document, DocumentRef):
            return document
        for (text,) in self.database.execute(
            "SELECT json FROM documents WHERE number = ?", (document.number,)
        ):
            return str(text)
        raise sqlite3.DatabaseError("a payload is missing")


@contextmanager
def read_table_file(path: Path, *, live: bool = False) -> Iterator[TableFile]:
    """`live` is for a table in a data folder, part of which may be in its WAL."""
    address = f"{path.absolute().as_uri()}?{'mode=rw' if live else 'immutable=1&mode=ro'}"
    with suppress(OSError):
        if not live and not is_backup(path):
            raise StoreError(f"{path} is not a backup. An export is checked as it is restored")
        if not live:
            check_length(path)
    with _errors_of(path), closing(sqlite3.connect(address, uri=True, isolation_level=None)) as database:
        database.executescript("PRAGMA query_only = ON; BEGIN")
        [identity] = database.execute(IDENTITY)
        check_identity(path, *identity[:2])
        yield TableFile(database)


@contextmanager
def _errors_of(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise StoreError(f"{path}: {error}") from error
    except sqlite3.Error as error:
        raise StoreError(f"{path} is damaged or cut short: {error}") from error
    except msgspec.DecodeError as error:
        raise StoreError(f"{path} is damaged: a record cannot be read") from error
