"""Pushing to subscribers, and what the clocks can do to it."""

from collections import Counter

import anyio
import pytest

from duebell import State
from duebell.wire import requests
from tests.support.engine import TINY, configured, eventually, ids, next_batch, numbered

pytestmark = pytest.mark.both_stores

HOUR_MS = 3_600_000


async def test_a_lease_shorter_than_the_delay_gives_one_delivery(bell, queue):
    seen = []
    for _ in range(2):
        bell.spawn(lambda: queue.consume(lambda event: seen.append(event.attempt), lease="1s"))
    await queue.schedule("a", delay="5s")
    await bell.advance("4999ms")
    assert seen == []
    await bell.advance("1m")
    assert seen == [1]


async def test_subscribers_share_events_and_each_goes_to_one(bell, queue):
    seen = []
    for name in "xyz":

        async def handle(batch, name=name):
            seen.extend((name, id) for id in ids(batch))

        bell.spawn(lambda handle=handle: queue.consume_batches(handle, batch_size=10))
    await bell.settle()
    await queue.schedule_many(numbered(300))
    await bell.settle()
    assert sorted(id for _, id in seen) == [event["id"] for event in numbered(300)]
    assert set(Counter(name for name, _ in seen)) == set("xyz")


async def test_no_more_than_max_in_flight_is_pushed_until_some_is_answered(queue):
    await queue.schedule_many(numbered(10))
    async with queue.subscribe(batch_size=2, max_in_flight=3) as batches:
        first, second = await next_batch(batches), await next_batch(batches)
        assert (len(first), len(second), (await queue.status()).counts["leased"]) == (2, 1, 3)
        await first[0].ack()
        assert ids(await next_batch(batches)) == ["e000003"]


async def test_a_stream_that_never_reads_holds_little_and_slows_nobody(bell, queue, clock):
    async def are_acked():
        return (await queue.status()).counts["done"] == 490

    seen = []
    async with bell.engine.stream("q", requests.Stream(batch_size=5, max_in_flight=10_000)) as stuck:
        await queue.schedule_many(numbered(500))
        bell.spawn(queue.consume, lambda event: seen.append(event.id))
        await eventually(lambda: len(seen) == 490)
        await eventually(are_acked)
        clock.advance(30_000)
        await eventually(lambda: len(seen) == 500)
        assert len(stuck.outbox) == 2


async def test_a_reader_that_was_cancelled_takes_no_further_batch(bell, queue):
    """The server cancels the reader of a connection that has closed, where a send no longer waits."""

    async def are_given_back():
        return not (await queue.status()).counts["leased"]

    await queue.schedule_many(numbered(10))
    async with bell.engine.stream("q", requests.Stream(batch_size=5)) as subscriber:
        await eventually(lambda: len(subscriber.outbox) == 2)
        with anyio.CancelScope() as reading:
            reading.cancel()
            await bell.engine.next_batch(subscriber)
        assert len(subscriber.outbox) == 2
    await eventually(are_given_back)
    assert [event.attempt for event in await queue.claim(10)] == [1] * 10


@configured(max_attempts=3)
async def test_a_frozen_subscriber_does_not_use_up_attempts_while_another_works(bell, queue, clock):
    await queue.schedule_many(numbered(20))
    async with queue.subscribe(max_in_flight=20):
        assert (await queue.status()).counts["leased"] == 20
        bell.spawn(queue.consume, lambda event: None)
        await bell.advance("10m")
        assert (await queue.status()).counts["done"] == 20


@pytest.mark.parametrize("config", [{"queues": {"q": {"groups": {}}}}])
async def test_an_offer_that_uses_up_the_turn_and_is_declined_goes_to_the_next_subscriber(
    bell, queue, monkeypatch
):
    async with queue.subscribe(lease="1s"), queue.subscribe() as batches:
        await queue.schedule("a", due_ms=0)
        await queue.schedule("b", due_ms=0)
        await (await next_batch(batches)).ack()  # The frozen subscriber is now the first to be asked.
        monkeypatch.setattr("duebell.engine.core.turn.ALLOWANCE_ROWS", 30)
        await queue.pause()
        await bell.advance("1s")
        await queue.resume()
        assert ids(await next_batch(batches)) == ["a"]


@configured(max_attempts=4)
async def test_an_event_that_kills_its_subscriber_every_time_dies_and_its_mates_finish(queue, clock):
    await queue.schedule_many({"id": id, "due_ms": 0} for id in ("a", "poison", "x", "y", "z"))
    for _ in range(4):
        async with queue.subscribe(lease="1s") as batches:
            while "poison" not in ids(batch := await next_batch(batches)):
                await batch.ack()
            clock.advance(1000)  # Before the orderly close, which a killed process would never make.
    while batch := await queue.claim():
        await batch.ack()
    states = {event.id: event.state for event in (await queue.list_events()).events}
    assert states == dict.fromkeys("axyz", State.DONE) | {"poison": State.DEAD}


async def test_a_waiting_claim_gets_an_event_that_comes_later(bell, queue):
    async def schedule_once_it_waits():
        await eventually(lambda: bell.engine._actor.subscribers.of("q"))
        await queue.schedule("a", due_ms=0)

    bell.spawn(schedule_once_it_waits)
    assert ids(await queue.claim(wait="30s")) == ["a"]


