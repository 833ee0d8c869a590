"""A store comes back whole from a backup and from an export, or not at all."""

import json
import sqlite3
import stat
from contextlib import closing

import anyio
import pytest

import duebell
from duebell.backups.restore import restore
from duebell.engine.export import export_lines
from duebell_storage.embedded.checks import check_folder, check_table
from duebell_storage.embedded.copies import read_table_file
from duebell_storage.protocol import StoreError
from tests.support.daemon import Daemon
from tests.support.engine import TINY, numbered, on_both_backends, open_bell
from tests.support.payments import ORDER

CONFIG = {**TINY, "auto_create_queues": True, "queues": {"pay": {"once": True, "payments": True}}}
LARGE = {"text": "é\n" * 2000, "n": 10**30}


@pytest.fixture
def config():
    return CONFIG


@pytest.fixture
async def backup(bell, queue, tmp_path):
    """Of events in every ordinary state, with every optional part."""
    await queue.schedule_many(numbered(30, payload=LARGE, tags=["t"], revision=3))
    done, dead, failed, moved, _ = await queue.claim(5)
    await done.ack(LARGE)
    await dead.fail("why", permanent=True)
    await failed.fail("again")
    await queue.schedule(moved.id, due_ms=5, payload=[LARGE], tags=["u"])
    await queue.cancel("e000029")
    await bell.queue("paused").pause()
    await bell.queue("paused").set_deadline("d", at="2040-01-01T00:00Z", before="1d", payload=LARGE)
    await bell.queue("paused").set_recurring("r", every="1h", payload=LARGE)
    await (pay := bell.queue("pay")).schedule("paid", due_ms=0, payload=ORDER)
    await (batch := await pay.claim()).begin()
    await batch.ack()
    await pay.cancel("never-scheduled")
    await bell.backup(tmp_path / "backup")
    return tmp_path / "backup"


def exported(backup, *queues):
    with read_table_file(backup) as table:
        (path := backup.with_name("export.jsonl")).write_bytes(b"".join(export_lines(table, queues)))
    return path


async def everything(bell):
    pay, paused = bell.queue("pay"), bell.queue("paused")
    events = [(await bell.queue(name).list_events(limit=1000)).events for name in ("q", "pay", "paused")]
    tagged = await bell.queue("q").list_events(tag="u")
    return (
        events,
        tagged,
        await paused.list_deadlines(),
        await paused.list_recurring(),
        await pay.ledger(),
        await paused.audit(),
        await paused.status(),
        (await pay.status()).counts,
    )


@on_both_backends
@pytest.mark.parametrize("through", [lambda backup: backup, exported], ids=["backup", "export"])
async def test_everything_comes_back_and_goes_on_working(bell, backup, tmp_path, clock, through):
    before = await everything(bell)
    assert await anyio.to_thread.run_sync(restore, through(backup), tmp_path / "new") == (34, {"pay": 0})
    async with open_bell(tmp_path / "new", clock, CONFIG) as restored:
        assert await everything(restored) == before
        assert await restored.queue("pay").schedule("never-scheduled", due_ms=0, payload=ORDER) == "conflict"
        for number in range(20):  # Their documents must not take the numbers of the old ones.
            await restored.queue("more").schedule(f"n{number}", due_ms=0, payload="x" * 2000)
        assert await everything(restored) == before
    assert (await anyio.to_thread.run_sync(check_folder, tmp_path / "new"))[1]
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600


async def test_a_backup_stays_as_of_its_start_while_folds_go_on(bell, queue, tmp_path):
    await queue.schedule_many(numbered(3000, payload="x" * 1000))
    with (path := tmp_path / "backup").open("wb") as file:
        async with bell.engine.backup() as snapshot:
            with pytest.raises(duebell.Unavailable, match="another backup is under way"):
                await bell.backup(tmp_path / "second")
            async for chunk in snapshot.chunks:
                file.write(chunk)
                for _ in range(5):
                    await (await queue.claim(100)).ack()
    assert (await queue.status()).counts["done"] >= 1500
    assert check_table(path)["q"].counts["scheduled"] == 3000
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup", "data"]


