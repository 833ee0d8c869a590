"""A database that has been replaced, or has lost commits."""

import json
import socket
from contextlib import AsyncExitStack, suppress

import msgspec
import psycopg
import pytest

import duebell
from duebell.config import load_config
from duebell.engine import open_engine
from duebell.engine.features.once import restoring
from duebell.wire import requests
from duebell.wire.operations import BEGIN
from duebell_storage.cluster.history import Identity, compare
from duebell_storage.cluster.schema import LOCKS, SETTING_UP
from duebell_storage.protocol import History
from duebell_storage.records import Event
from tests.cluster.test_sharing import hang_up_on_all, works
from tests.server.test_systemd import heard
from tests.support.cluster import daemon_on
from tests.support.daemon import Daemon
from tests.support.engine import START_MS, eventually, ids, next_batch, numbered, open_bell
from tests.support.postgres import Postgres
from tests.support.waiting import PATIENCE_S, killed_at_the_end, wait_until

QUEUES = {"queues": {"q": {"once": True}, "r": {"once": True}, "plain": {}}}
REPLACE = "UPDATE duebell.store SET history = '1/2/00000001'"
LOSE = "UPDATE duebell.store SET history = 'lost'"


@pytest.fixture
def url(postgres):
    return postgres.emptied_database()


@pytest.fixture
def start(tmp_path, clock, url):
    return lambda config=QUEUES: open_bell(tmp_path, clock, config | {"store": url})


@pytest.fixture
async def held(postgres, start, url):
    """Two daemons on a replaced database. In `q`, "a" is leased and "b" is due. `r` had been paused."""
    async with AsyncExitStack() as stack:
        async with start() as bell:
            await bell.queue("q").schedule_many({"id": id, "due_ms": START_MS} for id in "ab")
            await bell.queue("q").set_recurring("series", every="1d")
            [leased] = await bell.queue("q").claim(1)
            await bell.queue("r").pause()
        postgres.ask(REPLACE, url)
        yield [await stack.enter_async_context(start()) for _ in range(2)], leased


@pytest.mark.parametrize(
    ("before", "now", "if_synchronous", "otherwise"),
    [
        ("s/t/1/early", "s/t/1/late", "INTACT", "INTACT"),
        ("s/t/1", "s/t/1/late", "INTACT", "INTACT"),
        ("s/t/1/early", "s/t/2/late", "INTACT", "LOST"),
        ("s/t/1/early", "other/t/1/late", "UNKNOWN", "UNKNOWN"),
        ("s/t/1/early", "s/other/1/early", "UNKNOWN", "UNKNOWN"),
        ("s/t/1/early", "/t//early", "INTACT", "INTACT"),
        ("s/t//early", "s/t//late", "INTACT", "UNKNOWN"),
        ("s/t//early", "s/t/1/late", "INTACT", "UNKNOWN"),
        ("/t/1/early", "/t/1/late", "UNKNOWN", "UNKNOWN"),
        ("s/t/1", "s/t/1/late/d", "INTACT", "INTACT"),
        ("s/t/1/early/d", "s/t/1/late/d", "INTACT", "INTACT"),
        ("s/t/1/early/d", "s/t/1/early/other", "UNKNOWN", "UNKNOWN"),
    ],
)
def test_what_a_change_of_identity_means(before, now, if_synchronous, otherwise):
    found = [compare(Identity.parse(before), Identity.parse(now), was_synchronous=s) for s in (True, False)]
    assert found == [History[if_synchronous], History[otherwise]]


async def test_a_held_queue_takes_new_events_and_nothing_that_a_recovery_could_not_put_right(held):
    [bell, _], leased = held
    queue, key = bell.queue("q"), (await bell.queue("q").get("b")).idempotency_key
    refused = [
        lambda: bell.engine.call(BEGIN, "q", requests.Begin([requests.Held("a", leased.lease)]), ""),
        lambda: queue.cancel("b"),
        lambda: queue.schedule("b", due_ms=START_MS, payload="another"),
        lambda: queue.amend("b", idempotency_key=key, payload="another"),
        lambda: queue.delete_recurring("series"),
    ]
    for call in refused:
        with pytest.raises(duebell.Unavailable, match=r"q is held.*duebell confirm intact"):
            await call()
    with pytest.raises(duebell.InvalidRequest, match="duebell confirm intact"):
        await queue.resume()
    assert [await queue.schedule(id, due_ms=START_MS) for id in "bc"] == ["exists", "created"]
    status = await queue.status()
    assert (ids(await queue.claim()), status.paused, status.blocked_by) == ([], True, "database")
    await bell.queue("plain").schedule("a", due_ms=0)
    assert ids(await bell.queue("plain").claim()) == ["a"]


async def test_intact_ends_the_hold_on_every_daemon_and_changes_nothing_else(held):
    [first, second], _ = held
    before = await first.queue("q").get("b")
    async with second.queue("q").subscribe() as batches:
        assert await first.confirm_database(lost=False) == ["q", "r"]
        [event] = await next_batch(batches)
        assert (event.idempotency_key, await event.begin()) == (before.idempotency_key, "ok")
    status, trail = await second.queue("r").status(), (await second.queue("q").audit()).entries
    assert (status.paused, status.paused_for) == (True, None)
    assert sorted((entry.action, entry.finding) for entry in trail) == [("confirm", "intact"), ("hold", None)]
    with pytest.raises(duebell.InvalidRequest, match="nothing to confirm"):
        await second.confirm_database(lost=True)


