"""Bringing a file of an older data format up to the current one."""

from collections.abc import Mapping, Sequence

from duebell_storage.embedded.checksums import NO_CHECKSUM
from duebell_storage.embedded.database import Database, Statement
from duebell_storage.embedded.schema import ERASING_EVENTS

FORMAT_VERSION = 2

Steps = Mapping[int, Sequence[str]]
"""For each format, the statements that make it from the one before. A file that needs none has no entry."""

# SQLite adds a column without reading a row. Rows from before it lack the column, and read as its default.
_ADD_CHECKSUM = f"ADD COLUMN checksum INTEGER DEFAULT {NO_CHECKSUM}"

TABLE_STEPS: Steps = {
    2: (
        "ALTER TABLE store ADD COLUMN checkpointed INTEGER DEFAULT 0",
        *(f"ALTER TABLE {table} {_ADD_CHECKSUM}" for table in ("store", "queues", "events", "documents")),
        "DROP VIEW erase_events",
        *ERASING_EVENTS,
    )
}
JOURNAL_STEPS: Steps = {2: (f"ALTER TABLE entries {_ADD_CHECKSUM}",)}


async def migrate(database: Database, steps: Steps) -> None:
    """One transaction holds every step and the new number, so a crash leaves the old format or the new."""
    [(version,)] = await database.run("PRAGMA user_version")
    if version < FORMAT_VERSION:
        statements = [sql for step in range(version + 1, FORMAT_VERSION + 1) for sql in steps.get(step, ())]
        await database.transact(map(Statement, [*statements, f"PRAGMA user_version = {FORMAT_VERSION}"]))