async def test_an_export_is_plain_json_and_can_be_of_one_queue(backup):
    lines = [json.loads(line) for line in exported(backup, "pay").read_bytes().splitlines()]
    assert sorted(line["name"] for line in lines if line["type"] == "queue") == [
        "pay",
        "pay.ledger",
        "pay.ledger_end",
    ]
    [paid] = (line for line in lines if (line.get("queue"), line.get("id")) == ("pay", "paid"))
    assert (paid["state"], paid["payload"], paid["attempts"][0]["ending"]) == ("done", ORDER, "acked")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda lines: lines[:-1], "is cut short"),
        (lambda lines: lines[:5] + lines[6:], "the export had"),
        (lambda lines: lines + lines, "is out of place"),
        (lambda lines: [*lines[:6], lines[5], *lines[7:]], "twice"),
        (
            lambda lines: [lines[0].replace(b'"version":', b'"version":9'), *lines[1:]],
            "needs a newer Duebell",
        ),
        (lambda lines: [line.replace(b'"scheduled"', b'"leased"') for line in lines], "lacks a field"),
        (lambda lines: [line.replace(b'"once":true', b'"once":false') for line in lines], "does not fit"),
        (lambda lines: [b"id,at\n"], "line 1 is not JSON"),
        (lambda lines: [], "is cut short"),
    ],
)
async def test_an_export_that_is_not_whole_restores_nothing(backup, tmp_path, spoil, message):
    path = exported(backup)
    path.write_bytes(b"".join(spoil(path.read_bytes().splitlines(True))))
    with pytest.raises(duebell.InvalidRequest, match=message):
        await anyio.to_thread.run_sync(restore, path, tmp_path / "new")
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["lock"]


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        ("DELETE FROM events WHERE id = 'e000010'", "its counts say otherwise"),
        ("DELETE FROM ids WHERE id = 'e000010'", "event e000010 of queue q disagrees"),
        ("DELETE FROM tags WHERE id = 'e000010'", "event e000010 of queue q disagrees"),
        ("DELETE FROM documents", "lacks a part"),
        ("INSERT INTO ids VALUES (0, 'stray', 0)", "belong to no event"),
        ("UPDATE events SET record = '[' WHERE id = 'e000010'", "cannot be read"),
        ("PRAGMA user_version = 99", "upgrade Duebell"),
        ("PRAGMA application_id = 1", "not a Duebell file"),
        (None, "damaged or cut short"),
    ],
)
async def test_damage_to_a_backup_is_named_and_restores_nothing(backup, tmp_path, harm, message):
    if harm is None:
        backup.write_bytes(backup.read_bytes()[:-8192])
    else:
        with closing(sqlite3.connect(backup, isolation_level=None)) as database:
            database.execute(harm)
    with pytest.raises(StoreError, match=message):
        restore(backup, tmp_path / "new")
    assert not (tmp_path / "new").exists()


@pytest.mark.long
def test_the_commands_on_a_running_and_on_a_killed_daemon(tmp_path):
    def run(*arguments):
        result = daemon.cli(*arguments)
        return result.stdout + result.stderr

    with Daemon(tmp_path, config="queues.q.once = true") as daemon:
        run("schedule", "q", "a", "--at", "2040-03-04T09:00:00Z")
        assert run("backup", "first").startswith("Wrote first")
        assert "another kind of file" in run("backup", "duebell.toml")
        assert "there is no queue named typo" in run("export", "--backup", "first", "--queue", "typo")
        assert "part of a store" in run("backup", "data/events.db")
        assert "in use by another Duebell" in run("restore", "first", "--data", "data")
        assert "the journal is in use" in run("check", "--data", "data")
        run("schedule", "q", "b", "--at", "2040-03-04T09:00:00Z")
        daemon.kill()
        assert "with 2 events" in run("check", "--data", "data", "--config", "duebell.toml")
        assert [json.loads(line).get("id") for line in run("export", "--data", "data").splitlines()][2:4] == [
            "a",
            "b",
        ]
        assert "already holds a store" in run("restore", "first", "--data", "data")
        assert "there is no store" in run("check", "--data", ".")
        daemon.data.rename(tmp_path / "aside")
        assert "q: 1 in doubt" in run("restore", "first", "--data", "data")
        daemon.start()
        assert "paused: restored from a backup" in run("resume", "--all")
        (tmp_path / "duebell.toml").write_text("")
        assert "queues.q.once" in run("check", "--backup", "first", "--config", "duebell.toml")
