import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import anyio
import pytest

from duebell import Unavailable
from duebell.backups.restore import restore
from duebell.cli.backups import backup, export
from duebell_storage.embedded import migrations
from duebell_storage.embedded.checks import check_folder
from duebell_storage.embedded.checksums import NO_CHECKSUM
from duebell_storage.embedded.database import Database
from duebell_storage.protocol import StoreError
from tests.formats.make import CONFIG
from tests.storage.test_files import run_sql
from tests.support.engine import ids, open_bell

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


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "formats/1", tmp_path / "data")


def test_the_steps_from_format_1_do_no_work_for_each_row(released):
    def work(extra_rows):
        with closing(sqlite3.connect(released / "events.db", isolation_level=None)) as table:
            table.execute("BEGIN")
            rows = [(n, str(n)) for n in range(extra_rows)]
            table.executemany("INSERT INTO events VALUES (99, 0, ?, ?, 0, '[]')", rows)
            table.executemany("INSERT INTO documents VALUES (?, ?)", rows)
            steps = []
            table.set_progress_handler(lambda: steps.append(1), 10)
            for sql in migrations.TABLE_STEPS[2]:
                table.execute(sql)
            return len(steps)

    assert work(5000) == work(0) > 0


@pytest.mark.parametrize(
    ("name", "done"),
    [("events.db", n) for n in range(len(migrations.TABLE_STEPS[2]) + 2)] + [("journal.db", 1)],
)
async def test_a_crash_at_any_step_from_format_1_loses_nothing(released, clock, monkeypatch, name, done):
    """The files are copied between two statements, which is what a kill there would leave."""
    real, crashed = Database.transact, released.with_name("crashed")

    def with_a_copy(statements):
        yield from statements[:done]
        shutil.copytree(released, crashed)
        yield from statements[done:]

    async def transact(database, statements):
        is_the_one = database.path.name == name and not crashed.exists()
        await real(database, with_a_copy(list(statements)) if is_the_one else statements)

    monkeypatch.setattr(Database, "transact", transact)
    listed = []
    for folder in (released, crashed):
        async with open_bell(folder, clock, CONFIG) as bell:
            listed.append((await bell.queue("work").list_events()).events)
    assert listed[0] == listed[1] != []
    assert run_sql(crashed / name, "PRAGMA user_version") == [(NOW,)]


async def test_a_record_from_format_1_gets_its_checksum_when_it_next_changes(released, clock):
    async with open_bell(released, clock, CONFIG) as bell:
        await bell.queue("work").cancel("table-retrying")
    checksums = dict(run_sql(released / "events.db", "SELECT id, checksum FROM events"))
    assert checksums["table-dead"] == NO_CHECKSUM
    assert checksums["table-retrying"] >= 0


async def test_a_changed_due_time_is_noticed_even_without_a_checksum(released, clock):
    harm = "UPDATE events SET record = json_replace(record, '$[2]', 5) WHERE id = 'table-retrying'"
    run_sql(released / "events.db", harm)
    async with open_bell(released, clock, CONFIG) as bell:
        assert ids(await bell.queue("work").get_ready()) == []
    with pytest.raises(StoreError, match="event table-retrying of queue work"):
        await anyio.to_thread.run_sync(check_folder, released)


def test_check_backup_and_export_change_no_file_of_an_older_format(released, tmp_path):
    def files():
        return {path.name: path.read_bytes() for path in released.iterdir() if path.name != "lock"}

    before = files()
    queues, is_whole = check_folder(released)
    assert (is_whole, "work" in queues) == (True, True)
    backup(tmp_path / "backup", data=released)
    export(tmp_path / "export", data=released)
    assert files() == before
    assert run_sql(tmp_path / "backup", "SELECT count(*) FROM events WHERE id = 'journal-declined'") == [(1,)]
    assert "journal-declined" in (tmp_path / "export").read_text()


def test_a_backup_of_an_older_format_keeps_it_if_the_journal_adds_nothing(released, tmp_path):
    [(folded,)] = run_sql(released / "events.db", "SELECT folded FROM store")
    run_sql(released / "journal.db", f"DELETE FROM entries WHERE number > {folded}")
    with pytest.raises(StoreError, match=r"data/journal\.db ends at entry"):
        check_folder(released)
    (released / "journal.mark").unlink()
    backup(tmp_path / "backup", data=released)
    assert (tmp_path / "backup").read_bytes() == (released / "events.db").read_bytes()


async def test_a_backup_of_format_1_is_restored(released, tmp_path, clock):
    await anyio.to_thread.run_sync(restore, released / "events.db", tmp_path / "new")
    async with open_bell(tmp_path / "new", clock, CONFIG) as bell:
        assert (await bell.queue("work").get("table-dead")).payload == "é" * 1500
