"""Limits for each group, their overrides, and what is shown of them."""

import pytest

from duebell import ConfigError, InvalidRequest, QueueInUse
from duebell.config import load_config
from tests.support.engine import START_MS, ids, next_batch, open_bell
from tests.support.groups import QUEUES, drain, events_of, groups, in_memory_and_on_disk

pytestmark = [pytest.mark.anyio, pytest.mark.both_stores]


@in_memory_and_on_disk
async def test_a_group_at_its_limit_holds_up_no_other_and_uses_no_attempts(bell):
    queue = bell.queue("two")
    await queue.schedule_many(events_of("a", 5))
    held = await queue.claim()
    assert (len(held), await queue.claim()) == (2, [])
    assert (await queue.status()).blocked_by == "groups"
    assert (await queue.get_group("a")).blocked_by == "max_in_flight"
    await queue.schedule_many(events_of("b", 1))
    assert (await queue.status()).blocked_by == "no_consumer"
    assert groups(await queue.claim()) == "b"
    await held[0].ack()
    assert [(e.id, e.attempt) for e in await queue.claim()] == [("a00002", 1)]


@pytest.mark.parametrize("ending", ["fail", "release", "cancel", "expire"])
async def test_every_end_of_a_lease_frees_its_slot(bell, ending):
    queue = bell.queue("two")
    await queue.schedule_many(events_of("a", 5))
    [first], _ = await queue.claim(1, lease="1s"), await queue.claim(1)
    await {
        "fail": first.fail,
        "release": first.release,
        "cancel": lambda: queue.cancel(first.id),
        "expire": lambda: bell.advance("1s"),
    }[ending]()
    assert (len(await queue.claim()), len(await queue.claim())) == (1, 0)


async def test_a_blocked_group_does_not_hide_the_next_wake_up(bell):
    queue = bell.queue("two")
    await queue.schedule_many(events_of("a", 5))
    await queue.claim(lease="1h")
    await queue.schedule("b", delay="5s", group="b")
    seen = []
    bell.spawn(queue.consume, lambda event: seen.append((event.id, bell.now_ms() - START_MS)))
    await bell.advance("1m")
    assert seen == [("b", 5000)]


async def test_a_claim_reads_no_more_beside_blocked_groups(bell, monkeypatch):
    async def rows_of_a_claim(id):
        await queue.schedule(id, due_ms=0, group=id)
        rows = []

        def note(events, **_):
            rows.extend(events)
            return 0

        with monkeypatch.context() as counting:
            counting.setattr("duebell.engine.core.turn.total_bytes", note)
            assert ids(await queue.claim()) == [id]
        return len(rows)

    queue = bell.queue("two")
    alone = await rows_of_a_claim("x")
    await queue.schedule_many([event for n in range(200) for event in events_of(f"g{n}-", 3)])
    assert len(await queue.claim(1000)) == 400
    assert await rows_of_a_claim("y") == alone > 0


async def test_a_rate_holds_in_every_window_and_wakes_consumers(bell):
    queue, seen = bell.queue("slow"), []
    await queue.schedule_many(events_of("a", 7) + events_of("b", 4))
    bell.spawn(queue.consume, lambda event: seen.append((event.group, bell.now_ms() - START_MS)))
    await bell.advance("5s")
    assert [ms for group, ms in seen if group == "a"] == [0, 0, 0, 1000, 1000, 1000, 2000]
    assert [ms for group, ms in seen if group == "b"] == [0, 0, 0, 1000]
    assert not any(bell.store.counts("slow.groups").values())


async def test_a_group_that_empties_does_not_escape_its_rate(bell):
    queue, delivered = bell.queue("slow"), []
    for event in events_of("a", 5):
        await queue.schedule_many([event])
        delivered += await drain(queue)
    assert len(delivered) == 3
    assert (await queue.get_group("a")).blocked_by == "rate_limit"
    assert await queue.get_ready() == []


