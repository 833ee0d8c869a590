"""Where heap, overlay and table meet. The sizes are tiny, so that a few events cross every edge."""

import anyio
import pytest

from duebell_storage.embedded.journal import Journal
from duebell_storage.embedded.table import Table
from tests.support.engine import TINY, configured, eventually, ids, numbered, open_bell

HEAP_ONLY = {"storage": {"heap_events": 4}}
"""Folds happen only when the test asks."""


async def fold(bell):
    await bell.store._disk.fold_all()


def spaced(total, **fields):
    return [{"id": f"e{number:02}", "due_ms": 10 * number, **fields} for number in range(total)]


class Gate:
    """Holds a method's callers, before or after its work, until it is opened."""

    def __init__(self, monkeypatch, owner, name, *, after):
        self.reached, self.opened = anyio.Event(), anyio.Event()
        real = getattr(owner, name)

        async def held(*arguments, **options):
            result = await real(*arguments, **options) if after else None
            self.reached.set()
            await self.opened.wait()
            return result if after else await real(*arguments, **options)

        monkeypatch.setattr(owner, name, held)


@pytest.fixture
async def gate(monkeypatch, bell):
    gates = []
    yield (
        lambda owner, name, after=False: (
            gates.append(Gate(monkeypatch, owner, name, after=after)) or gates[-1]
        )
    )
    for gate in gates:
        gate.opened.set()


@configured(HEAP_ONLY)
@pytest.mark.parametrize("folded", [False, True])
async def test_a_late_insert_does_not_overtake_evicted_events(bell, queue, folded):
    await queue.schedule_many(spaced(20))
    if folded:
        await fold(bell)
    assert ids(await queue.get_ready(limit=1)) == ["e00"]
    await queue.schedule("late", due_ms=155)
    expected = [f"e{number:02}" for number in range(1, 20)]
    assert ids(await queue.get_ready()) == [*expected[:15], "late", *expected[15:]]


@configured(HEAP_ONLY)
async def test_the_horizon_can_fall_inside_one_millisecond(bell, queue):
    await queue.schedule_many({"id": id, "due_ms": 5} for id in "bdfhjlnp")
    await fold(bell)
    await queue.schedule_many({"id": id, "due_ms": 5} for id in "acegikmo")
    assert [(await queue.claim(1))[0].id for _ in range(16)] == list("abcdefghijklmnop")


@configured({"storage": {"heap_events": 100}})
async def test_a_paused_queue_does_not_crowd_out_the_others(bell, queue):
    await bell.queue("small").schedule_many({"id": f"e{n}", "delay_ms": 1000} for n in range(10))
    await queue.pause()
    await queue.schedule_many(numbered(5000))
    await bell.settle()
    assert len(bell.store._front) <= 100
    assert len(bell.store._lines("small")["scheduled"].events) == 10


@configured(HEAP_ONLY)
async def test_a_refill_sees_what_only_the_overlay_knows(bell, queue):
    await queue.schedule_many(spaced(12))
    await fold(bell)
    await queue.cancel_many(f"e{number:02}" for number in range(2, 9))
    await queue.schedule("e09", due_ms=10**15)
    await queue.schedule("e11", due_ms=95)
    assert ids(await queue.get_ready()) == ["e00", "e01", "e11", "e10"]


@configured(HEAP_ONLY)
async def test_a_fold_that_ends_during_a_read_does_not_bring_back_a_cancelled_event(bell, queue, gate):
    await queue.schedule_many(spaced(8))
    await fold(bell)
    await queue.cancel("e05")
    read, ready = gate(Table, "page", after=True), []

    async def get_ready():
        ready.extend(await queue.get_ready())

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(get_ready)
        await read.reached.wait()
        await fold(bell)
        read.opened.set()
    assert ids(ready) == ["e00", "e01", "e02", "e03", "e04", "e06", "e07"]


@configured(HEAP_ONLY, retention="1s")
async def test_a_purged_event_stays_gone_while_the_table_still_has_it(bell, queue):
    await queue.schedule("a", due_ms=0)
    await queue.get_ready()
    await queue.schedule_many({"id": f"far{n}", "due_ms": 10**15} for n in range(10))
    await fold(bell)
    await bell.advance("2s")
    assert await queue.get("a") is None
    assert await queue.schedule("a", due_ms=0, if_absent=True) == "created"
    await fold(bell)
    assert ids(await queue.get_ready()) == ["a"]


@configured(HEAP_ONLY)
@pytest.mark.parametrize("table_has_it", [False, True])
async def test_reads_and_writes_go_on_and_are_right_during_a_fold(bell, queue, gate, table_has_it):
    await queue.schedule_many(spaced(10, payload="x" * 2000))
    await fold(bell)
    await queue.cancel("e07")
    await queue.schedule("e10", due_ms=100, payload="y" * 2000)
    write = gate(Table, "write", after=table_has_it)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(fold, bell)
        await write.reached.wait()
        await queue.schedule("e08", due_ms=10**15)
        assert (await queue.status()).overdue == 9
        ready = await queue.get_ready()
        write.opened.set()
    assert [(event.id, event.payload[0]) for event in ready[-3:]] == [
        ("e06", "x"),
        ("e09", "x"),
        ("e10", "y"),
    ]


async def test_a_crash_between_a_fold_and_its_trim_replays_nothing_twice(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(Journal, "trim", lambda *_, **__: anyio.lowlevel.checkpoint())
    async with open_bell(tmp_path, clock) as bell:
        await bell.queue("q").schedule_many(spaced(3))
        await bell.queue("q").get_ready(now_ms=0)
    async with open_bell(tmp_path, clock) as bell:
        assert bell.store._disk.layer.weight == 0
        assert ids(await bell.queue("q").get_ready()) == ["e01", "e02"]


@configured(HEAP_ONLY)
async def test_the_journal_is_trimmed_only_after_the_fold_is_on_disk(bell, queue, gate):
    async def entries():
        return len(await bell.store._disk.journal._database.run("SELECT number FROM entries"))

    for event in spaced(5):
        await queue.schedule(**event)
    write = gate(Table, "write", after=True)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(fold, bell)
        await write.reached.wait()
        assert await entries() == 5
        write.opened.set()
    assert await entries() == 1


@configured({"storage": {"fold_bytes": 100_000}})
async def test_when_the_fold_falls_behind_writers_wait_and_deliveries_and_cancels_do_not(bell, queue, gate):
    write, scheduled = gate(Table, "write"), []

    async def schedule():
        for event in numbered(1000):
            scheduled.append(await queue.schedule(**event))

    async def cancel(id):
        outcomes.append(await queue.cancel(id))

    outcomes = []
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(schedule)
        await eventually(lambda: bell.store.congested and bell.engine._actor.inbox.deferrable.waiting)
        held_at = len(scheduled)
        tasks.start_soon(cancel, f"e{held_at:06}")
        assert ids(await (await queue.claim(1)).ack()) == ["e000000"]
        assert await queue.cancel("e000001") == "cancelled"
        assert (len(scheduled), outcomes) == (held_at, [])
        write.opened.set()
    assert (len(scheduled), outcomes) == (1000, ["cancelled"])


@configured(TINY)
async def test_only_the_writer_can_change_or_checkpoint_the_table(bell):
    assert await bell.store._disk._table._reader.run("PRAGMA query_only") == [(1,)]