async def test_a_claim_that_gave_up_takes_nothing_with_it(bell, queue):
    assert await queue.claim(wait="10ms") == []
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: queue.claim(wait="1h"))
        await eventually(lambda: bell.engine._actor.subscribers.of("q"))
        tasks.cancel_scope.cancel()
    await queue.schedule("a", due_ms=0)
    assert [event.attempt for event in await queue.claim()] == [1]


@pytest.mark.parametrize("steps", range(12))
async def test_a_claim_cancelled_at_any_point_loses_no_attempt(queue, steps):
    await queue.schedule("a", due_ms=0)
    claimed = []

    async def claim():
        claimed.extend(await queue.claim())

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(claim)
        for _ in range(steps):
            await anyio.lowlevel.checkpoint()
        tasks.cancel_scope.cancel()
    assert [event.attempt for event in claimed or await queue.claim(wait="30s")] == [1]


async def test_a_step_of_the_wall_clock_alone_wakes_the_actor_within_a_second(bell, queue, clock):
    await queue.schedule("a", delay="1h")
    async with queue.subscribe() as batches:
        assert bell.engine._actor._rotation.timers.wait_ms(bell.engine._actor.clock.read()) <= 1000
        clock.wall_ms += 2 * HOUR_MS
        assert ids(await next_batch(batches)) == ["a"]


@pytest.mark.parametrize("step_ms", [-120_000, 120_000])
async def test_a_lease_runs_on_elapsed_time_whatever_the_wall_clock_does(queue, clock, step_ms):
    await queue.schedule("a", due_ms=0)
    await queue.claim(lease="5s")
    clock.wall_ms += step_ms
    clock.advance(4999)
    assert await queue.claim() == []
    clock.advance(1)
    assert [event.attempt for event in await queue.claim()] == [2]


@pytest.mark.embedded
async def test_a_leap_to_2200_with_100000_pending_gives_bounded_batches_and_a_live_api(bell, queue, clock):
    for part in range(10):
        await queue.schedule_many({"id": f"e{part}-{n}", "delay_ms": HOUR_MS + n} for n in range(10_000))
    async with queue.subscribe(batch_size=500) as batches:
        clock.wall_ms = 7_258_118_400_000
        status = await queue.status()
        for _ in range(3):
            batch = await next_batch(batches)
            assert len(batch) == 500
            await batch.ack()
        assert status.counts["leased"] <= 1000
        assert await bell.queue("other").schedule("a", delay="1s") == "created"


@configured(TINY)
async def test_a_backlog_in_one_queue_does_not_hold_up_another(bell, queue):
    order = []

    async def note(batch):
        order.extend(event.queue for event in batch)

    await queue.schedule_many({"id": f"e{n}", "delay_ms": 1} for n in range(300))
    await bell.queue("urgent").schedule("a", delay="1ms")
    for name in ("q", "urgent"):
        bell.spawn(lambda name=name: bell.queue(name).consume_batches(note, batch_size=10))
    await bell.advance("1ms")
    assert len(order) == 301
    assert order.index("urgent") <= 20


async def test_readers_of_large_pages_starve_neither_schedules_nor_pushes(bell, queue):
    async def read():
        while True:
            await queue.list_events(limit=10_000)

    await queue.schedule_many(numbered(20, payload="x" * 250_000))
    async with bell.queue("other").subscribe() as batches:
        for _ in range(8):
            bell.spawn(read)
        with anyio.fail_after(30):
            for id in "abc":
                await bell.queue("other").schedule(id, due_ms=0)
                assert ids(await (await anext(batches)).ack()) == [id]


async def test_a_batch_whose_lease_ended_before_it_was_sent_is_not_sent(bell, queue, clock):
    await queue.schedule("a", due_ms=0)
    async with bell.engine.stream("q", requests.Stream()) as subscriber:
        clock.advance(30_000)
        await queue.status()
        assert [event.attempt for event in (await bell.engine.next_batch(subscriber)).events] == [2]


@configured(max_attempts=9)
async def test_an_event_whose_lease_ended_shares_its_batch_with_none_before_or_behind_it(queue, clock):
    await queue.schedule_many({"id": id, "due_ms": 5} for id in "cd")
    await queue.claim(lease="1s")
    await queue.schedule_many({"id": id, "due_ms": 5} for id in "abe")
    clock.advance(1000)
    assert [ids(await queue.claim()) for _ in range(4)] == [["a", "b"], ["c"], ["d"], ["e"]]


@pytest.mark.parametrize("config", [{"queues": {"q": {"groups": {}}}}])
async def test_on_a_queue_with_groups_too_an_event_whose_lease_ended_comes_alone(queue, clock):
    await queue.schedule("a", due_ms=0)
    await queue.claim(lease="1s")
    await queue.schedule("b", due_ms=0)
    clock.advance(1000)
    assert [ids(await queue.claim()) for _ in range(2)] == [["a"], ["b"]]


async def test_a_subscriber_that_let_a_lease_end_gets_one_event_at_a_time_while_another_answers(
    bell, queue, clock
):
    await queue.schedule("a", due_ms=0)
    async with bell.engine.stream("q", requests.Stream(lease_ms=1000, max_in_flight=9)) as frozen:
        await eventually(lambda: frozen.outbox)
        frozen.outbox.clear()
        async with queue.subscribe(max_in_flight=1) as batches:
            clock.advance(1000)
            await queue.status()
            assert ids(await next_batch(batches)) == ["a"]
            await queue.schedule_many(numbered(5))
            await queue.status()
            assert [len(batch.events) for batch in frozen.outbox] == [1]
