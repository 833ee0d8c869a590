"""An event's own `max_attempts`, and the tracebacks that its attempts keep."""

import pytest

import duebell
from duebell.rules.leasing import KEPT_TRACEBACK_BYTES
from duebell.wire import operations
from duebell.wire.answers import Results
from tests.support.engine import START_MS, configured

pytestmark = pytest.mark.both_stores

ONCE = {"queues": {"q": {"once": True}}}


async def fail(queue, held, **fields):
    item = {"id": held.id, "lease": held.lease, "retry_in_ms": 0, **fields}
    await queue._calls.call(operations.FAIL, {"items": [item]}, Results)


@pytest.mark.parametrize(
    "config", [{"defaults": {"max_attempts": 2}}, {"queues": {"q": {"once": True, "max_attempts": 2}}}]
)
@pytest.mark.parametrize("expires", [False, True])
async def test_max_attempts_overrides_the_queues_in_both_directions(bell, queue, expires):
    for id, most in (("fewer", 1), ("more", 3), ("usual", None)):
        await queue.schedule(id, due_ms=START_MS, max_attempts=most)
    while batch := await queue.claim(lease="1s"):
        await (bell.advance("1s") if expires else batch.fail("no", retry_in="0s"))
    dead = (await queue.list_events(state="dead")).events
    assert {e.id: (e.attempt, e.max_attempts) for e in dead} == {
        "fewer": (1, 1),
        "more": (3, 3),
        "usual": (2, None),
    }


async def test_another_max_attempts_is_a_change_and_zero_is_refused(queue):
    outcomes = [await queue.schedule("a", due_ms=0, if_changed=True, max_attempts=n) for n in (1, 1, 2, None)]
    assert outcomes == ["created", "exists", "replaced", "replaced"]
    with pytest.raises(duebell.InvalidRequest, match=r"max_attempts: expected `int` >= 1"):
        await queue.schedule("a", due_ms=0, max_attempts=0)


@configured(ONCE)
async def test_on_a_once_queue_it_is_part_of_the_schedule_and_outlasts_an_amend(queue):
    outcomes = [await queue.schedule("a", due_ms=START_MS, max_attempts=n) for n in (None, 2, 2)]
    assert outcomes == ["created", "replaced", "exists"]
    await queue.amend("a", idempotency_key=(await queue.get("a")).idempotency_key, payload=1)
    assert await queue.schedule("a", due_ms=START_MS, payload=1, max_attempts=2) == "exists"
    assert await queue.schedule("a", due_ms=START_MS, payload=1) == "conflict"


async def test_a_series_gives_its_max_attempts_to_its_occurrences(bell, queue):
    await queue.set_recurring("r", every="1h", max_attempts=5)
    assert (await queue.set_recurring("r", every="1h", max_attempts=1)).outcome == "replaced"
    assert (await queue.get_recurring("r")).max_attempts == 1
    for _ in range(2):
        await bell.advance("1h")
        [held] = await queue.claim()
        await held.fail("no")
        assert (await queue.get(held.id)).state == "dead"


async def test_the_last_three_attempts_keep_the_end_of_their_tracebacks(queue):
    await queue.schedule("a", due_ms=0)
    for number in range(5):
        await fail(queue, (await queue.claim())[0], error="no", traceback=f"{'é' * 9000}{number}")
    tail = "é" * (KEPT_TRACEBACK_BYTES // 2 - 1)
    kept = [attempt.traceback for attempt in (await queue.get("a")).attempts]
    assert kept == [None, None, f"{tail}2", f"{tail}3", f"{tail}4"]


@configured(ONCE)
async def test_a_failure_that_ends_in_doubt_keeps_its_traceback(queue):
    await queue.schedule("a", due_ms=START_MS)
    [held] = await queue.claim()
    await held.begin()
    await fail(queue, held, traceback="line 1")
    event = await queue.get("a")
    assert (event.state, event.attempts[0].traceback) == ("in_doubt", "line 1")
