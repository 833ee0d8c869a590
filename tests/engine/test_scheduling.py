"""What producers and operators can do."""

from datetime import UTC, datetime, timedelta

import anyio
import pytest

from duebell import InvalidRequest, NotFound, State
from tests.support.engine import TINY, configured, ids, numbered

pytestmark = pytest.mark.both_stores


async def test_each_way_to_say_when_is_exact(queue, clock):
    await queue.schedule("delay", delay=timedelta(seconds=5))
    await queue.schedule("at", at=datetime(1970, 1, 1, 0, 0, 1, 1, tzinfo=UTC))
    await queue.schedule("due", due_ms=10**18 - 1)
    events = (await queue.list_events()).events
    assert {e.id: e.due_ms for e in events} == {"at": 1001, "delay": clock.now_ms() + 5000, "due": 10**18 - 1}


async def test_a_replace_changes_everything_and_the_key(queue):
    assert await queue.schedule("a", due_ms=1, payload=1, tags=["old"]) == "created"
    first = await queue.get("a")
    assert await queue.schedule("a", due_ms=2) == "replaced"
    second = await queue.get("a")
    assert (second.due_ms, second.payload, second.tags) == (2, None, ())
    assert second.idempotency_key != first.idempotency_key
    assert await queue.cancel_many(tag="old") == []


async def test_a_finished_id_starts_a_new_life_unless_if_absent(queue):
    await queue.schedule("a", due_ms=0)
    await (await queue.claim()).ack()
    assert await queue.schedule("a", due_ms=0, if_absent=True) == "exists"
    assert await queue.schedule("a", due_ms=0) == "created"
    event = await queue.get("a")
    assert (event.state, event.attempt, event.attempts) == (State.SCHEDULED, 0, [])


async def test_a_delayed_request_cannot_undo_a_newer_one(queue):
    await queue.schedule("a", due_ms=2, revision=2)
    assert await queue.schedule("a", due_ms=1, revision=1) == "stale"
    assert await queue.cancel("a", revision=1) == "stale"
    assert await queue.cancel("a", revision=3) == "cancelled"
    assert await queue.schedule("a", due_ms=2, revision=2) == "stale"
    assert await queue.claim() == []


async def test_a_cancel_that_overtakes_its_schedule_still_wins(queue):
    assert await queue.cancel("a", revision=2) == "not_found"
    assert await queue.schedule("a", due_ms=0, revision=1) == "stale"


async def test_one_id_twice_in_a_batch_is_applied_in_order(queue):
    results = await queue.schedule_many([{"id": "a", "due_ms": 1}, {"id": "a", "due_ms": 2}])
    assert [result.outcome for result in results] == ["created", "replaced"]
    assert (await queue.get("a")).due_ms == 2


async def test_one_bad_item_refuses_its_whole_batch(queue):
    with pytest.raises(InvalidRequest, match=r"events\[1\]\.at: .* no time zone"):
        await queue.schedule_many([{"id": "a", "due_ms": 1}, {"id": "b", "at": "2040-01-01T00:00:00"}])
    assert await queue.get("a") is None


async def test_cancel_tells_the_truth(queue, clock):
    await queue.schedule_many([{"id": id, "due_ms": 0} for id in ("done", "held")])
    done, held = await queue.claim(lease="5s")
    await done.ack()
    await queue.schedule("waiting", due_ms=0)
    for _ in range(2):
        outcomes = [await queue.cancel(id) for id in ("waiting", "held", "done", "unknown")]
        assert outcomes == ["cancelled", "cancelled_in_flight", "finished", "not_found"]
    assert await held.fail() == "cancelled"
    clock.advance(5000)
    assert await queue.cancel("held") == "cancelled"
    assert await queue.claim() == []


@configured(TINY)
async def test_cancel_by_tag_reaches_memory_disk_and_successors(queue):
    await queue.schedule("held", due_ms=0)
    await queue.claim()
    await queue.schedule("held", due_ms=0, tags=["trip"])
    for event in numbered(30):
        await queue.schedule(**event, tags=["trip"] if event["id"].endswith("7") else ["other"])
    assert sorted(ids(await queue.cancel_many(tag="trip"))) == ["e000007", "e000017", "e000027", "held"]
    assert len(await queue.get_ready()) == 27


