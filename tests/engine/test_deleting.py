"""Deleting a queue takes all that belongs to it, and nothing else."""

import sqlite3
from contextlib import closing

import anyio
import pytest

import duebell
from duebell.backups.restore import restore
from duebell.engine.features import deleting
from duebell_storage.embedded.checks import check_table
from duebell_storage.protocol import Conflict
from tests.support.engine import START_MS, TINY, eventually, ids, next_batch, numbered, open_bell

pytestmark = pytest.mark.both_stores

LARGE = "x" * 5000
FAR_MS = START_MS + 400 * 86_400_000


async def fill(queue):
    """Events in each state, with tags and documents, and a record in several tables."""
    await queue.schedule_many(numbered(8, tags=["a"], payload=LARGE))
    done, dead, _ = await queue.claim(3, lease="1000d")
    await done.ack(result=LARGE)
    await dead.fail("oops", permanent=True)
    await queue.cancel("e000007")
    await queue.schedule("last", due_ms=10**18)
    await queue.set_deadline("exam", due_ms=FAR_MS, before="1d", payload=LARGE)
    await queue.set_recurring("daily", every="1d")
    await queue.pause()


async def until_removed(bell, name="q"):
    await eventually(lambda: not [each for each in bell.store.queues if each.partition(".")[0] == name])
    await bell.settle()


async def assert_is_new(queue):
    await queue.schedule("e000001", due_ms=0, tags=["a"])
    status = await queue.status()
    assert (sum(status.counts.values()), status.paused, status.delivered) == (1, False, 0)
    assert ids((await queue.list_events(tag="a")).events) == ["e000001"]
    assert (await queue.list_deadlines()).deadlines == (await queue.list_recurring()).recurring == []
    assert (await queue.audit()).entries == []
    assert [(event.id, event.attempt) for event in await queue.claim()] == [("e000001", 1)]


async def test_no_row_is_left(tmp_path, clock, store, request):
    async with open_bell(tmp_path / "data", clock, store | TINY) as bell:
        await fill(bell.queue("q"))
        counts = await bell.delete_queue("q", force=True)
        assert counts == {"scheduled": 7, "leased": 1, "done": 1, "dead": 1, "cancelled": 1}
        await until_removed(bell)
        assert not bell.engine.meters.lateness
    if store:
        postgres = request.getfixturevalue("postgres")
        for rows in ("events", "tags", "documents", "counts", "queues WHERE settings != 'null'"):
            assert postgres.ask(f"SELECT count(*) FROM duebell.{rows}", store["store"]) == [(0,)], rows
    else:
        with closing(sqlite3.connect(tmp_path / "data/events.db")) as table:
            for name in ("events", "ids", "tags", "documents", "minutes", "queues", "unerased"):
                assert table.execute(f"SELECT * FROM {name}").fetchall() == [], name


async def test_it_is_gone_at_once_and_made_again_empty(bell, queue):
    await fill(queue)
    await fill(neighbour := bell.queue("q2"))
    before = await neighbour.list_events(), await neighbour.list_deadlines(), await neighbour.audit()
    await bell.delete_queue("q", force=True)
    assert [status.name for status in await bell.queues()] == ["q2"]
    for call in (queue.status, queue.list_events, lambda: bell.delete_queue("q")):
        with pytest.raises(duebell.NotFound, match="no queue named q"):
            await call()
    await assert_is_new(queue)
    assert (
        await neighbour.list_events(),
        await neighbour.list_deadlines(),
        await neighbour.audit(),
    ) == before


@pytest.mark.parametrize(
    "config", [{"queues": {"named": {}, "pay": {"once": True}}, "auto_create_queues": True}]
)
async def test_refusals(bell, queue):
    for name, cause in (("named", "the config names"), ("pay", "once queue")):
        with pytest.raises(duebell.QueueInUse, match=cause):
            await bell.delete_queue(name, force=True)
    await queue.schedule("a", due_ms=0)
    with pytest.raises(duebell.QueueInUse, match=r"pending events \(1\)"):
        await bell.delete_queue("q")
    [held] = await queue.claim()
    with pytest.raises(duebell.QueueInUse, match=r"pending events \(1\)"):
        await bell.delete_queue("q")
    await held.fail(permanent=True)
    assert (await bell.delete_queue("q"))["dead"] == 1


