"""However much a call has to do, each turn reads and writes only so many rows and bytes.

The traffic is measured at the store, apart from the turn's own accounts, under a much smaller allowance.
"""

from collections import Counter
from itertools import groupby

import anyio
import msgspec
import pytest

from duebell import Unavailable
from duebell.engine.core import call, chores, due, inbox, turn
from duebell.engine.features import cancelling, states
from duebell.engine.features.deadlines import batches, selections, table
from duebell.engine.features.recurring import series
from duebell.engine.features.scans import Scan
from duebell_storage.protocol import StoreError
from tests.support.deadlines import stored_as_in_format_1
from tests.support.engine import START_MS, eventually, ids, numbered, open_bell

pytestmark = pytest.mark.both_stores

ROWS, BYTES = 400, 200_000
LARGE = "x" * 20_000
FAR_MS = START_MS + 400 * 86_400_000


@pytest.fixture(autouse=True)
def small_allowance(monkeypatch):
    limits = {
        "ALLOWANCE_ROWS": ROWS,
        "ALLOWANCE_BYTES": BYTES,
        "ANSWER_BYTES": BYTES // 2,
        "ROWS_PER_READ": 50,
        "_MOST_PER_STEP": 100,
        "_WATCHED_PER_PART": 12,
        "_ITEMS_PER_TURN": 200,
        "_MOST_ROWS_AT_ONCE": 300,
        "_DEADLINES_PER_PART": 3,
        "_DEADLINES_PER_READ": 12,
        "_BYTES_PER_STEP": BYTES // 8,
        "_CHECKED_AT_ONCE": 12,
    }
    for name, value in limits.items():
        modules = [
            module
            for module in (turn, call, chores, due, inbox, batches, series, selections, table, states)
            if hasattr(module, name)
        ]
        assert modules, name
        for module in modules:
            monkeypatch.setattr(module, name, value)


class Traffic:
    """Of each turn since `watch`."""

    def __init__(self, store, monkeypatch):
        self.turns = []
        self._store, self._monkeypatch = store, monkeypatch

    def watch(self):
        self.turns.append(Counter())
        self._wrap("begin", lambda _: self.turns.append(Counter()))
        self._wrap("load", lambda found: self._count(found.values()))
        self._wrap("take", self._count)
        self._wrap("query", lambda found: self._count(found[0]))
        self._wrap("load_documents", lambda events: self.turns[-1].update(bytes=_size(events)))
        stage = self._store.stage

        def counted(queue, before, after):
            self._count(after.values())
            stage(queue, before, after)

        self._monkeypatch.setattr(self._store, "stage", counted)

    def assert_bounded(self):
        """A stage ends once it has passed its allowance, and a turn has several stages."""
        assert max(each["rows"] for each in self.turns) <= 3 * ROWS
        assert max(each["bytes"] for each in self.turns) <= 3 * BYTES

    def _count(self, events):
        self.turns[-1].update(rows=len(events), bytes=_size(list(events)))

    def _wrap(self, name, note):
        async def wrapped(*arguments, **options):
            note(value := await real(*arguments, **options))
            return value

        real = getattr(self._store, name)
        self._monkeypatch.setattr(self._store, name, wrapped)


def _size(events):
    return sum(len(msgspec.json.encode(event and (event.payload, event.result))) for event in events)


@pytest.fixture
def traffic(bell, monkeypatch):
    return Traffic(bell.store, monkeypatch)


async def together(*calls):
    answers = {}

    async def run(index, call):
        answers[index] = await call

    async with anyio.create_task_group() as tasks:
        for index, each in enumerate(calls):
            tasks.start_soon(run, index, each)
    return [answers[index] for index in sorted(answers)]


def deadlines(total, offsets, **fields):
    before = [f"{hours}h" for hours in range(1, offsets + 1)]
    return [{"id": f"d{number}", "due_ms": FAR_MS, "before": before, **fields} for number in range(total)]


async def test_a_comparison_loads_no_payload_that_cannot_be_equal(queue, traffic):
    await queue.schedule_many(numbered(100, payload=LARGE))
    traffic.watch()
    asked = numbered(100, if_changed=True)
    asked[0]["payload"], asked[1]["payload"] = LARGE, LARGE.upper()
    results = await queue.schedule_many(asked, dry_run=True)
    assert [result.outcome for result in results] == ["exists"] + ["replaced"] * 99
    traffic.assert_bounded()