async def test_lost_is_a_restore_on_every_daemon(held):
    bells, _ = held
    await bells[0].queue("q").schedule("c", due_ms=START_MS)
    await bells[0].confirm_database(lost=True)
    for bell in bells:
        assert (await eventually(lambda bell=bell: works(bell.queue("q")))).paused_for == "restore"
    queue = bells[1].queue("q")
    assert [(await queue.get(id)).restored for id in "abc"] == [True] * 3
    assert ("confirm", "lost") in [(entry.action, entry.finding) for entry in (await queue.audit()).entries]
    assert not (await queue.resume()).paused


async def test_the_hold_outlasts_a_restart_and_covers_a_once_queue_that_the_database_lacks(held, start):
    async with start({"queues": QUEUES["queues"] | {"new": {"once": True}}}) as bell:
        assert [status.name for status in await bell.queues() if status.paused_for] == ["new", "q", "r"]


async def test_without_once_queues_there_is_no_hold(postgres, start, url):
    async with start({}):
        postgres.ask(REPLACE, url)
    async with start({}):
        pass
    async with start() as bell:
        assert not (await bell.queue("q").status()).paused


def restores(postgres, url):
    """How often each event of a once queue has been put in doubt."""
    records = postgres.ask("SELECT record FROM duebell.events WHERE queue IN ('q', 'r')", url)
    return [msgspec.json.decode(record, type=Event).gate.restores for (record,) in records]


@pytest.mark.long
async def test_a_recovery_that_is_stopped_after_every_step_does_each_event_once(
    postgres, start, url, tmp_path, clock, monkeypatch
):
    async def stop(doing):
        said.append(doing)
        raise InterruptedError

    said = []
    async with start() as bell:
        for name in "qr":
            await bell.queue(name).schedule_many(numbered(5, due_ms=START_MS))
        await (await bell.queue("q").claim(1)).begin()
    postgres.ask(LOSE, url)
    monkeypatch.setattr(restoring, "_STEP_EVENTS", 3)
    for _ in range(20):
        with suppress(InterruptedError):
            async with open_engine(
                tmp_path, load_config(QUEUES | {"store": url}), clock=clock, on_progress=stop
            ):
                break
    assert (len(said), said[-1]) == (14, "recovering from lost commits: 10 of 10 events put in doubt")
    assert restores(postgres, url) == [1] * 10


@pytest.mark.long
async def test_a_recovery_at_the_start_goes_on_after_the_database_has_crashed(tmp_path, clock, monkeypatch):
    async def crash_and_start(doing):
        said.append(doing)
        if " 3 of 5 " in doing:
            server.crash()
        elif doing.startswith("cannot reach"):
            server.start()

    said = []
    monkeypatch.setattr(restoring, "_STEP_EVENTS", 3)
    with Postgres("fsync=off") as server:
        config = QUEUES | {"store": server.url()}
        async with open_bell(tmp_path, clock, config) as bell:
            await bell.queue("q").schedule_many(numbered(5, due_ms=START_MS))
        server.ask(LOSE)
        async with open_engine(tmp_path, load_config(config), clock=clock, on_progress=crash_and_start):
            assert restores(server, server.url()) == [1] * 5
    assert any(doing.startswith("cannot reach") for doing in said)


async def test_a_loss_that_two_daemons_notice_is_recovered_once_and_the_watchdog_is_fed(postgres, start, url):
    async with start() as first, start() as second:
        troubles = []
        for bell, id in ((first, "a"), (second, "b")):
            await bell.queue("q").schedule(id, due_ms=START_MS)
            bell.engine.on_heartbeat(lambda bell=bell: troubles.append(bell.engine.trouble))
        postgres.ask("UPDATE duebell.daemons SET commits = commits - 1", url)
        hang_up_on_all(postgres, url)
        for bell in (first, second):
            await eventually(lambda bell=bell: works(bell.queue("q")))
    assert restores(postgres, url) == [1, 1]
    assert "recovering from lost commits: 2 of 2 events put in doubt" in troubles


@pytest.mark.long
def test_a_daemon_that_waits_for_another_tells_systemd_and_can_be_stopped(postgres, url, short_folder):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, psycopg.connect(url) as other:
        systemd.bind(str(short_folder / "notify"))
        systemd.settimeout(PATIENCE_S)
        other.execute(f"SELECT pg_advisory_lock({LOCKS}, {SETTING_UP})")
        daemon = Daemon(short_folder, environment={"NOTIFY_SOCKET": systemd.getsockname()})
        arguments = ("serve", "--store", url, "--data", "data", "--listen", "127.0.0.1:0")
        with killed_at_the_end(daemon.spawn_cli(*arguments)) as process:
            wait_until(lambda: "waiting for another daemon" in heard(systemd, "EXTEND_TIMEOUT_USEC=")[1])
            process.terminate()
            assert process.wait(PATIENCE_S) == 0


@pytest.mark.long
def test_after_a_real_pg_upgrade_the_operator_is_told_what_to_do_and_nothing_is_in_doubt(tmp_path):
    with Postgres("fsync=off") as server, daemon_on(tmp_path, server.url(), "queues.q.once = true") as daemon:
        daemon.request("PUT", "/v1/queues/q/events/a", {"due_ms": 10**12})
        daemon.stop()
        [serving] = [json.loads(line) for line in daemon.log.splitlines() if '"serving"' in line]
        assert (serving["store"], "data" in serving) == ("PostgreSQL", False)
        server.upgrade()
        daemon.start()
        assert ["duebell confirm intact" in text for text in (daemon.log, daemon.cli("status").stdout)] == [
            1,
            1,
        ]
        assert daemon.request("POST", "/v1/database/confirm", {}).status == 422
        assert daemon.request("POST", "/v1/queues/q/claim").json["events"] == []
        assert json.loads(daemon.cli("confirm", "intact", "--json").stdout) == {"queues": ["q"]}
        assert [event["id"] for event in daemon.request("POST", "/v1/queues/q/claim").json["events"]] == ["a"]
