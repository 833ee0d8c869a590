"""Bringing a file of an older data format up to the current one."""

from collections.abc import Mapping, Sequence

from duebell_storage.embedded.database import Database, Statement

FORMAT_VERSION = 2

Steps = Mapping[int, Sequence[str]]
"""For each format, the statements that make it from the one before. A file that needs none has no entry."""

TABLE_STEPS: Steps = {}
JOURNAL_STEPS: Steps = {}


async def migrate(database: Database, steps: Steps) -> None:
    """One transaction holds every step and the new number, so a crash leaves the old format or the new."""
    [(version,)] = await database.run("PRAGMA user_version")
    if version < FORMAT_VERSION:
        statements = [sql for step in range(version + 1, FORMAT_VERSION + 1) for sql in steps.get(step, ())]
        await database.transact(map(Statement, [*statements, f"PRAGMA user_version = {FORMAT_VERSION}"]))