async def test_many_cancels_by_tag_at_once(queue, traffic):
    await queue.schedule_many({**event, "tags": [f"t{n % 8}"]} for n, event in enumerate(numbered(3200)))
    traffic.watch()
    answers = await together(*(queue.cancel_many(tag=f"t{n}") for n in range(8)))
    assert (list(map(len, answers)), (await queue.status()).counts["cancelled"]) == ([400] * 8, 3200)
    traffic.assert_bounded()


@pytest.mark.parametrize(
    ("crowded", "name", "options"),
    [("other", "cancel_many", {}), ("q", "cancel_many", {"dry_run": True}), ("q", "retry", {})],
    ids=["another queue's cancels", "dry runs", "retries"],
)
async def test_a_long_cancel_does_not_wait_for_a_whole_crowd(bell, queue, crowded, name, options):
    async def act(tag):
        assert len(await getattr(crowd, name)(tag=tag, **options)) == 110
        ended.set()
        order.append(tag)

    async def cancel_once_the_crowd_is_in_line():
        await ended.wait()
        assert len(await queue.cancel_many(tag="own")) == 110
        order.append("own")

    order, ended, crowd = [], anyio.Event(), bell.queue(crowded)
    await crowd.schedule_many({**event, "tags": [f"t{n % 24}"]} for n, event in enumerate(numbered(2640)))
    await (await crowd.claim(2640)).fail("no", permanent=True)
    await queue.schedule_many({"id": n, "delay": "1d", "tags": ["own"]} for n in range(110))
    await together(*(act(f"t{n}") for n in range(24)), cancel_once_the_crowd_is_in_line())
    assert order.index("own") <= 17


async def test_only_four_long_cancels_hold_results_at_a_time(bell, monkeypatch):
    async def find(action, walk, *rest):
        if walk.start != cancelling._START:
            under_way.add(action.request.tag)
            most.append(len(under_way))
        found = await real_find(action, walk, *rest)
        if found.following is None:
            under_way.discard(action.request.tag)
        return found

    for queue in (queues := [bell.queue(name) for name in "abc"]):
        await queue.schedule_many(numbered(300, tags=[f"{queue.name}{n}" for n in range(4)]))
    under_way, most, real_find = set(), [], cancelling._Action._find
    monkeypatch.setattr(cancelling._Action, "_find", find)
    await together(*(q.cancel_many(tag=f"{q.name}{n}", dry_run=True) for q in queues for n in range(4)))
    assert max(most) == 4


async def test_long_lists_of_deadlines_are_gathered_one_at_a_time(bell, monkeypatch):
    """Each holds what it has read until it answers, so memory would grow with the number of callers."""

    async def load(queue, ids):
        loaded.append(queue)
        return await real_load(queue, ids)

    queues, loaded, real_load = [bell.queue(name) for name in "abc"], [], bell.store.load
    for queue in queues:
        await queue.set_deadlines(deadlines(50, 20))
    monkeypatch.setattr(bell.store, "load", load)
    pages = await together(*(queue.list_deadlines() for queue in queues))
    for page in pages:
        assert [each.state for deadline in page.deadlines for each in deadline.reminders] == [
            "scheduled"
        ] * 1000
    assert sorted(name for name, _ in groupby(name for name in loaded if "." not in name)) == ["a", "b", "c"]


async def test_a_long_list_does_not_wait_for_all_those_of_another_queue(bell):
    async def read(name):
        if name == "b":
            await ended.wait()  # By then the others are in line.
        await bell.queue(name).list_deadlines()
        ended.set()
        order.append(name)

    order, ended = [], anyio.Event()
    for name in "ab":
        await bell.queue(name).set_deadlines(deadlines(50, 20))
    await together(*map(read, "aaaaaaaab"))
    assert order.index("b") <= 4


@pytest.mark.parametrize("name", ["list_events", "count", "errors"])
async def test_only_four_scans_hold_events_at_a_time_and_two_for_each_queue(bell, monkeypatch, name):
    async def read(scan):
        under_way.add(scan)
        most.append(len(under_way))
        try:
            return await real_read(scan)
        except StopAsyncIteration:
            under_way.remove(scan)
            raise

    for queue in (queues := [bell.queue(name) for name in "abcdef"]):
        await queue.schedule_many(numbered(3))
        await (await queue.claim()).fail("no", permanent=True)
    under_way, most, real_read = set(), [], Scan.__anext__
    monkeypatch.setattr(Scan, "__anext__", read)
    await together(*(getattr(queues[0], name)(before_ms=FAR_MS) for _ in range(6)))
    assert max(most) == 2
    await together(*(getattr(queue, name)(before_ms=FAR_MS) for queue in queues))
    assert max(most) == 4


