"""Exporting from PostgreSQL, and the way back to the embedded store."""

import json
from contextlib import aclosing

import pytest

import duebell
from duebell.engine.exporting import from_database
from duebell_storage.cluster import dump
from tests.engine.test_deleting import LARGE, fill, until_removed
from tests.support.cluster import daemon_on
from tests.support.daemon import Daemon
from tests.support.engine import numbered, open_bell

CONFIG = "auto_create_queues = true\nqueues.pay = { once = true }"


@pytest.fixture
def url(postgres):
    return postgres.emptied_database()


def lines_of(export):
    return [json.loads(line) for line in export.splitlines()]


async def test_an_export_is_of_one_instant(tmp_path, clock, url, monkeypatch):
    monkeypatch.setattr(dump, "_EVENTS_PER_READ", 3)
    monkeypatch.setattr(dump, "_BYTES_PER_STEP", 2 * len(LARGE))
    async with open_bell(tmp_path, clock, {"store": url}) as bell:
        await fill(bell.queue("a"))
        await bell.queue("b").schedule_many(numbered(10, payload=LARGE))
        await bell.export(tmp_path / "quiet")
        async with aclosing(from_database(url, ())) as chunks:
            busy = b"".join([await anext(chunks) for _ in range(3)])
            await bell.queue("a").cancel_many(all=True)
            await bell.delete_queue("b", force=True)
            await until_removed(bell, "b")
            await bell.queue("c").schedule("new", due_ms=0)
            busy += b"".join([chunk async for chunk in chunks])
        await bell.export(tmp_path / "later", queues=["c"])
        with pytest.raises(duebell.InvalidRequest, match="no queue named b"):
            await bell.export(tmp_path / "refused", queues=["b"])
    assert lines_of(busy)[1:] == lines_of((tmp_path / "quiet").read_bytes())[1:]
    assert [line["payload"] for line in lines_of(busy) if line.get("queue") == "b"] == [LARGE] * 10
    assert [line.get("id") for line in lines_of((tmp_path / "later").read_bytes())] == [
        None,
        None,
        "new",
        None,
    ]
    assert not (tmp_path / "refused").exists()


async def test_a_database_without_a_store_is_refused_and_left_alone(postgres):
    url = postgres.new_database()
    with pytest.raises(duebell.Unavailable, match="holds no Duebell store"):
        await anext(from_database(url, ()))
    assert postgres.ask("SELECT to_regnamespace('duebell') IS NULL", url)


@pytest.mark.long
async def test_the_way_back_to_the_embedded_store(tmp_path, url):
    async def contents(daemon):
        async with daemon.connect() as bell:
            queue = bell.queue("q")
            events = [event.to_dict() | {"lease_ends_ms": 0} for event in (await queue.list_events()).events]
            return events, await queue.list_deadlines(), await queue.list_recurring(), await queue.audit()

    with daemon_on(tmp_path / "cluster", url, CONFIG) as old:
        async with old.connect() as bell:
            await fill(bell.queue("q"))
            await bell.queue("pay").schedule_many(numbered(2))
            await (paid := await bell.queue("pay").claim(1)).begin()
            await paid.ack()
        before = await contents(old)
        through_the_daemon = old.cli("export").stdout
        old.stop()
    assert old.cli("export", tmp_path / "export", "--store", url).returncode == 0
    assert lines_of((tmp_path / "export").read_text())[1:] == lines_of(through_the_daemon)[1:]

    new = Daemon(tmp_path / "embedded", config=CONFIG)
    restored = new.cli("restore", tmp_path / "export", "--data", new.data, "--json")
    assert json.loads(restored.stdout)["in_doubt"] == {"pay": 1}
    with new:
        assert await contents(new) == before
        async with new.connect() as bell:
            assert await bell.queue("pay").schedule("e000000", due_ms=0) == "exists"
            await bell.queue("q").resume()
            assert [event.payload for event in await bell.queue("q").claim()] == [LARGE] * 4


@pytest.mark.long
def test_an_export_that_is_cut_short_leaves_no_file(tmp_path, postgres, url):
    with daemon_on(tmp_path / "cluster", url) as daemon, daemon.connect_sync() as bell:
        bell.queue("q").schedule("a", due_ms=0, payload=LARGE)
        postgres.ask("DELETE FROM duebell.documents RETURNING 1", url)
        with pytest.raises(duebell.Unavailable):
            bell.export(tmp_path / "export")
        assert "lacks a payload" in daemon.log
    assert not (tmp_path / "export").exists()
