import pytest

import duebell
from tests.support.engine import START_MS, ids

pytestmark = pytest.mark.both_stores

once = pytest.mark.parametrize("config", [{"queues": {"q": {"once": True}}}], ids=["once"])


async def test_it_moves_only_the_time_and_is_audited(queue):
    await queue.schedule("a", due_ms=0, payload="x" * 5000, tags=["t"])
    await (await queue.claim()).fail("oops", retry_in="1h")
    before = await queue.get("a")
    assert await queue.reschedule("a", delay="0s") == "ok"
    [again] = await queue.claim()
    assert (again.attempt, again.idempotency_key, again.tags) == (2, before.idempotency_key, ("t",))
    assert (again.due_ms, again.payload) == (START_MS, before.payload)
    assert [(entry.action, entry.ids) for entry in (await queue.audit()).entries] == [("reschedule", ["a"])]


async def test_it_never_starts_a_new_life_or_touches_a_lease(queue):
    await queue.schedule("a", due_ms=0)
    held = await queue.claim()
    assert await queue.reschedule("a", delay="0s") == "wrong_state"
    await held.ack()
    assert [await queue.reschedule(id, delay="0s") for id in "ab"] == ["wrong_state", "not_found"]
    assert (await queue.claim(), (await queue.audit()).entries) == ([], [])
    with pytest.raises(duebell.InvalidRequest, match="exactly one"):
        await queue.reschedule("a")


@once
async def test_only_a_schedule_for_another_time_undoes_it(queue):
    await queue.schedule("a", due_ms=START_MS)
    await queue.reschedule("a", delay="1d")
    assert (await queue.schedule("a", due_ms=START_MS), await queue.claim()) == ("exists", [])
    assert (await queue.schedule("a", due_ms=START_MS, payload=2), await queue.claim()) == ("replaced", [])
    with pytest.raises(duebell.InvalidRequest, match="add 000"):
        await queue.reschedule("a", due_ms=START_MS // 1000)
    await queue.schedule("a", due_ms=START_MS - 1, payload=3)
    assert [event.payload for event in await queue.claim()] == [3]


async def test_an_occurrence_can_go_early_and_its_series_goes_on(queue):
    first_ms = (await queue.set_recurring("r", every="1h")).next_due_ms
    assert await queue.reschedule(f"r.{first_ms}", delay="2h") == "wrong_state"
    assert await queue.reschedule(f"r.{first_ms}", delay="0s") == "ok"
    assert ids(await queue.claim()) == [f"r.{first_ms}"]
    assert (await queue.get_recurring("r")).next_due_ms == first_ms + 3_600_000


@once
async def test_a_recurring_payment_cannot(queue):
    first_ms = (await queue.set_recurring("r", every="1h")).next_due_ms
    assert await queue.reschedule(f"r.{first_ms}", delay="0s") == "wrong_state"


async def test_a_status_totals_deliveries_and_their_lateness(queue):
    await queue.schedule_many({"id": f"e{ms}", "due_ms": START_MS + ms} for ms in (-30, -12, 500))
    await queue.claim(1)
    await queue.get_ready(START_MS + 500)
    status = await queue.status()
    assert (status.now_ms, status.delivered, status.total_late_ms) == (START_MS, 3, 42)