async def test_a_small_call_does_not_wait_for_other_queues_large_ones(bell):
    async def note(name, call):
        await call
        order.append(name)

    order, large = [], [bell.queue(f"q{number}") for number in range(6)]
    await together(*(queue.schedule_many(numbered(400)) for queue in large))
    calls = [note("large", queue.list_events(limit=10_000)) for queue in large]
    await together(*calls, note("small", bell.queue("small").claim(1)))
    assert order.index("small") <= 1


@pytest.mark.parametrize(
    "config", [{"queues": {"q": {"notify_queue": "told", "notify_on": ["done"]}, "told": {}}}]
)
async def test_one_ack_of_many_batches_with_its_notices(bell, queue, traffic):
    await queue.schedule_many(numbered(1500))
    held = await queue.claim(1500)
    traffic.watch()
    assert Counter(result.outcome for result in await held.ack()) == {"ok": 1500}
    assert (await bell.queue("told").status()).counts["scheduled"] == 1500
    traffic.assert_bounded()


async def test_reads_of_large_payloads_many_at_once(queue, traffic):
    await queue.schedule_many(events := numbered(60, payload=LARGE))
    traffic.watch()
    assert {event.payload for event in await together(*(queue.get(e["id"]) for e in events))} == {LARGE}
    assert len(await queue.get_ready()) == 60
    traffic.assert_bounded()


@pytest.mark.parametrize("dry_run", [False, True])
async def test_a_small_request_that_takes_many_reminders_away(queue, traffic, dry_run):
    await queue.set_deadlines(deadlines(100, 30))
    traffic.watch()
    results = await queue.set_deadlines([*deadlines(100, 1), *deadlines(1, 1)], dry_run=dry_run)
    assert [(r.id, r.outcome, len(r.reminders)) for r in results] == [
        *((f"d{number}", "replaced", 1) for number in range(100)),
        ("d0", "exists", 1),
    ]
    assert (await queue.status()).counts["scheduled"] == (3000 if dry_run else 100)
    traffic.assert_bounded()


