"""Servers as they are run: with other settings, fewer privileges, a pooler, or an older daemon."""

from contextlib import AsyncExitStack

import anyio
import psycopg
import pytest

import duebell
from duebell.engine.core.inbox import Command
from duebell_storage.cluster import open_store, schema, session
from duebell_storage.protocol import StoreError
from duebell_storage.records import ClockReading
from tests.cluster.test_sharing import ONCE
from tests.support.engine import START_MS, background_tasks, eventually, numbered, open_bell
from tests.support.postgres import Postgres, pooler


async def commit_level(bell):
    async def ask(turn):
        return (await turn.store._session.script("SHOW synchronous_commit"))[0][0]

    bell.store._poll_at = 0
    return await bell.engine._actor.ask(Command(None, ask))


@pytest.mark.long
async def test_a_reload_can_strengthen_commits_but_never_weaken_them(tmp_path, clock):
    with Postgres("fsync=off", "wal_writer_delay=10s") as server:
        config = {"store": server.url()}
        async with open_bell(tmp_path, clock, config) as bell:
            levels = []
            for level in ("off", "local", "remote_apply", "on", "off"):
                server.reload("synchronous_commit", level)
                levels.append(await commit_level(bell))
            assert levels == ["on", "on", "remote_apply", "remote_apply", "remote_apply"]
            for event in numbered(10):
                await bell.queue("q").schedule(**event)
            server.crash()
        server.start()
        assert server.ask("SELECT count(*) FROM duebell.events") == [(10,)]


@pytest.mark.parametrize("level", ["off", "local", "remote_write", "on", "remote_apply"])
async def test_a_session_pins_the_level_that_it_finds_unless_that_is_off(postgres, level):
    opened = await session.Session.open(f"{postgres.url()}?options=-csynchronous_commit%3D{level}")
    try:
        found = await opened.script(
            "SELECT setting, source FROM pg_settings WHERE name = 'synchronous_commit'"
        )
    finally:
        await opened.close()
    assert found == [("on" if level == "off" else level, "session")]


async def test_a_server_that_is_too_old_is_named(postgres, tmp_path, clock, monkeypatch):
    version = int(postgres.ask("SHOW server_version_num")[0][0]) // 10_000
    monkeypatch.setattr(session, "_OLDEST_SERVER", version + 1)
    with pytest.raises(duebell.Unavailable, match=f"PostgreSQL {version}, and Duebell needs {version + 1}"):
        async with open_bell(tmp_path, clock, {"store": postgres.url()}):
            pass


@pytest.mark.parametrize(("mode", "round_robin"), [("transaction", 0), ("transaction", 1), ("statement", 0)])
async def test_a_pooler_that_shares_sessions_is_refused_and_keeps_no_setting_of_ours(
    postgres, tmp_path, clock, mode, round_robin
):
    with pooler(postgres, mode, f"server_round_robin = {round_robin}") as port:
        url = postgres.url(ports=[port])
        if round_robin:
            with psycopg.connect(url) as first, psycopg.connect(url) as second:
                first.execute("SELECT"), second.execute("SELECT")
        with pytest.raises(duebell.Unavailable, match="pooler in transaction or statement mode"):
            async with open_bell(tmp_path, clock, {"store": url}):
                pass
        assert postgres.ask("SHOW enable_sort", url) == [("on",)]


@pytest.mark.long
async def test_a_pool_of_one_session_is_named(postgres, tmp_path, clock):
    with (
        pooler(postgres, "session", "default_pool_size = 1", "query_wait_timeout = 0.2") as port,
        pytest.raises(duebell.Unavailable, match="its pool must allow four for each daemon"),
    ):
        async with open_bell(tmp_path, clock, {"store": postgres.url(ports=[port])}):
            pass


async def test_a_pooler_in_session_mode_works(postgres, tmp_path, clock):
    name = postgres.emptied_database().rpartition("/")[2]
    with pooler(postgres, "session") as port:
        async with open_bell(tmp_path, clock, {"store": postgres.url(name, ports=[port])}) as bell:
            await bell.queue("q").schedule("a", due_ms=0)
            assert [result.outcome for result in await (await bell.queue("q").claim()).ack()] == ["ok"]


@pytest.mark.long
@pytest.mark.parametrize("function", ["pg_current_wal_lsn", "pg_control_system"])
async def test_a_role_that_may_not_call_a_function_works_and_a_failover_holds_its_once_queues(
    tmp_path, clock, function
):
    async def paused_for(server):
        async with open_bell(
            tmp_path, clock, ONCE | {"store": server.url().replace("test@", "app@")}
        ) as bell:
            await bell.queue("q").schedule("a", due_ms=START_MS)
            return (await bell.queue("q").status()).paused_for

    with Postgres("fsync=off") as primary:
        primary.ask("CREATE ROLE app LOGIN; ALTER DATABASE postgres OWNER TO app")
        primary.ask(f"REVOKE EXECUTE ON FUNCTION {function} FROM PUBLIC")
        assert [await paused_for(primary), await paused_for(primary)] == [None, None]
        with Postgres("fsync=off", standby_of=primary) as standby:
            standby.promote()
            assert await paused_for(standby) == "database"


async def test_a_migration_waits_for_an_older_daemons_turn_and_that_daemon_begins_no_other(
    postgres, monkeypatch
):
    """An older daemon drops the fields that it does not know, so it must never read a newer record."""

    async def start_the_newer():
        async with open_store(url):
            started.set()

    url, started, now = postgres.new_database(), anyio.Event(), ClockReading(START_MS, 0)
    waiting = "SELECT 1 FROM pg_locks WHERE relation = 'duebell.store'::regclass AND NOT granted"
    async with AsyncExitStack() as stack:
        older = await stack.enter_async_context(open_store(url))
        await older.begin(now)
        with monkeypatch.context() as newer:
            newer.setattr(schema, "FORMAT_VERSION", later := schema.FORMAT_VERSION + 1)
            (await stack.enter_async_context(background_tasks())).start_soon(start_the_newer)
            await eventually(lambda: started.is_set() or postgres.ask(waiting, url))
            assert not started.is_set()
            await older.commit(now)
            await eventually(started.is_set)
        with pytest.raises(StoreError, match=f"data format {later}"):
            await older.begin(now)
        with pytest.raises(StoreError, match="upgrade Duebell"):
            await older.reload()
