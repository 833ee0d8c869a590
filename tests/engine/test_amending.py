"""Changing a once event that has had no effect."""

import anyio
import pytest

from duebell import InvalidRequest
from tests.support.engine import START_MS, open_bell
from tests.support.payments import ORDER

pytestmark = pytest.mark.both_stores

DAY_MS = 86_400_000
NEW = ORDER | {"method": "pm_new"}


@pytest.fixture
def config():
    settings = {"once": True, "payments": True, "max_attempts": 2, "backoff": {"initial": "1h", "jitter": 0}}
    return {"queues": {"q": settings, "plain": {}, "spread": settings | {"spread": "1h"}}}


async def amend(queue, id="a", payload=NEW, **when):
    key = (await queue.get(id)).idempotency_key
    return await queue.amend(id, idempotency_key=key, payload=payload, **when)


async def begun(queue):
    await queue.schedule("a", due_ms=0, payload=ORDER, tags=["t"])
    [held] = await queue.claim()
    await held.begin()
    return held


async def test_after_a_decline_the_new_card_goes_out_under_a_new_key_with_fresh_attempts(bell, queue):
    await (first := await begun(queue)).fail("no funds", cause="declined")
    declined = await queue.get("a")
    assert await amend(queue) == "ok"
    assert await queue.claim() == []
    await bell.advance("1h")
    [second] = await queue.claim()
    assert (second.payload, second.attempt, second.tags) == (NEW, 1, ("t",))
    assert len({first.idempotency_key, declined.idempotency_key, second.idempotency_key}) == 3
    assert [attempt.error for attempt in (await queue.get("a")).attempts] == ["no funds"]
    assert [(entry.action, entry.ids) for entry in (await queue.audit()).entries] == [("amend", ["a"])]


async def test_a_dead_event_is_due_at_once_and_a_time_that_is_given_holds(queue):
    await (await begun(queue)).fail(cause="declined", permanent=True)
    assert await amend(queue) == "ok"
    event = await queue.get("a")
    assert (event.state, event.due_ms, event.finished_ms) == ("scheduled", START_MS, None)
    assert await amend(queue, due_ms=START_MS + DAY_MS) == "ok"
    assert ((await queue.get("a")).due_ms, await queue.claim()) == (START_MS + DAY_MS, [])


async def test_a_new_time_is_spread_like_a_schedules(bell):
    queue = bell.queue("spread")
    await queue.schedule("a", due_ms=START_MS, payload=ORDER)
    delay_ms = (await queue.get("a")).due_ms - START_MS
    await amend(queue, due_ms=START_MS + DAY_MS)
    assert (await queue.get("a")).due_ms - START_MS - DAY_MS == delay_ms > 0


async def test_of_a_repeat_and_a_race_only_one_counts(queue):
    await queue.schedule("a", due_ms=0, payload=ORDER)
    key, outcomes = (await queue.get("a")).idempotency_key, {}

    async def race(amount):
        outcomes[await queue.amend("a", idempotency_key=key, payload=ORDER | {"amount": amount})] = amount

    async with anyio.create_task_group() as tasks:
        for amount in range(1, 6):
            tasks.start_soon(race, amount)
    assert (outcomes.keys(), (await queue.get("a")).payload["amount"]) == ({"ok", "stale"}, outcomes["ok"])


@pytest.mark.parametrize("then", ["leased", "sending", "unknown", "pending", "resend", "done", "cancelled"])
async def test_an_event_that_may_have_had_an_effect_or_was_cancelled_stays_as_it_is(queue, then):
    await queue.schedule("a", due_ms=0, payload=ORDER)
    [held] = await queue.claim()
    if then == "cancelled":
        await queue.cancel("a")
    elif then != "leased":
        await held.begin()
    if then == "done":
        await held.ack()
    elif then in ("unknown", "pending", "resend"):
        await held.fail(cause="pending" if then == "pending" else "unknown")
    if then == "resend":
        assert await queue.resolve("a", (await queue.get("a")).dispatch, "resend") == "ok"
    before = await queue.get("a")
    assert (await amend(queue), await queue.get("a")) == ("wrong_state", before)