@pytest.mark.parametrize("config", [{"queues": {"q": {"max_in_flight": 3, "groups": {"max_in_flight": 2}}}}])
async def test_the_queues_own_limits_hold_on_top(queue):
    await queue.schedule_many(events_of("a", 5) + events_of("b", 5))
    assert groups(await queue.claim()) == "aba"
    assert (await queue.status()).blocked_by == "max_in_flight"


async def test_an_override_changes_one_group_until_it_is_removed(bell):
    queue = bell.queue("two")
    shown = await queue.set_group("a", max_in_flight=4, rate_limit="600/10m")
    assert (shown.max_in_flight, shown.rate_limit, shown.overridden) == (4, "600/10m", True)
    assert (await queue.list_groups()).groups == []
    assert (await queue.list_groups(idle=True)).groups == [shown]
    await queue.schedule_many(events_of("a", 9) + events_of("b", 9))
    held = await queue.claim()
    assert groups(held) == "ababaa"
    assert (await queue.reset_group("a")).max_in_flight == 2
    await held.ack()
    assert sorted(groups(await queue.claim())) == list("aabb")
    entries = (await queue.audit()).entries
    assert [(e.action, e.selection) for e in entries] == [
        ("set_group", "group=a"),
        ("reset_group", "group=a"),
    ]


async def test_a_paused_group_waits_and_its_resume_wakes_a_stream(queue):
    await queue.set_group(7, paused=True)
    await queue.schedule_many([{"id": "x", "due_ms": 0, "group": 7}, *events_of("b", 1)])
    async with queue.subscribe() as batches:
        assert groups(await next_batch(batches)) == "b"
        assert (await queue.get_group(7)).blocked_by == "paused"
        await queue.set_group(7, paused=False)
        assert ids(await next_batch(batches)) == ["x"]


async def test_a_pause_and_a_resume_can_keep_the_limits(queue):
    await queue.set_group("a", max_in_flight=4, rate_limit="5/s")
    for paused in (True, False):
        shown = await queue.set_group("a", paused=paused, keep_limits=True)
        assert (shown.max_in_flight, shown.rate_limit, shown.paused) == (4, "5/s", paused)
    assert [e.action for e in (await queue.audit()).entries] == ["set_group", "pause_group", "resume_group"]


def with_rate(store, rate):
    return store | {"queues": {"q": {"groups": {"rate_limit": rate} if rate else {}}}}


@pytest.mark.parametrize("config", [with_rate({}, "3/h")])
async def test_an_override_does_not_erase_what_the_queues_rate_has_counted(bell, queue):
    await queue.schedule_many(events_of("a", 9))
    assert len(await drain(queue)) == 3
    await queue.set_group("a", rate_limit="1/s")
    await bell.advance("30m")
    assert len(await drain(queue)) == 1
    await queue.reset_group("a")
    assert await drain(queue) == []
    await bell.advance("30m")
    assert len(await drain(queue)) == 2


@pytest.mark.parametrize("config", [with_rate({}, "2/h")])
@pytest.mark.parametrize(("rate", "freed"), [(None, 3), ("3/h", 1), ("1/h", 0)])
async def test_a_reload_applies_a_new_rate_to_throttled_groups(bell, queue, store, monkeypatch, rate, freed):
    monkeypatch.setattr("duebell.engine.features.groups.calls.ROWS_PER_READ", 2)
    await queue.schedule_many(event for group in "abc" for event in events_of(group, 5))
    assert len(await drain(queue)) == 6
    await bell.engine.reconfigure(load_config(with_rate(store, rate)))
    assert len(await drain(queue)) == 3 * freed


async def test_a_group_that_waits_at_a_rate_from_before_a_restart_says_so(tmp_path, clock, store):
    async with open_bell(tmp_path, clock, with_rate(store, "2/h")) as bell:
        await bell.queue("q").schedule_many(events_of("a", 5))
        await drain(bell.queue("q"))
    async with open_bell(tmp_path, clock, with_rate(store, None)) as bell:
        queue = bell.queue("q")
        assert [group.blocked_by for group in (await queue.list_groups()).groups] == ["rate_limit"]
        assert (await queue.reset_group("a")).blocked_by is None
        assert len(await drain(queue)) == 3


