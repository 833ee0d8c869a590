"""The list of queues reads many at once, and says of each what its own status says."""

import pytest

from duebell.engine.core import turn
from duebell.engine.features import queues
from tests.support.engine import START_MS, numbered, open_bell

pytestmark = pytest.mark.both_stores

KINDS = {
    "once": {"once": True},
    "groups": {"groups": {"max_in_flight": 1}},
    "rate": {"rate_limit": "2/1h"},
    "flight": {"max_in_flight": 2},
}
CONFIG = {"auto_create_queues": True, "queues": KINDS}


async def assert_same_as_each_status(bell, names):
    listed = await bell.queues()
    assert listed == [await bell.queue(name).status() for name in sorted(names)]


async def test_the_list_agrees_with_each_status_wherever_the_events_are(tmp_path, clock, store, monkeypatch):
    monkeypatch.setattr(queues, "_MOST_PER_TURN", 4)
    monkeypatch.setattr(queues, "MAX_OVERDUE", 4)
    monkeypatch.setattr("duebell_storage.embedded.disk._FEW_CHANGES", 5)
    names = [*KINDS, "empty", "later", "drained", "paused", "moved"]
    async with open_bell(tmp_path, clock, CONFIG | store) as bell:
        await bell.queue("empty").resume()
        await bell.queue("paused").pause()
        for name in set(names) - {"empty"}:
            first_ms = START_MS + (100 if name == "later" else -100)
            events = [{"id": f"e{n}", "due_ms": first_ms + n} for n in range(6 if name == "drained" else 5)]
            await bell.queue(name).schedule_many(events)
        await assert_same_as_each_status(bell, names)
    async with open_bell(tmp_path, clock, CONFIG | store) as bell:
        await assert_same_as_each_status(bell, names)
        for name in KINDS:
            await bell.queue(name).claim(2)
        await bell.queue("drained").get_ready()
        await bell.queue("moved").reschedule("e0", delay="1h")
        await bell.queue("moved").cancel("e1")
        await bell.queue("later").schedule("sooner", due_ms=START_MS)
        await assert_same_as_each_status(bell, names)
        reasons = {status.name: status.blocked_by for status in await bell.queues()}
        assert [reasons[name] for name in KINDS] == ["no_consumer", "groups", "rate_limit", "max_in_flight"]


async def test_a_turn_reads_many_small_queues_or_few_large_ones(bell, monkeypatch):
    sizes = {f"a{n}": 1 for n in range(8)} | {"b": 150, "c": 150, "d": 300}
    for name, size in sizes.items():
        await bell.queue(name).schedule_many(numbered(size))
    reads, backlogs = [], bell.store.backlogs

    async def noting(names, **options):
        reads.append(list(names))
        return await backlogs(names, **options)

    monkeypatch.setattr(bell.store, "backlogs", noting)
    monkeypatch.setattr(turn, "ALLOWANCE_ROWS", 400)
    monkeypatch.setattr(turn, "_COUNTED_PER_ROW", 1)
    assert {status.name: status.overdue for status in await bell.queues()} == sizes
    assert reads == [list(sizes)[:-2], ["c"], ["d"]]
