import sqlite3
from contextlib import closing

import pytest

from duebell import Unavailable
from duebell_storage.embedded import migrations
from tests.support.engine import open_bell

NOW = migrations.FORMAT_VERSION
LAST = NOW + 2
STEPS = {NOW + 1: ["ALTER TABLE store ADD COLUMN next"], LAST: ["ALTER TABLE store ADD COLUMN last"]}


def shapes(folder):
    """For each file: its format, and the last column of the table that the steps change."""
    for name in ("events.db", "journal.db"):
        with closing(sqlite3.connect(folder / name)) as database:
            columns = [column for _, column, *_ in database.execute("PRAGMA table_info(store)")]
            yield database.execute("PRAGMA user_version").fetchone()[0], columns[-1]


async def test_a_migration_that_fails_leaves_its_file_as_it_was_and_the_next_start_goes_on(
    tmp_path, clock, monkeypatch
):
    async with open_bell(tmp_path, clock) as bell:
        await bell.queue("q").schedule("a", due_ms=0)
        bell.leave_as_a_crash_would()
    monkeypatch.setattr(migrations, "FORMAT_VERSION", LAST)
    monkeypatch.setattr(migrations, "TABLE_STEPS", STEPS)
    monkeypatch.setattr(migrations, "JOURNAL_STEPS", STEPS | {LAST: ["SELECT no_such_column"]})
    with pytest.raises(Unavailable, match="no_such_column"):
        async with open_bell(tmp_path, clock):
            pass
    assert list(shapes(tmp_path)) == [(LAST, "last"), (NOW, "id")]
    monkeypatch.setattr(migrations, "JOURNAL_STEPS", STEPS)
    async with open_bell(tmp_path, clock) as bell:
        assert (await bell.queue("q").get("a")).state == "scheduled"
    assert list(shapes(tmp_path)) == [(LAST, "last")] * 2
