"""A stream's size can change while it is open."""

import pytest

from duebell.wire import operations
from duebell.wire.answers import Empty
from tests.support.engine import ids

pytestmark = pytest.mark.both_stores


async def resize(queue, batches, **size):
    await queue._calls.call(operations.RESIZE, {"subscription": batches._id, **size}, Empty)


async def test_a_stream_can_be_stopped_and_widened(queue):
    async with queue.subscribe(max_in_flight=1) as batches:
        await resize(queue, batches, max_in_flight=0)
        await queue.schedule_many([{"id": id, "due_ms": 0} for id in "abc"])
        assert (await queue.status()).counts["leased"] == 0
        await resize(queue, batches, max_in_flight=2)
        assert ids(await anext(batches)) == ["a", "b"]


async def test_an_event_on_its_last_attempt_is_pushed_only_when_it_can_run_at_once(queue):
    async with queue.subscribe(max_in_flight=1) as batches:
        await resize(queue, batches, max_in_flight=1, ahead=10)
        limits = {"a": 1, "b": 2, "c": 1, "d": 2}
        await queue.schedule_many([{"id": id, "due_ms": 0, "max_attempts": n} for id, n in limits.items()])
        first = await anext(batches)
        assert ids(first) == ["a", "b"]
        await first[0].ack()
        assert (await queue.get("c")).state == "scheduled"
        await first[1].ack()
        assert ids(await anext(batches)) == ["c", "d"]
