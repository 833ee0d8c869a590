import anyio

import duebell
import duebell.testing
from tests.support.engine import ids, on_both_backends

DAY_MS = 86_400_000


@on_both_backends
async def test_advance_runs_each_handler_at_its_own_time_and_waits_for_it():
    seen = []

    async def remind(event):
        await anyio.sleep(0.01)
        seen.append((event.id, bell.now_ms() // DAY_MS))
        if event.id == "first":
            await queue.schedule("follow-up", delay="2d")

    async with duebell.testing.open(now_ms=0) as bell, anyio.create_task_group() as tasks:
        queue = bell.queue("reminders")
        await queue.schedule("first", delay="3d")
        await queue.schedule("too-late", delay="15d")
        tasks.start_soon(queue.consume, remind)
        await bell.advance("14d")
        assert seen == [("first", 3), ("follow-up", 5)]
        assert bell.now_ms() == 14 * DAY_MS
        tasks.cancel_scope.cancel()


@on_both_backends
async def test_advance_plays_out_every_retry():
    times = []

    def fail(_):
        times.append(bell.now_ms())
        raise RuntimeError

    config = {"defaults": {"max_attempts": 4, "backoff": {"jitter": 0}}}
    async with duebell.testing.open(config=config, now_ms=0) as bell, anyio.create_task_group() as tasks:
        tasks.start_soon(bell.queue("q").consume, fail)
        await bell.queue("q").schedule("a", delay="0s")
        await bell.advance("1h")
        assert times == [0, 1000, 3000, 7000]
        assert (await bell.queue("q").get("a")).state is duebell.State.DEAD
        tasks.cancel_scope.cancel()


async def test_a_batch_that_fell_due_during_advance_can_still_be_acked():
    async with duebell.testing.open() as bell, bell.queue("q").subscribe() as batches:
        await bell.queue("q").schedule("a", delay="1d")
        await bell.advance("14d")
        batch = await anext(batches)
        assert (ids(batch), await batch[0].ack()) == (["a"], "ok")