async def test_cancel_by_tag_and_get_ready_go_on_past_one_page(queue):
    for prefix, tags in (("a", ["t"]), ("b", ["t"]), ("c", []), ("d", [])):
        await queue.schedule_many({"id": f"{prefix}{n:04}", "due_ms": 0, "tags": tags} for n in range(5001))
    assert len(await queue.cancel_many(tag="t")) == 10_002
    assert ids(await queue.get_ready()) == [f"{prefix}{n:04}" for prefix in "cd" for n in range(5001)]


async def test_get_ready_goes_on_past_an_answer_that_size_cut_short(queue):
    await queue.schedule_many(numbered(40, payload="x" * 250_000))
    page = await queue.list_events()
    assert 0 < len(page.events) < 40
    assert page.cursor is not None
    assert [len(event.payload) for event in await queue.get_ready()] == [250_000] * 40


@configured(TINY)
async def test_pages_of_a_listing_cover_every_state_once_and_in_order(queue):
    await queue.schedule_many({"id": f"e{n:02}", "due_ms": n // 3} for n in range(25))
    await queue.get_ready(now_ms=1)
    await queue.claim(4)
    await queue.cancel("e20")
    listed, cursor = [], None
    while page := await queue.list_events(limit=4, cursor=cursor):
        listed += ids(page.events)
        if (cursor := page.cursor) is None:
            break
    assert listed == [f"e{n:02}" for n in range(25)]
    page = await queue.list_events(state="scheduled", from_ms=6, to_ms=6)
    assert ids(page.events) == ["e18", "e19"]


async def test_a_paused_queue_hands_out_nothing_until_resumed(bell, queue):
    await queue.pause()
    await queue.schedule("a", due_ms=0)
    async with queue.subscribe() as batches:
        assert (await queue.claim(), await queue.get_ready()) == ([], [])
        assert (await queue.status()).blocked_by == "paused"
        await queue.resume()
        assert ids(await anext(batches)) == ["a"]


async def test_status_says_how_late_and_why(queue, clock):
    await queue.schedule_many([{"id": id, "delay_ms": ms} for id, ms in (("a", 10), ("b", 20), ("c", 900))])
    assert (await queue.status()).blocked_by is None
    clock.advance(100)
    status = await queue.status()
    assert (status.overdue, status.lag_ms, status.next_due_ms) == (2, 90, clock.now_ms() - 90)
    assert (status.counts["scheduled"], status.blocked_by) == (3, "no_consumer")
    async with queue.subscribe(max_in_flight=1):
        status = await queue.status()
        assert (status.subscribers, status.overdue, status.blocked_by) == (1, 1, "consumers_full")


@configured(retention="1h")
async def test_finished_events_stay_for_the_retention_and_no_longer(bell, queue):
    await queue.schedule_many([*numbered(1500), {"id": "pending", "delay_ms": 10**9}])
    await queue.get_ready()
    await bell.advance("59m")
    assert (await queue.status()).counts["done"] == 1500
    await bell.advance("2m")
    assert ids((await queue.list_events()).events) == ["pending"]


@configured({"auto_create_queues": False, "queues": {"known": {}}})
async def test_without_auto_create_a_misspelt_queue_is_an_error(bell):
    assert await bell.queue("known").schedule("a", due_ms=0) == "created"
    unknown = bell.queue("knwon")
    for call in (lambda: unknown.schedule("a", due_ms=0), unknown.claim, lambda: unknown.consume(print)):
        with pytest.raises(NotFound, match="no queue named knwon"):
            await call()
    assert [status.name for status in await bell.queues()] == ["known"]


async def test_reading_makes_no_queue(bell, queue):
    assert await queue.get("a") is None
    with pytest.raises(NotFound):
        await queue.status()
    assert await bell.queues() == []


@pytest.mark.embedded
async def test_20_clients_moving_one_id_500_times_each_leave_one_event_and_a_small_heap(bell, queue):
    async def move(client):
        for step in range(500):
            await queue.schedule("one", due_ms=client * 1000 + step)

    async with anyio.create_task_group() as tasks:
        for client in range(20):
            tasks.start_soon(move, client)
    assert (await queue.status()).counts["scheduled"] == 1
    assert len(bell.store._lines("q")[State.SCHEDULED].heap._entries) < 100