@pytest.mark.parametrize(
    ("total", "offsets", "payload"), [(70, 20, None), (30, 3, LARGE)], ids=["many", "large"]
)
async def test_deadlines_are_found_moved_cancelled_and_deleted_by_tag(
    queue, traffic, monkeypatch, total, offsets, payload
):
    with stored_as_in_format_1(monkeypatch):
        await queue.set_deadlines(deadlines(total, offsets, tags=["t"], payload=payload))
    traffic.watch()
    assert len(await queue.move_deadlines(tag="t", due_ms=FAR_MS + 1)) == total
    assert len(await queue.cancel_many(tag="t")) == total * offsets
    page = await queue.list_deadlines(tag="t")
    assert {reminder.state for deadline in page.deadlines for reminder in deadline.reminders} == {"cancelled"}
    assert len(await queue.delete_deadlines([f"d{n}" for n in range(total // 2)])) == total // 2
    assert len(await queue.delete_deadlines(tag="t")) == total // 2
    traffic.assert_bounded()


async def test_nobody_sees_half_of_a_large_batch_of_deadlines_even_across_a_crash(
    tmp_path, clock, store, monkeypatch
):
    async def commit(reading):
        if bell.store.queues["q"].is_changing and bell.store.counts("q")["scheduled"] > 1:
            await real_commit(reading)
            bell.engine._actor.stop()
            raise StoreError("the power is cut")
        return await real_commit(reading)

    async with open_bell(tmp_path, clock, store) as bell:
        await bell.queue("q").schedule("due", due_ms=0)
        real_commit = bell.store.commit
        monkeypatch.setattr(bell.store, "commit", commit)
        with pytest.raises(Unavailable, match="a part of this call was done"):
            await bell.queue("q").set_deadlines(deadlines(100, 20))
        assert 1 < bell.store.counts("q")["scheduled"] < 2001
        bell.leave_as_a_crash_would()
    async with open_bell(tmp_path, clock, store) as bell:
        status, claimed = await together(bell.queue("q").status(), bell.queue("q").claim())
        assert (status.counts["scheduled"] + status.counts["leased"], ids(claimed)) == (2001, ["due"])


@pytest.mark.parametrize(
    "change", [{"every": "7m"}, {"every": "1m", "payload": "new"}], ids=["timing", "payload"]
)
async def test_a_change_of_a_series_with_a_large_backlog(bell, queue, traffic, change):
    await queue.set_recurring("r", every="1m", catch_up="all", payload=LARGE)
    await bell.advance("100m")
    traffic.watch()
    assert (await queue.set_recurring("r", catch_up="all", **change)).outcome == "replaced"
    assert [event.payload for event in await queue.get_ready()] == [LARGE] * 100
    traffic.assert_bounded()


async def test_a_delete_does_not_overtake_a_change_of_a_series_that_takes_many_turns(bell, queue):
    await queue.set_recurring("r", every="1m", catch_up="all", payload=LARGE)
    await bell.advance("30m")
    changed, deleted = await together(queue.set_recurring("r", every="7m"), queue.delete_recurring("r"))
    assert (changed.outcome, deleted, await queue.get_recurring("r")) == ("replaced", "cancelled", None)


async def test_a_cancel_of_a_reminder_does_not_overtake_its_deadline(bell, queue):
    ahead = [bell.queue("q").schedule_many(numbered(500)) for _ in range(3)]
    *_, cancelled = await together(*ahead, queue.set_deadlines(deadlines(1, 1)), queue.cancel("d0.1h"))
    assert cancelled == "cancelled"


async def test_between_large_batches_a_queue_is_served_and_during_them_its_leases_are(bell, queue):
    async def note(name, call):
        await call
        order.append(name)

    async def meanwhile():
        await eventually(lambda: bell.store.queues["q"].is_changing)
        await together(note("claim", queue.claim()), note("extend", held.extend()))

    await queue.schedule_many(numbered(2))
    order, held = [], await queue.claim(1)
    batches = [note("batch", queue.set_deadlines(deadlines(60, offsets))) for offsets in (20, 21, 22)]
    await together(*batches, meanwhile())
    assert order[:2] == ["extend", "claim"]


async def test_a_batch_that_names_one_deadline_many_times(queue, traffic):
    asked = [deadlines(1, 5, payload=number)[0] for number in range(200)]
    traffic.watch()
    assert [result.outcome for result in await queue.set_deadlines(asked)] == ["created"] + ["replaced"] * 199
    assert ((await queue.get("d0.1h")).payload, len(traffic.turns) > 5) == (199, True)


async def test_a_claim_after_an_outage_stores_little_of_the_backlog_and_loses_none(bell, queue, traffic):
    await together(*(queue.set_recurring(f"r{n}", cron="* * * * *", catch_up="all") for n in range(4)))
    await bell.advance("3d")
    traffic.watch()
    first = await queue.claim(1)
    assert (await queue.status()).counts["scheduled"] <= 4 * 51
    await bell.advance("2m")
    await first.release()
    times = [event.occurrence_ms for event in await queue.get_ready()]
    assert (times == sorted(times), Counter(Counter(times).values())) == (True, {4: 1002})
    traffic.assert_bounded()


@pytest.mark.parametrize("way", ["get_ready", "cancel"])
@pytest.mark.parametrize(("total", "payload"), [(300, None), (40, LARGE)], ids=["many", "large"])
async def test_many_series_move_on_at_once(bell, queue, traffic, total, payload, way):
    await together(*(queue.set_recurring(f"r{n}", every="15m", payload=payload) for n in range(total)))
    await bell.advance("3d")
    traffic.watch()
    if way == "cancel":
        assert len(await queue.cancel_many([f"r{n}.{START_MS + 900_000}" for n in range(total)])) == total
    else:
        assert len(await queue.get_ready()) == total
    assert (await queue.status()).counts["scheduled"] == total
    traffic.assert_bounded()


async def test_many_leases_end_at_once(bell, queue, clock, traffic):
    async def have_ended():
        return (await queue.status()).counts["scheduled"] == 2000

    await queue.schedule_many(numbered(2000))
    await queue.claim(2000)
    traffic.watch()
    clock.advance(30_000)
    await eventually(have_ended)
    traffic.assert_bounded()


async def test_deleting_a_queue_and_its_tables(bell, queue, traffic):
    await queue.schedule_many(numbered(3000, tags=["a"]))
    await queue.set_deadlines(deadlines(600, 1))
    await queue.cancel_many([f"e{number:06}" for number in range(1500)])
    traffic.watch()
    await bell.delete_queue("q", force=True)
    await eventually(lambda: not bell.store.queues)
    assert sum(each["rows"] for each in traffic.turns) >= 2 * 4200
    traffic.assert_bounded()


async def test_cancelling_all_and_its_dry_run(queue, traffic):
    await queue.schedule_many(numbered(2000))
    traffic.watch()
    assert len(await queue.cancel_many(all=True, dry_run=True)) == 2000
    assert len(await queue.cancel_many(all=True)) == 2000
    traffic.assert_bounded()
