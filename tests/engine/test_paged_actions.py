"""Cancels and retries by tag, or of all, act once on each event that matches, and then end."""

from collections import Counter

import pytest

from duebell import InvalidRequest
from duebell.engine.core.turn import Turn
from duebell.wire import operations, requests
from tests.support.engine import START_MS, numbered, open_bell

pytestmark = pytest.mark.both_stores


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(requests, "MAX_ITEMS", 10)


async def paged(bell, operation, fields, between_pages):
    acted_on, cursor = Counter(), None
    for _ in range(20):
        answer = await bell.engine.call(operation, "q", operation.request(**fields, cursor=cursor), "")
        acted_on.update(result.id for result in answer.results)
        if (cursor := answer.cursor) is None:
            return acted_on
        await between_pages([result.id for result in answer.results])
    raise AssertionError("it does not end")


@pytest.mark.parametrize(("step_ms", "clock_set_back_ms"), [(0, 0), (1, 0), (1, 60_000)])
async def test_a_retry_of_all_retries_each_event_once(bell, queue, clock, step_ms, clock_set_back_ms):
    async def kill_all(_=None):
        clock.advance(step_ms)
        while batch := await queue.claim(10):
            await batch.fail(permanent=True)

    await queue.schedule_many([*numbered(34), {"id": "recent", "due_ms": START_MS - 1}])
    await kill_all()
    clock.wall_ms -= clock_set_back_ms
    retried = await paged(bell, operations.RETRY, {"all": True}, kill_all)
    assert (len(retried), set(retried.values())) == (35, {1})


async def test_a_cancel_by_tag_does_not_chase_a_producer(bell, queue, clock):
    async def schedule_again(ids):
        clock.advance(1)
        await queue.schedule_many({"id": id, "delay": "1h", "tags": ["t"]} for id in ids)

    await schedule_again([event["id"] for event in numbered(35)])
    cancelled = await paged(bell, operations.CANCEL, {"tag": "t"}, schedule_again)
    assert (len(cancelled), set(cancelled.values())) == (35, {1})


async def test_a_cancel_by_tag_gets_the_events_that_move_while_it_runs(bell, queue):
    async def move_two(_):
        if held:
            await held.pop().fail(retry_in="1h")
            await queue.reschedule("e000030", due_ms=0)

    await queue.schedule_many(numbered(35, due_ms=START_MS + 1000, tags=["t"]))
    await queue.schedule("held", due_ms=START_MS, tags=["t"])
    await bell.advance("1s")
    held = list(await queue.claim(25))[-1:]
    cancelled = await paged(bell, operations.CANCEL, {"tag": "t"}, move_two)
    assert (len(cancelled), set(cancelled.values()), (await queue.status()).counts["cancelled"]) == (
        36,
        {1},
        36,
    )


async def test_a_retrys_cursor_is_refused_by_a_cancel(bell, queue):
    await queue.schedule_many(numbered(11, tags=["t"]))
    for _ in range(2):
        await (await queue.claim(10)).fail(permanent=True)
    cursor = (await bell.engine.call(operations.RETRY, "q", requests.RetryDead(tag="t"), "")).cursor
    with pytest.raises(InvalidRequest, match="cursor"):
        await bell.engine.call(operations.CANCEL, "q", requests.Cancel(tag="t", cursor=cursor), "")


@pytest.mark.parametrize("action", ["cancel", "retry"])
async def test_what_another_daemon_changes_after_the_selection_is_left_alone(
    postgres, tmp_path, clock, monkeypatch, action
):
    async def query(turn, *arguments):
        found = await real_query(turn, *arguments)
        await other.queue("q").schedule("e000002", due_ms=0, tags=["B"])
        if action == "retry":
            await (await other.queue("q").claim()).fail(permanent=True)
        return found

    config, real_query = {"store": postgres.new_database()}, Turn.query
    async with open_bell(tmp_path, clock, config) as bell, open_bell(tmp_path, clock, config) as other:
        queue = bell.queue("q")
        await queue.schedule_many(numbered(3, tags=["A"]))
        if action == "retry":
            await (await queue.claim()).fail(permanent=True)
        monkeypatch.setattr(Turn, "query", query)
        results = await (queue.cancel_many if action == "cancel" else queue.retry)(tag="A")
        assert [result.id for result in results] == ["e000000", "e000001"]
        assert (await queue.get("e000002")).state == {"cancel": "scheduled", "retry": "dead"}[action]