async def test_unknown_ids_tombstones_and_ordinary_queues(bell, queue):
    await queue.cancel("never")
    await (await begun(queue)).fail(cause="declined", permanent=True)
    await bell.advance("401d")
    outcomes = [await queue.amend(id, idempotency_key="", payload=NEW) for id in ("b", "never", "a")]
    assert outcomes == ["not_found", "not_found", "wrong_state"]
    await bell.queue("plain").schedule("a", due_ms=0)
    assert await amend(bell.queue("plain")) == "wrong_state"


async def test_no_schedule_undoes_an_amend(bell, queue):
    async def outcomes():
        orders = (ORDER, NEW, ORDER | {"amount": 5})
        return [await queue.schedule("a", due_ms=0, payload=order) for order in orders]

    await queue.schedule("a", due_ms=0, payload=ORDER)
    await amend(queue)
    assert (await outcomes(), (await queue.get("a")).payload) == (["exists", "exists", "conflict"], NEW)
    held = await queue.claim()
    await held.begin()
    await held.ack()
    await bell.advance("401d")
    assert await outcomes() == ["exists", "exists", "conflict"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"payload": ORDER | {"amount": 19.99}}, "minor units"),
        ({"payload": None}, "is not a payment"),
        ({"due_ms": 2_000_000_000}, "If it is seconds"),
        ({"due_ms": START_MS, "at": "2040-01-01T00:00Z"}, "at most one"),
    ],
)
async def test_bad_input_is_refused_and_changes_nothing(queue, arguments, message):
    await queue.schedule("a", due_ms=0, payload=ORDER)
    before = await queue.get("a")
    with pytest.raises(InvalidRequest, match=message):
        await amend(queue, **arguments)
    assert await queue.get("a") == before


async def test_an_occurrence_changes_alone_and_cannot_hold_up_its_series(bell, queue):
    id = f"r.{(await queue.set_recurring('r', every='24h', payload=ORDER)).next_due_ms}"
    assert [await amend(queue, id, due_ms=START_MS + 3 * DAY_MS), await amend(queue, id)] == [
        "wrong_state",
        "ok",
    ]
    await bell.advance("24h")
    [held] = await queue.claim()
    await held.begin()
    await held.fail(cause="declined")
    assert await amend(queue, id, due_ms=START_MS + 3 * DAY_MS) == "ok"
    assert [event.payload for event in (await queue.list_events()).events] == [ORDER, NEW]


async def test_a_change_of_a_series_warns_that_an_amended_occurrence_stays(queue):
    id = f"r.{(await queue.set_recurring('r', every='24h', payload=ORDER)).next_due_ms}"
    await amend(queue, id)
    changed = await queue.set_recurring("r", every="24h", payload=ORDER | {"amount": 5})
    assert ("amend it too" in changed.warning, (await queue.get(id)).payload) == (True, NEW)


async def test_a_schedule_that_says_the_same_as_two_amends_exists(queue):
    await queue.schedule("a", due_ms=0, payload=ORDER)
    await amend(queue, payload=ORDER, due_ms=START_MS + DAY_MS)
    await amend(queue)
    assert await queue.schedule("a", due_ms=START_MS + DAY_MS, payload=NEW) == "exists"


async def test_a_large_amendment_and_its_key_survive_a_crash(tmp_path, clock, config, store):
    large = NEW | {"metadata": {f"k{number}": "x" * 500 for number in range(5)}}
    async with open_bell(tmp_path, clock, config | store) as bell:
        await bell.queue("q").schedule("a", due_ms=0, payload=large | {"amount": 1})
        await amend(bell.queue("q"), payload=large)
        amended = await bell.queue("q").get("a")
        bell.leave_as_a_crash_would()
    async with open_bell(tmp_path, clock, config | store) as bell:
        assert (await bell.queue("q").get("a"), amended.payload) == (amended, large)
