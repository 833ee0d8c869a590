"""The data folder: its lock, and the pair of SQLite files in it."""

import os
import secrets
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import anyio
from anyio.from_thread import BlockingPortal

from duebell_storage.embedded import journal, migrations, schema
from duebell_storage.embedded.checksums import damaged, mismatched
from duebell_storage.embedded.database import Database, Statement
from duebell_storage.embedded.journal import Journal
from duebell_storage.embedded.mark import Mark
from duebell_storage.embedded.requirements import check_sqlite
from duebell_storage.embedded.table import Table
from duebell_storage.embedded.wal import check_wal
from duebell_storage.forks import keep_from_children
from duebell_storage.protocol import StoreError

JOURNAL_FILE = "journal.db"
MARK_FILE = "journal.mark"
TABLE_FILE = "events.db"
MIGRATED_FILE = "events.db.migrated"
DRAFT_FILE = "events.draft"
"""The table that a bulk load is building. One that a killed load left behind is deleted."""

SIGNATURE = b"SQLite format 3\0"
IDENTITY = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"

_APPLICATION_ID = int.from_bytes(b"Dueb")
# On macOS a plain fsync leaves the data in the drive's cache. Elsewhere `fullfsync` does nothing.
_DURABLE = ("fullfsync = ON", "journal_mode = WAL", "synchronous = FULL", "secure_delete = OFF")
# The commit that sets off a checkpoint waits for it. With the default of 1,000 pages that takes 4 ms.
_JOURNAL_PRAGMAS = (*_DURABLE, f"journal_size_limit = {32 * 2**20}", "wal_autocheckpoint = 250")
_TABLE_PRAGMAS = (
    *_DURABLE,
    f"journal_size_limit = {512 * 2**20}",
    "cache_size = -16000",
    "wal_autocheckpoint = 0",
)
# One connection does all writing and checkpointing of a file: before SQLite 3.51.3, two could corrupt it.
_READER_PRAGMAS = (
    "query_only = ON",
    "cache_size = -8000",
    # It catches some bad pointers in a page. On the writer, that would fail the fold and so stop every queue.
    "cell_size_check = ON",
)


class FolderInUse(StoreError):
    pass


def create_private(path: Path, *, owned_like: Path) -> None:
    """Create the file if it is missing. If root does so, it goes to the service's user, who must open it."""
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
        if os.geteuid() == 0:
            owner = owned_like.stat()
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create the folder if need be, and keep every other process out of it."""
    try:
        import fcntl  # Not at the top: clients load this module too, and they run on Windows.
    except ImportError:
        raise StoreError("the embedded store needs Linux or macOS: connect to a daemon there") from None
    try:
        with suppress(FileExistsError):
            folder.mkdir(mode=0o700, parents=True)
        # The lock has its own file: closing any descriptor of a database would drop SQLite's locks on it.
        create_private(folder / "lock", owned_like=folder)
        lock = (folder / "lock").open("r+b", buffering=0)
    except OSError as error:
        raise StoreError(f"cannot use {folder} as the data folder: {error.strerror}") from error
    with lock:
        keep_from_children(lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = lock.read(32).decode(errors="replace").strip()
            raise FolderInUse(
                f"the data folder {folder} is in use by another Duebell (process {holder}): "
                "stop that one, or choose another folder"
            ) from None
        with suppress(OSError):  # On a full disk, opening the files gives the better message.
            (folder / DRAFT_FILE).unlink(missing_ok=True)
            lock.write(f"{os.getpid():<16}\n".encode())
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # A child that was just forked may still have the file open.


@asynccontextmanager
async def open_files(folder: Path, portal: BlockingPortal | None) -> AsyncIterator[tuple[Journal, Table]]:
    """Open a store's two files, or create them. Refuse any that do not belong together."""
    check_sqlite()
    if (retired := folder / MIGRATED_FILE).exists():
        raise StoreError(
            f"{folder} has been migrated to PostgreSQL: use --store. "
            f"Only if that database is empty, rename {retired} to {TABLE_FILE}"
        )
    async with AsyncExitStack() as stack:
        try:
            # SQLite would create them, but aiosqlite's thread outlives a connection that fails to open.
            for name in (TABLE_FILE, JOURNAL_FILE, MARK_FILE):
                create_private(folder / name, owned_like=folder)
                check_length(folder / name)
            await anyio.to_thread.run_sync(check_wal, folder / TABLE_FILE)
            stack.callback(os.close, marking := os.open(folder / MARK_FILE, os.O_RDWR))
            mark = Mark(folder / MARK_FILE, marking)
            # For backups. It is closed last, since closing it drops SQLite's locks on the file.
            stack.callback(os.close, descriptor := os.open(folder / TABLE_FILE, os.O_RDONLY))
        except OSError as error:
            raise StoreError(f"{error.filename}: {error.strerror}") from error

        async def connect(name: str, *pragmas: str) -> Database:
            database = await Database.open(folder / name, portal, pragmas)
            stack.push_async_callback(database.close)
            return database

        table = await connect(TABLE_FILE, "page_size = 8192")
        log = await connect(JOURNAL_FILE)
        table_id, journal_id = await _identify(table), await _identify(log)
        for database, pragmas in ((table, _TABLE_PRAGMAS), (log, _JOURNAL_PRAGMAS)):
            for pragma in pragmas:
                await database.run(f"PRAGMA {pragma}")
        await _pair(table, table_id, log, journal_id, mark)
        await _make_durable(log)
        await migrations.migrate(table, migrations.TABLE_STEPS)
        await migrations.migrate(log, migrations.JOURNAL_STEPS)
        opened = Table(
            writer=table, reader=await connect(TABLE_FILE, *_READER_PRAGMAS), descriptor=descriptor
        )
        stack.push_async_callback(opened.close)
        yield Journal(log, mark), opened


