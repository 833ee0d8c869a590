"""An ordered group has one event out at a time, by due time and then by arrival."""

import pytest

from tests.support.engine import START_MS, ids, open_bell
from tests.support.groups import QUEUES, drain, in_memory_and_on_disk, in_order

pytestmark = [pytest.mark.anyio, pytest.mark.both_stores]

STEPS = ["paid", "created", "shipped", "billed"]


@pytest.fixture
def queue(bell):
    return bell.queue("ordered")


@in_memory_and_on_disk
async def test_events_of_one_time_go_by_arrival_and_not_by_id(queue):
    await queue.schedule_many(in_order("g", *STEPS[:2], due_ms=5, payload="x" * 2000))
    for step in STEPS[2:]:
        await queue.schedule(step, due_ms=5, group="g")
    await queue.schedule("zero", due_ms=4, group="g")
    await queue.schedule_many(in_order("g2", "other"))
    first = await queue.claim()
    assert ids(first) == ["zero", "other"]
    assert await queue.claim() == []
    await first.ack()
    assert ids(await drain(queue)) == STEPS


@in_memory_and_on_disk
@pytest.mark.parametrize("setback", ["fail", "snooze", "expire", "reschedule"])
async def test_an_event_that_has_gone_out_keeps_its_place(bell, queue, setback):
    await queue.schedule_many(in_order("g", *STEPS, due_ms=5))
    [first] = await queue.claim(lease="10s")
    if setback in ("fail", "snooze"):
        await (first.fail() if setback == "fail" else first.release(delay="10s"))
    elif setback == "reschedule":
        await first.release()
        await queue.reschedule(first.id, delay="10s")
    await queue.schedule("earlier", due_ms=0, group="g")
    await bell.advance("9s")
    assert await queue.claim() == []
    shown = await queue.get_group("g")
    assert (shown.blocked_by, shown.current) == ("order", "paid")
    await bell.advance("1s")
    assert ids(await drain(queue)) == ["paid", "earlier", *STEPS[1:]]


async def test_the_next_goes_once_an_event_is_dead_or_cancelled(queue):
    await queue.schedule_many(in_order("g", *STEPS))
    await (await queue.claim()).fail(permanent=True)
    await (await queue.claim()).fail()
    await queue.retry(["paid"])
    await queue.cancel("created")
    assert ids(await drain(queue)) == ["shipped", "billed", "paid"]


@pytest.mark.parametrize("is_held", [False, True])
async def test_a_new_schedule_of_an_id_arrives_anew(queue, is_held):
    await queue.schedule_many(in_order("g", *STEPS))
    batch = await queue.claim()
    if not is_held:
        await batch.fail()
    await queue.schedule("paid", due_ms=0, group="g")
    await batch.ack()
    assert ids(await drain(queue)) == [*STEPS[1:], "paid"]


async def test_the_order_survives_a_crash(tmp_path, clock, store):
    async with open_bell(tmp_path, clock, QUEUES | store) as bell:
        await bell.queue("ordered").schedule_many(in_order("g", *STEPS[:2]))
        await bell.queue("ordered").claim(lease="5s")
        bell.leave_as_a_crash_would()
    async with open_bell(tmp_path, clock, QUEUES | store) as bell:
        queue = bell.queue("ordered")
        await queue.schedule_many(in_order("g", *STEPS[2:]))
        assert await queue.claim() == []
        await bell.advance("5s")
        assert ids(await drain(queue)) == STEPS


async def test_a_payment_in_doubt_keeps_its_place_until_it_is_resolved(bell):
    queue = bell.queue("pay")
    await queue.schedule_many(in_order("g", "z", "a", due_ms=START_MS))
    [first] = await queue.claim()
    await first.begin()
    await first.fail("timeout")
    assert await queue.claim() == []
    assert (await queue.get_group("g")).in_doubt == 1
    await queue.resolve("z", (await queue.get("z")).dispatch, "declined")
    assert await queue.claim() == []
    await bell.advance("10s")
    [again] = await queue.claim()
    await again.begin()
    await again.ack()
    assert (again.id, ids(await queue.claim())) == ("z", ["a"])


async def test_another_group_is_another_schedule_of_a_payment(bell):
    queue = bell.queue("pay")
    outcomes = [await queue.schedule("a", due_ms=START_MS, group=group) for group in "ggh"]
    assert outcomes == ["created", "exists", "replaced"]
