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


async def test_an_id_that_is_repeated_in_one_call_arrives_anew(queue):
    await queue.schedule_many(in_order("g", *"aba"))
    assert ids(await drain(queue)) == ["b", "a"]


@pytest.mark.parametrize("selection", [{"group": "g"}, {"all": True}])
async def test_a_retry_keeps_the_order_of_the_dead(bell, queue, monkeypatch, selection):
    monkeypatch.setattr("duebell.engine.core.turn.ROWS_PER_READ", 2)
    await queue.schedule_many(in_order("g", *STEPS))
    await (await queue.claim()).fail()  # Its backoff gives the first event the latest due time.
    await bell.advance("10s")
    for _ in STEPS:
        await (await queue.claim()).fail(permanent=True)
    await bell.advance("1s")
    await queue.schedule("archived", due_ms=0, group="g")
    await (await queue.claim()).fail(permanent=True)
    await queue.retry(**selection)
    assert ids(await drain(queue)) == [*STEPS, "archived"]


@pytest.mark.parametrize("setback", ["fail", "snooze", "move"])
async def test_a_reminder_whose_retry_would_be_too_late_holds_up_nothing(bell, queue, setback):
    options = {"before": ["5h", "1h"], "group": "g", "resend_if_moved": "1d"}
    await queue.set_deadline("d", due_ms=START_MS + 5 * 3_600_000, **options)
    [first] = await queue.claim()
    if setback == "move":
        await first.fail(retry_in="3h")
        await queue.set_deadline("d", due_ms=START_MS + 2 * 3_600_000, **options)
    else:
        await (first.fail(retry_in="6h") if setback == "fail" else first.release(delay="6h"))
    assert (await queue.get(first.id)).error == "its retry would come too late"
    await bell.advance("1h" if setback == "move" else "4h")
    assert ids(await queue.claim()) == ["d.1h"]


@pytest.mark.parametrize("is_held", [False, True])
async def test_an_occurrence_of_a_deleted_series_holds_up_nothing(bell, queue, is_held):
    await queue.set_recurring("s", every="1m", group="g")
    await bell.advance("1m")
    [held] = await queue.claim()
    await queue.schedule("next", due_ms=0, group="g")
    if is_held:
        await queue.delete_recurring("s")
    await held.fail(retry_in="1h")
    if not is_held:
        assert await queue.claim() == []
        await queue.delete_recurring("s")
    assert ids(await queue.claim()) == ["next"]
    assert (await queue.get(held.id)).error == "its series was deleted"