def check_identity(path: Path, application: int, version: int) -> None:
    if application != _APPLICATION_ID:
        raise StoreError(f"{path} is not a Duebell file")
    if version > migrations.FORMAT_VERSION:
        raise StoreError(
            f"{path} has data format {version}, and this Duebell reads up to format "
            f"{migrations.FORMAT_VERSION}: upgrade Duebell"
        )


async def _identify(database: Database) -> str | None:
    """The id of the store that a file belongs to; None if the file is new."""
    [(application, version, tables)] = await database.run(IDENTITY)
    if not tables:
        return None
    check_identity(database.path, application, version)
    [(store_id,)] = await database.run("SELECT id FROM store")
    return str(store_id)


async def _pair(
    table: Database, table_id: str | None, log: Database, journal_id: str | None, mark: Mark
) -> None:
    """Create the table, then the journal, then mark them paired: a crash between steps is not a loss."""
    if table_id is None:
        if journal_id is not None:
            raise StoreError(f"{table.path} is missing or empty, though its journal is there: restore it")
        if mark.number:
            raise StoreError(f"{table.path} and its journal are gone: restore them, or delete {mark.path}")
        table_id = secrets.token_hex(16)
        await table.transact(creation(schema.TABLES, table_id))
    mark.bind(table_id)
    [(paired, folded)] = await table.run("SELECT paired, folded FROM store")
    if journal_id is None:
        if paired:
            raise mismatched(f"{log.path} is missing or empty, and it holds the latest changes")
        await log.transact([*creation(journal.TABLES, table_id), *journal.continue_from(folded)])
    elif journal_id != table_id:
        raise mismatched(f"{log.path} and {table.path} come from different stores")
    if not paired:
        sync_folder(table.path.parent)
        sync_folder(table.path.parent.parent)
        await table.run("UPDATE store SET paired = 1")


async def _make_durable(log: Database) -> None:
    """The WAL may end in a commit whose fsync failed or never came, and which only the page cache has.

    Nothing may be shown from it or appended to it before it has been written again.
    """
    [(busy, _, _)] = await log.run("PRAGMA wal_checkpoint(TRUNCATE)")
    if busy:
        raise StoreError(f"another program is using {log.path}")


def check_length(path: Path) -> None:
    """SQLite notices whole pages that are missing, and reads the rest of a partial one as zeros."""
    with path.open("rb") as file:
        header, size = file.read(18), file.seek(0, os.SEEK_END)
    page_bytes = int.from_bytes(header[16:]) if header.startswith(SIGNATURE) else 0
    if page_bytes and size % page_bytes and not Path(f"{path}-wal").exists():
        raise damaged(path, "it is cut short, and its last page is not whole")


def creation(tables: tuple[str, ...], store_id: str) -> Iterator[Statement]:
    yield Statement(f"PRAGMA application_id = {_APPLICATION_ID}")
    yield Statement(f"PRAGMA user_version = {migrations.FORMAT_VERSION}")
    yield from map(Statement, tables)
    yield Statement("INSERT INTO store (id) VALUES (?)", [(store_id,)])


def sync_file(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # Some of macOS's file systems lack it, and SQLite goes without it there too.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder survive a power cut."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:
        return  # A folder that we may not read was not made by us, so its names are not new.
    try:
        sync_file(descriptor)
    finally:
        os.close(descriptor)
