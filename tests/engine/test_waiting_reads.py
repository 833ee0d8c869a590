"""A read that waits for its event to finish."""

from contextlib import asynccontextmanager

import anyio
import pytest

from tests.support.engine import PATIENCE_S, START_MS, configured, eventually, open_bell

pytestmark = pytest.mark.both_stores


@asynccontextmanager
async def waiting(bell, id="a"):
    """The list has the answer once the block has ended."""
    answers, waiters = [], bell.engine._actor.subscribers.waiters

    async def wait():
        answers.append(await bell.queue("q").get(id, wait="1h"))

    with anyio.fail_after(PATIENCE_S):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(wait)
            await eventually(lambda: waiters.by_queue)
            await bell.settle()
            yield answers
    assert not waiters.by_queue


@configured(retention="0s")
async def test_it_outlasts_a_missing_queue_and_a_retry_and_sees_a_result_that_is_purged_at_once(bell, queue):
    async with waiting(bell) as answers:
        await queue.schedule("a", due_ms=0, payload="p" * 5000)
        await (await queue.claim()).fail("no", retry_in="0s")
        await (await queue.claim())[0].ack("r" * 5000)
    assert [(e.state, e.attempt, e.payload, e.result) for e in answers] == [
        ("done", 2, "p" * 5000, "r" * 5000)
    ]
    await bell.advance("2s")
    assert await queue.get("a") is None


@pytest.mark.parametrize("state", ["dead", "cancelled"])
async def test_an_expiry_or_a_cancel_ends_it_and_a_finished_event_is_answered_at_once(bell, queue, state):
    await queue.schedule("a", due_ms=0, max_attempts=1)
    await queue.claim(lease="1s")
    async with waiting(bell) as answers:
        await (bell.advance("1s") if state == "dead" else queue.cancel("a"))
    with anyio.fail_after(PATIENCE_S):
        assert [answers[0].state, (await queue.get("a", wait="1h")).state] == [state, state]


async def test_at_the_end_of_the_wait_it_answers_with_what_is_there(queue):
    assert await queue.get("a", wait="1ms") is None
    await queue.schedule("a", delay="1h")
    assert (await queue.get("a", wait="1ms")).state == "scheduled"


@configured({"queues": {"q": {"once": True}}})
async def test_a_tombstone_is_not_waited_for(bell, queue):
    async with waiting(bell) as answers:
        await queue.cancel("a")
    with anyio.fail_after(PATIENCE_S):
        assert [*answers, await queue.get("a", wait="1h")] == [None, None]


async def test_a_draining_daemon_ends_it_and_starts_no_other(bell, queue):
    await queue.schedule("a", delay="1h")
    async with waiting(bell) as answers:
        bell.engine.drain()
    with anyio.fail_after(PATIENCE_S):
        assert [answers[0].state, (await queue.get("a", wait="1h")).state] == ["scheduled", "scheduled"]


@pytest.mark.parametrize("is_notified", [True, False])
async def test_another_daemons_ack_ends_it(postgres, tmp_path, clock, is_notified):
    """The clock stands still, so only a notification can end the wait until it is moved."""
    config = {"store": postgres.emptied_database()}
    async with open_bell(tmp_path, clock, config) as here, open_bell(tmp_path, clock, config) as there:
        if not is_notified:
            there.store.notifier.notify = lambda _: None
        async with waiting(here) as answers:
            await there.queue("q").schedule("a", due_ms=START_MS)
            [held] = await there.queue("q").claim()
            await here.settle()
            await held.ack(7)
            if not is_notified:
                await here.advance("1s")
        assert answers[0].result == 7