async def test_the_refusals_give_a_way_to_delete_a_queue_with_a_backlog(bell, queue, store):
    async def reload(**table):
        others = {name: table for name, table in QUEUES["queues"].items() if name != "q"}
        await bell.engine.reconfigure(load_config(QUEUES | store | {"queues": others | table}))

    await queue.schedule_many(events_of("a", 5))
    with pytest.raises(QueueInUse, match="duebell cancel q --all"):
        await bell.delete_queue("q", force=True)
    with pytest.raises(ConfigError, match=r"gives it no groups.*duebell cancel q --all"):
        await reload()
    with pytest.raises(ConfigError, match="with unordered groups, and the config gives it ordered groups"):
        await reload(q={"groups": {"ordered": True}})
    await queue.cancel_many(all=True)
    await reload()
    assert (await bell.delete_queue("q"))["cancelled"] == 5


async def test_bad_overrides_are_refused(bell):
    with pytest.raises(InvalidRequest, match="rate_limit: expected a rate"):
        await bell.queue("q").set_group("a", rate_limit="fast")
    with pytest.raises(InvalidRequest, match="max_in_flight"):
        await bell.queue("q").set_group("a", max_in_flight=0)
    with pytest.raises(InvalidRequest, match="one event out at a time"):
        await bell.queue("ordered").set_group("a", max_in_flight=2)


@in_memory_and_on_disk
async def test_groups_are_paged_with_the_longest_wait_first(queue):
    for group, ago_ms in {"a/1": 10, "注文": 30, "c": -50, "d": 20, "e": 99}.items():
        await queue.schedule(group, due_ms=START_MS - ago_ms, group=group)
    await queue.schedule("e2", due_ms=START_MS - 15, group="e")
    await queue.cancel("e")
    seen, cursor = [], None
    while cursor or not seen:
        page = await queue.list_groups(limit=2, cursor=cursor)
        seen, cursor = seen + [(group.group, group.lag_ms) for group in page.groups], page.cursor
    assert seen == [("注文", 30), ("d", 20), ("e", 15), ("a/1", 10), ("c", 0)]


async def test_a_reload_changes_the_limits(bell, store):
    queue = bell.queue("q")
    await queue.schedule_many(events_of("a", 5))
    await queue.claim(2)
    queues = QUEUES["queues"] | {"q": {"groups": {"max_in_flight": 2}}}
    await bell.engine.reconfigure(load_config(QUEUES | store | {"queues": queues}))
    assert await queue.claim() == []


@pytest.mark.parametrize(
    ("old", "new"),
    [({}, {"groups": {}}), ({"groups": {}}, {}), ({"groups": {}}, {"groups": {"ordered": True}})],
)
async def test_groups_change_only_while_nothing_is_pending(tmp_path, clock, store, old, new):
    old, new = (store | {"queues": {"q": table}} for table in (old, new))
    async with open_bell(tmp_path, clock, old) as bell:
        await bell.queue("q").schedule("a", due_ms=0)
    with pytest.raises(ConfigError, match=r"queues\.q\.groups: .* only while it has no pending events"):
        async with open_bell(tmp_path, clock, new):
            pass
    async with open_bell(tmp_path, clock, old) as bell:
        queue = bell.queue("q")
        with pytest.raises(ConfigError, match="It has 1"):
            await bell.engine.reconfigure(load_config(new))
        await (await queue.claim()).fail(permanent=True)
        await bell.engine.reconfigure(load_config(new))
        await queue.retry(all=True)
        assert ids(await drain(queue)) == ["a"]


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("table", "error"),
    [
        ({"groups": True}, "groups: expected a table"),
        ({"groups": {"order": True}}, "did you mean ordered"),
        ({"groups": {"ordered": True, "max_in_flight": 2}}, "one event out at a time"),
        ({"groups": {"ordered": True}, "spread": "1m"}, "spread: would shuffle"),
    ],
)
async def test_a_bad_config_names_its_cause(table, error):
    with pytest.raises(ConfigError, match=error):
        load_config({"queues": {"q": table}})
