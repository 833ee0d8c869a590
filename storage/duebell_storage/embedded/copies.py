"""Backups. A backup is the table alone, as of a fold, so it needs no journal."""

import secrets
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import anyio

from duebell_storage.documents import referenced_numbers, with_texts
from duebell_storage.embedded import checksums
from duebell_storage.embedded.disk import Disk
from duebell_storage.embedded.files import (
    IDENTITY,
    JOURNAL_FILE,
    MARK_FILE,
    SIGNATURE,
    TABLE_FILE,
    check_identity,
    check_length,
    create_private,
    locked,
    open_files,
    sync_file,
    sync_folder,
)
from duebell_storage.embedded.journal import Entry
from duebell_storage.embedded.migrations import FORMAT_VERSION
from duebell_storage.embedded.requirements import check_sqlite
from duebell_storage.embedded.schema import QueueRow, existing
from duebell_storage.embedded.summary import read_summary, summary_sql
from duebell_storage.protocol import StoreError
from duebell_storage.records import Event

_DRAFT_FOLDER = "restore.draft"
_COPY_FOLDER = "copy.draft"
_REPAIR_ADVICE = "`duebell repair` saves what can still be read; if it cannot either, restore a backup"


def fold_everything(folder: Path, *, outdate_copies: bool = False) -> dict[str, QueueRow]:
    """Leave the whole store in its table file. The caller holds the folder's lock.

    `outdate_copies` is for a table that was changed without the journal: a copy from before is then refused.
    """

    async def fold() -> dict[str, QueueRow]:
        async with open_files(folder, None) as (journal, table):
            disk = Disk(journal, table, fold_bytes=0)
            await disk.recover()
            if outdate_copies:
                # The journal keeps its last entry, so it takes two to leave a gap.
                for _ in range(2):
                    await disk.append(Entry(disk.reading))
            await disk.fold_all()
            return existing(disk.queues)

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
    with locked(folder), sparing_older_format(folder) as opened:
        fold_everything(opened)
        source = opened / TABLE_FILE
        if opened != folder and not (folder / f"{TABLE_FILE}-wal").exists():
            with read_table_file(folder / TABLE_FILE) as older, read_table_file(source) as newer:
                if older.folded == newer.folded:
                    source = older.path  # It lacks nothing, and the Duebell that wrote it can restore it.
        with source.open("rb") as table:
            shutil.copyfileobj(table, target)


@contextmanager
def sparing_older_format(folder: Path) -> Iterator[Path]:
    """The folder to open: a copy, if opening this one would migrate it. The caller holds its lock."""
    copy = folder / _COPY_FOLDER
    shutil.rmtree(copy, ignore_errors=True)
    if not _may_be_older(folder / TABLE_FILE):
        yield folder
        return
    try:
        try:
            copy.mkdir(mode=0o700)
            for name in (TABLE_FILE, f"{TABLE_FILE}-wal", JOURNAL_FILE, f"{JOURNAL_FILE}-wal", MARK_FILE):
                with suppress(FileNotFoundError):
                    shutil.copyfile(folder / name, copy / name)
        except OSError as error:
            raise StoreError(
                f"{folder} has an older data format, and the copy that would leave it so "
                f"cannot be made: {error.strerror}"
            ) from error
        yield copy
    except StoreError as error:
        raise StoreError(str(error).replace(str(copy), str(folder))) from error
    finally:
        shutil.rmtree(copy, ignore_errors=True)


def _may_be_older(table: Path) -> bool:
    """By its header alone, since even reading through SQLite can change the files."""
    with suppress(OSError), table.open("rb") as file:  # Opening the store says better what is wrong.
        header = file.read(64)
        return header.startswith(SIGNATURE) and int.from_bytes(header[60:]) < FORMAT_VERSION
    return False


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
        sync_file(target.fileno())
    _unpair(draft / TABLE_FILE)


def _unpair(table: Path) -> None:
    """Make the next open create a journal. The new store id keeps an old journal from being accepted."""
    with _errors_of(table), closing(sqlite3.connect(table, isolation_level=None)) as database:
        database.execute("PRAGMA fullfsync = ON")
        database.execute("UPDATE store SET id = ?, paired = 0", (secrets.token_hex(16),))


class TableFile:
    """A table as of one instant, read from end to end."""

    def __init__(self, path: Path, database: sqlite3.Connection, version: int) -> None:
        self.path = path
        self.database = database
        self.version = version
        # A backup is read as it is, without a migration.
        self._checksum = "checksum" if version > 1 else str(checksums.NO_CHECKSUM)
        summary = database.execute(summary_sql(self._checksum)).fetchall()
        self.folded, self.reading, self.queues = read_summary(path, summary)

    def events(self, queue: str) -> Iterator[Event]:
        """With each document as text. Damage raises."""
        number, count = self.queues[queue].number, 0
        for row in self.rows(number):
            if (event := checksums.sound_event(number, row)) is None or not (whole := self.whole(event)):
                id = checksums.readable(row[2])
                raise checksums.damaged(self.path, f"event {id} of queue {queue} cannot be read")
            count += 1
            yield whole
        if count != sum(self.queues[queue].counts.values()):
            raise checksums.damaged(self.path, f"queue {queue} has other events than its counts say")

    def rows(self, queue: int) -> Iterator[Any]:
        """As `checksums.sound_event` takes them."""
        return self.select(checksums.ROW_COLUMNS, "WHERE queue = ?", queue)

    def select(self, columns: str, condition: str, *parameters: object) -> Iterator[Any]:
        checksum = checksums.CHECKSUM_UNLESS_STALE if self.version > 1 else self._checksum
        rows = f"SELECT queue, state, due_ms, id, timer_ms, record, {checksum} AS checksum FROM events"
        return self.database.execute(f"SELECT {columns} FROM ({rows}) {condition}", parameters)

    def whole(self, event: Event, newer: Mapping[int, str | None] | None = None) -> Event | None:
        """With each document as text, from `newer` or the table. None if one is damaged or missing."""
        texts = {n: (newer and newer.get(n)) or self._text(n) for n in referenced_numbers(event)}
        intact = {number: text for number, text in texts.items() if text is not None}
        if len(intact) < len(texts):
            return None
        return with_texts([event], intact)[0] if texts else event

    def _text(self, number: int) -> str | None:
        sql = f"SELECT CAST(json AS BLOB), CAST({self._checksum} AS INTEGER) FROM documents WHERE number = ?"
        row = self.database.execute(sql, (number,)).fetchone()
        return checksums.intact_document(number, *row) if row else None


@contextmanager
def read_table_file(path: Path, *, live: bool = False) -> Iterator[TableFile]:
    """`live` is for a table in a data folder, part of which may be in its WAL."""
    check_sqlite()
    address = f"{path.absolute().as_uri()}?{'mode=rw' if live else 'immutable=1&mode=ro'}"
    if not live:
        try:
            if not is_backup(path):
                raise StoreError(f"{path} is not a backup. An export is checked as it is restored")
            check_length(path)
        except OSError as error:
            raise StoreError(f"cannot read {path}: {error.strerror}") from error
    with _errors_of(path), closing(sqlite3.connect(address, uri=True, isolation_level=None)) as database:
        database.executescript("PRAGMA query_only = ON; BEGIN")
        [identity] = database.execute(IDENTITY)
        check_identity(path, *identity[:2])
        yield TableFile(path, database, identity[1])


@contextmanager
def _errors_of(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise StoreError(f"{path}: {error}") from error
    except sqlite3.Error as error:
        raise StoreError(f"{path} is damaged or cut short: {error}. {_REPAIR_ADVICE}") from error