async def test_streams_and_waits_end_and_an_old_lease_changes_nothing(bell, queue):
    ended = {}

    async def wait(name, call):
        ended[name] = await call

    await queue.schedule("held", due_ms=0)
    [held] = await queue.claim()
    async with bell._backend.stream("q", {}) as (_, batches):
        bell.spawn(wait, "claim", queue.claim(wait="1h"))
        bell.spawn(wait, "get", queue.get("held", wait="1h"))
        await eventually(lambda: len(bell.engine._actor.subscribers.of("q")) == 2)
        await bell.delete_queue("q", force=True)
        with pytest.raises(StopAsyncIteration):
            await next_batch(batches)
    await eventually(lambda: len(ended) == 2)
    assert ended == {"claim": [], "get": None}
    await queue.schedule("held", due_ms=0)
    assert await held.ack() == "lease_lost"


@pytest.mark.parametrize("steps", [0, 1, 2, 99])
async def test_it_goes_on_after_a_crash(tmp_path, clock, store, monkeypatch, steps):
    real, calls = deleting._delete_events, []

    async def stalling(turn, queue):
        calls.append(queue)
        return await real(turn, queue) if len(calls) <= steps else True

    async with open_bell(tmp_path / "data", clock, store) as bell:
        await fill(bell.queue("q"))
        await bell.queue("other").schedule("kept", due_ms=0)
    with monkeypatch.context() as patch:
        patch.setattr(deleting, "_delete_events", stalling)
        async with open_bell(tmp_path / "data", clock, store) as bell:
            await bell.delete_queue("q", force=True)
            await eventually(lambda: len(calls) > steps or "q" not in bell.store.queues)
            bell.leave_as_a_crash_would()
    clock.advance(2000 * 86_400_000)  # Its leases have ended, and its events are old enough to be purged.
    async with open_bell(tmp_path / "data", clock, store) as bell:
        assert [status.name for status in await bell.queues()] == ["other"]
        await bell.queue("third").schedule("new", due_ms=0)
        await assert_is_new(bell.queue("q"))
        assert ids(await bell.queue("other").get_ready()) == ["kept"]
        assert ids(await bell.queue("third").get_ready()) == ["new"]


@pytest.mark.embedded
async def test_a_later_queue_shares_no_rows_with_another(tmp_path, clock, store):
    async with open_bell(tmp_path / "data", clock) as bell:
        for name in "abc":
            await bell.queue(name).schedule(name, due_ms=0)
        await bell.delete_queue("a", force=True)
        await until_removed(bell, "a")
    async with open_bell(tmp_path / "data", clock) as bell:
        await bell.queue("d").schedule("d", due_ms=0)
    async with open_bell(tmp_path / "data", clock) as bell:
        assert [ids((await bell.queue(name).list_events()).events) for name in "bcd"] == [["b"], ["c"], ["d"]]
    check_table(tmp_path / "data/events.db")


async def test_a_removal_that_is_undone_is_done_again(bell, queue, monkeypatch):
    real, undone = bell.store.commit, []

    async def commit(reading):
        if "q" not in bell.store.queues and not undone:
            undone.append(True)
            raise Conflict("planted")
        return await real(reading)

    await fill(queue)
    monkeypatch.setattr(bell.store, "commit", commit)
    await bell.delete_queue("q", force=True)
    await eventually(lambda: undone)
    await until_removed(bell)
    await assert_is_new(queue)


async def test_a_copy_from_the_middle_of_a_deletion_lacks_the_queue(
    tmp_path, bell, queue, clock, monkeypatch
):
    async def stalling(turn, queue):
        return True

    await fill(queue)
    with monkeypatch.context() as patch:
        patch.setattr(deleting, "_delete_events", stalling)
        await bell.delete_queue("q", force=True)
        await bell.export(tmp_path / "export")
        assert '"q' not in (copy := tmp_path / "export").read_text()
        if not bell.store.shared:
            await bell.backup(copy := tmp_path / "backup")
    assert await anyio.to_thread.run_sync(restore, copy, tmp_path / "restored") == (0, {})
    async with open_bell(tmp_path / "restored", clock) as restored:
        assert await restored.queues() == []
        await assert_is_new(restored.queue("q"))
