"""Deleting a queue that other daemons use."""

import anyio
import pytest

import duebell
from duebell_storage.protocol import Conflict
from tests.engine.test_deleting import assert_is_new, fill, until_removed
from tests.support.engine import eventually, next_batch, numbered, open_bell


@pytest.fixture
def url(postgres):
    return postgres.emptied_database()


@pytest.fixture
async def pair(tmp_path, clock, url):
    async with (
        open_bell(tmp_path, clock, {"store": url}) as a,
        open_bell(tmp_path, clock, {"store": url}) as b,
    ):
        yield a, b


async def test_the_other_daemon_ends_its_streams_and_forgets_the_queue(pair):
    a, b = pair
    await fill(b.queue("q"))
    async with b._backend.stream("q", {}) as (_, batches):
        await a.delete_queue("q", force=True)
        with pytest.raises(StopAsyncIteration):
            await next_batch(batches)
    assert await b.queues() == []
    await assert_is_new(b.queue("q"))
    assert (await a.queue("q").status()).counts["leased"] == 1


async def test_a_schedule_that_is_under_way_elsewhere_is_counted(pair, postgres, url, monkeypatch):
    a, b = pair
    await b.queue("q").claim()
    real, staged, go_on = b.store.commit, anyio.Event(), anyio.Event()

    async def slow_commit(reading):
        if b.store._writes.any:
            staged.set()
            await go_on.wait()
        return await real(reading)

    async def release_once_the_deletion_waits():
        await eventually(lambda: postgres.ask("SELECT count(*) FROM pg_locks WHERE NOT granted", url))
        go_on.set()

    monkeypatch.setattr(b.store, "commit", slow_commit)
    b.spawn(lambda: b.queue("q").schedule("late", due_ms=0))
    await staged.wait()
    b.spawn(release_once_the_deletion_waits)
    with pytest.raises(duebell.QueueInUse, match="pending"):
        await a.delete_queue("q")


async def test_a_turn_that_began_before_a_queue_changed_cannot_lock_it(pair):
    a, b = pair
    await a.queue("q").claim()

    async def stale(turn):
        await a.queue("q").pause()
        with pytest.raises(Conflict):
            await turn.store.shared.lock_queue("q")

    await b.engine.in_a_turn(stale)


async def test_both_daemons_delete_and_the_new_queue_keeps_its_events(pair):
    a, b = pair
    await a.queue("q").schedule_many(numbered(5000))
    await a.delete_queue("q", force=True)
    await b.queue("q").schedule_many(numbered(3))
    for bell in pair:
        await bell.settle()
        assert len((await bell.queue("q").list_events()).events) == 3
    await b.delete_queue("q", force=True)
    await until_removed(b)


async def test_a_daemon_whose_config_names_the_queue_makes_it_again(tmp_path, clock, url, pair):
    named = {"store": url, "queues": {"q": {}}, "auto_create_queues": False}
    async with open_bell(tmp_path, clock, named) as other:
        await fill(other.queue("q"))
        await pair[0].delete_queue("q", force=True)
        await assert_is_new(other.queue("q"))
