"""Groups that have due events take turns."""

from collections import Counter

import pytest

from duebell import InvalidRequest
from tests.support.engine import START_MS, ids, next_batch, open_bell
from tests.support.groups import QUEUES, drain, events_of, groups, in_memory_and_on_disk, in_order

pytestmark = [pytest.mark.anyio, pytest.mark.both_stores]


async def test_a_newcomer_is_in_the_next_batch_beside_an_old_backlog(queue):
    await queue.schedule_many(events_of("a", 3000))
    await (await queue.claim(10)).ack()
    await queue.schedule("late", delay="0s", group="b")
    assert groups(await queue.claim(5)) == "abaaa"


@in_memory_and_on_disk
@pytest.mark.parametrize("limit", [1, 2, 4, 100])
async def test_turns_go_round_while_the_clock_stands_still(queue, limit):
    await queue.schedule_many([event for group in "cab" for event in events_of(group, 8)])
    delivered = await drain(queue, limit)
    assert groups(delivered) == "cab" * 8
    assert ids(delivered)[::3] == ids_of(events_of("c", 8))


def ids_of(events):
    return [event["id"] for event in events]


@in_memory_and_on_disk
async def test_a_batch_is_filled_from_the_groups_that_have_more(queue):
    await queue.schedule_many(events_of("a", 1) + events_of("b", 50) + events_of("c", 3))
    await queue.schedule("later", delay="1h", group="a")
    assert Counter(groups(await queue.claim(30))) == {"a": 1, "b": 26, "c": 3}


@in_memory_and_on_disk
async def test_within_a_group_the_order_is_by_due_time_and_then_id(queue):
    await queue.schedule_many(in_order("g", "z", "é", "b", due_ms=5) + in_order("g", "y", due_ms=4))
    await queue.schedule("a", due_ms=6, group="g")
    await queue.cancel("y")
    await queue.reschedule("a", due_ms=1)
    assert ids(await drain(queue, 2)) == ["a", "b", "z", "é"]


async def test_events_without_a_group_share_one(queue):
    await queue.schedule_many([{"id": f"x{n}", "due_ms": 0} for n in range(3)] + events_of("a", 2))
    assert groups(await queue.claim()) == "-a-a-"
    assert (await queue.get("x0")).group is None
    assert [group.group for group in (await queue.list_groups()).groups] == [None, "a"]


async def test_an_event_is_never_early_and_wakes_a_stream(bell, queue):
    await queue.schedule("soon", delay="5s", group="a")
    async with queue.subscribe() as batches:
        await bell.advance("4999ms")
        assert (await queue.get("soon")).state == "scheduled"
        await bell.advance("1ms")
        assert ids(await next_batch(batches)) == ["soon"]


async def test_a_backlog_goes_on_after_the_wall_clock_steps_back(queue, clock):
    await queue.schedule_many(events_of("a", 2))
    await queue.schedule("now", delay="0s", group="b")
    assert ids(await queue.claim(1)) == ["a00000"]
    clock.wall_ms -= 3_600_000
    assert ids(await drain(queue, 1)) == ["a00001"]


async def test_a_schedule_moves_an_event_to_another_group(queue):
    await queue.schedule_many(in_order("a", "waiting", "held", due_ms=1) + in_order("a", "held"))
    [held] = await queue.claim(1)
    await queue.schedule_many(in_order("b", "waiting", "held"))
    await held.ack()
    assert [(g.group, g.scheduled) for g in (await queue.list_groups()).groups] == [("b", 2)]
    assert groups(await drain(queue)) == "bb"
    assert (await queue.list_groups()).groups == []


async def test_get_ready_takes_turns_and_may_ask_for_a_later_time(bell, queue):
    await queue.schedule_many(events_of("a", 3) + events_of("b", 1))
    await queue.schedule("later", delay="1h", group="c")
    assert groups(await queue.get_ready()) == "abaa"
    assert groups(await queue.get_ready(START_MS + 3_600_000)) == "c"
    await bell.queue("ordered").schedule_many(in_order("g", "c", "b", "a"))
    assert ids(await bell.queue("ordered").get_ready()) == ["c", "b", "a"]


async def test_large_payloads_cut_a_batch_short_and_lose_nothing(queue):
    for group in "ab":
        await queue.schedule_many(events_of(group, 12, payload="x" * 250_000))
    assert len(first := await queue.claim()) == 16
    assert groups([*first, *await queue.claim()]) == "ab" * 12


@in_memory_and_on_disk
async def test_list_selects_by_group_in_every_state(queue):
    await queue.schedule_many(events_of("a", 3) + events_of("ab", 2, tags=["a"]))
    await (await queue.claim(1)).ack()
    page = await queue.list_events(group="a")
    assert [(e.state, e.group, e.tags) for e in page.events] == [("done", "a", ())] + [
        ("scheduled", "a", ())
    ] * 2


async def test_a_group_is_refused_on_a_queue_without_groups(bell):
    plain = bell.queue("plain")
    await plain.schedule("x", due_ms=0)
    for call in (
        lambda: plain.schedule("a", due_ms=0, group="g"),
        lambda: plain.list_events(group="g"),
        lambda: plain.set_group("g", paused=True),
        plain.list_groups,
    ):
        with pytest.raises(InvalidRequest, match=r"group: this queue has no groups: add `groups = \{\}`"):
            await call()


@pytest.mark.parametrize("group", ["", " a", "a\x01", "x" * 201])
async def test_a_group_follows_the_rule_for_ids(queue, group):
    with pytest.raises(InvalidRequest, match="group: expected 1 to 200"):
        await queue.schedule("a", due_ms=0, group=group)


async def test_the_line_survives_a_crash(tmp_path, clock, store):
    async with open_bell(tmp_path, clock, QUEUES | store) as bell:
        await bell.queue("q").schedule_many([e for group in "abc" for e in events_of(group, 2)])
        assert groups(await bell.queue("q").claim(2)) == "ab"
        bell.leave_as_a_crash_would()
    clock.advance(1)
    async with open_bell(tmp_path, clock, QUEUES | store) as bell:
        assert groups(await drain(bell.queue("q"), 1)) == "cabc"
