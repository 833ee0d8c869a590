"""The scheduling core gives the same answers in the library, in the embedded engine and over HTTP."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import duebell
from tests.support.engine import ids, on_both_backends

LAST_MS = 10**18

cases = pytest.mark.parametrize(
    ("scheduled", "asked"),
    [
        ([("payment-42", 5000), ("webhook-17", 9000)], [(6000, ["payment-42"]), (9000, ["webhook-17"])]),
        (
            [("callback-b", 15000), ("callback-a", 15000), ("callback-c", 12000)],
            [(15000, ["callback-c", "callback-a", "callback-b"])],
        ),
        ([("order-sync", 30000), ("order-sync", 20000)], [(25000, ["order-sync"]), (30000, [])]),
        ([("invoice-update", 40000)], [(35000, [])]),
        ([("later", 10), ("later", 20)], [(19, []), (20, ["later"])]),
        ([("back", 10), ("back", 20), ("back", 10)], [(20, ["back"]), (20, [])]),
        ([(id, 1) for id in "a_Z9-"], [(1, list("-9Z_a"))]),
        (
            [("last", LAST_MS), ("nearly", LAST_MS - 1), ("first", 0)],
            [(0, ["first"]), (LAST_MS - 1, ["nearly"]), (LAST_MS, ["last"])],
        ),
    ],
)


@cases
def test_in_the_library(scheduled, asked):
    scheduler = duebell.RetryScheduler()
    for id, due_ms in scheduled:
        scheduler.schedule_retry(id, due_ms)
    assert [(now_ms, scheduler.get_events_to_execute_now(now_ms)) for now_ms, _ in asked] == asked


@cases
@on_both_backends
async def test_in_the_embedded_engine(tmp_path, scheduled, asked):
    async with duebell.open(tmp_path) as bell:
        queue = bell.queue("q")
        for id, due_ms in scheduled:
            await queue.schedule(id, due_ms=due_ms)
        assert [(now_ms, ids(await queue.get_ready(now_ms=now_ms))) for now_ms, _ in asked] == asked


@cases
def test_over_http(shared_daemon, queue_name, scheduled, asked):
    for id, due_ms in scheduled:
        shared_daemon.request("PUT", f"/v1/queues/{queue_name}/events/{id}", {"due_ms": due_ms})
    for now_ms, expected in asked:
        answer = shared_daemon.request("POST", f"/v1/queues/{queue_name}/ready", {"now_ms": now_ms}).json
        assert [event["id"] for event in answer["events"]] == expected


@given(st.lists(st.tuples(st.none() | st.sampled_from("abcdeF"), st.integers(0, 12)), max_size=200))
def test_the_library_agrees_with_sorting_a_dict(calls):
    scheduler, pending = duebell.RetryScheduler(), {}
    for id, time_ms in calls:
        if id is None:
            due = sorted((due_ms, id) for id, due_ms in pending.items() if due_ms <= time_ms)
            pending = {id: due_ms for id, due_ms in pending.items() if due_ms > time_ms}
            assert scheduler.get_events_to_execute_now(time_ms) == [id for _, id in due]
        else:
            scheduler.schedule_retry(id, time_ms)
            pending[id] = time_ms
        assert len(scheduler) == len(pending)


@pytest.mark.parametrize("time_ms", [-1, LAST_MS + 1, 1.0, True, "5", None])
def test_the_library_refuses_a_bad_time_and_keeps_the_old_one(time_ms):
    scheduler = duebell.RetryScheduler()
    scheduler.schedule_retry("a", 7)
    with pytest.raises(ValueError, match="retry_at_ms"):
        scheduler.schedule_retry("a", time_ms)
    with pytest.raises(ValueError, match="now_ms"):
        scheduler.get_events_to_execute_now(time_ms)
    assert scheduler.get_events_to_execute_now(7) == ["a"]


@pytest.mark.parametrize("id", ["", "x" * 201, " a", "a.7d", "a\n", "\ud800", 7.0, True, None])
def test_the_library_refuses_a_bad_id(id):
    with pytest.raises(ValueError, match="event_id"):
        duebell.RetryScheduler().schedule_retry(id, 1)
