"""Consumers that are slow, frozen, stuck or stopping."""

import asyncio
import time

import anyio
import pytest

import duebell
from duebell import State
from tests.support.engine import background_tasks, eventually, ids, next_batch, numbered, on_both_backends


@pytest.mark.long
async def test_batches_that_wait_for_a_handler_do_not_use_up_their_timeout(shared_daemon, queue_name):
    seen = []

    async def handle(batch):
        seen.extend((event.id, event.attempt) for event in batch)
        await anyio.sleep(0.25)

    async def all_done():
        return (await queue.status()).counts["done"] == 16

    async with shared_daemon.connect() as bell, background_tasks() as tasks:
        queue = bell.queue(queue_name)
        await queue.resume()
        tasks.start_soon(lambda: queue.consume_batches(handle, lease="1500ms", timeout=1.5))
        for event in numbered(16):
            await queue.schedule(**event)
        await eventually(all_done)
    assert seen == [(event["id"], 1) for event in numbered(16)]


async def test_a_batch_that_lapsed_while_the_process_was_frozen_is_not_handed_over(shared_daemon, queue_name):
    path = f"/v1/queues/{queue_name}/events"
    async with shared_daemon.connect() as bell, bell.queue(queue_name).subscribe(lease="200ms") as batches:
        # These calls block the event loop, as a freeze would.
        shared_daemon.request("PUT", f"{path}/stale", {"due_ms": 0})
        while shared_daemon.request("GET", f"{path}/stale").json["attempt"] < 4:
            time.sleep(0.05)
        while shared_daemon.request("DELETE", f"{path}/stale").json["outcome"] != "cancelled":
            time.sleep(0.05)
        shared_daemon.request("PUT", f"{path}/fresh", {"due_ms": 0})
        assert ids(await next_batch(batches)) == ["fresh"]


async def test_a_stuck_loop_gives_back_what_waits_and_gets_more_when_it_asks_again(queue):
    async def unsubscribed():
        status = await queue.status()
        return (status.subscribers, status.counts["leased"]) == (0, 1)

    await queue.schedule_many(numbered(5))
    async with queue.subscribe(batch_size=1, max_in_flight=5, timeout=0.05) as batches:
        await next_batch(batches)
        await eventually(unsubscribed)
        assert [(event.id, event.attempt) for event in await next_batch(batches)] == [("e000001", 1)]


@on_both_backends
async def test_finished_work_is_acked_though_the_whole_program_is_cancelled(shared_daemon, queue_name):
    finish, started = anyio.Event(), []

    async def handle(event):
        started.append(event.id)
        if len(started) == 50:
            program.cancel()
            finish.set()
        with anyio.CancelScope(shield=True):
            await finish.wait()

    with anyio.CancelScope() as program:
        async with shared_daemon.connect() as bell:
            await bell.queue(queue_name).schedule_many(numbered(50))
            await bell.queue(queue_name).consume(handle, concurrency=50)
    assert shared_daemon.request("GET", f"/v1/queues/{queue_name}").json["counts"]["done"] == 50


async def test_a_handler_that_awaits_a_cancelled_task_fails_and_the_consumer_goes_on(bell, queue):
    async def handle(event):
        if event.id == "bad":
            (future := asyncio.Future()).cancel()
            await future

    bell.spawn(queue.consume, handle)
    await queue.schedule("bad", delay="0s")
    await queue.schedule("good", delay="1s")
    await bell.advance("1d")
    assert [(await queue.get(id)).state for id in ("bad", "good")] == [State.DEAD, State.DONE]


@on_both_backends
@pytest.mark.parametrize("steps", [1, 3, 10])
async def test_closing_the_client_answers_every_call_that_was_under_way(shared_daemon, queue_name, steps):
    answers = []

    async def schedule(event):
        try:
            answers.append(await bell.queue(queue_name).schedule(**event))
        except duebell.Unavailable:
            answers.append("closed")

    with anyio.fail_after(30):
        async with anyio.create_task_group() as tasks, shared_daemon.connect() as bell:
            for event in numbered(3):
                tasks.start_soon(schedule, event)
            for _ in range(steps):
                await anyio.lowlevel.checkpoint()
    assert len(answers) == 3
