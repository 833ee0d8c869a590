from random import Random

import anyio
import pytest

from duebell import State
from duebell_storage.embedded import bulk
from duebell_storage.protocol import StoreError
from duebell_storage.records import Event, QueueSettings
from tests.support.engine import TINY, ids, open_bell


async def load(folder, queue, events, report=lambda *_: None):
    return await anyio.to_thread.run_sync(
        lambda: bulk.bulk_load(folder, queue, events, QueueSettings(), may_create=True, report=report)
    )


def event(id, due_ms=0, payload="null", tags=()):
    return Event(id, State.SCHEDULED, due_ms, f"key-{id}", payload, tags)


async def test_loaded_events_are_like_any_others(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(bulk, "RUN_ROWS", 300)
    random, reports = Random(0), []
    events = [
        event(
            random.randbytes(4).hex(),
            random.randrange(50),
            f'"{n:0{2000 if n % 9 else 1}}"',
            (f"t{n % 100}",),
        )
        for n in range(1000)
    ]
    assert await load(tmp_path, "q", events, lambda *report: reports.append(report)) == 1000
    assert reports[-1] == (3000, 3000)
    async with open_bell(tmp_path, clock, TINY) as bell:
        queue = bell.queue("q")
        assert await queue.schedule(events[1].id, due_ms=0, if_absent=True) == "exists"
        assert sorted(ids(await queue.cancel_many(tag="t0"))) == sorted(ids(events[::100]))
        expected = sorted((e.due_ms, e.id, e.payload.strip('"')) for e in events if e.tags != ("t0",))
        assert [(e.due_ms, e.id, e.payload) for e in await queue.get_ready()] == expected
        assert (await queue.status()).counts["done"] == 990


async def test_other_queues_keep_what_they_had_even_in_the_journal(tmp_path, clock):
    async with open_bell(tmp_path, clock) as bell:
        await bell.queue("first").schedule("a", due_ms=0, payload="f" * 2000)
        await bell.queue("second").pause()
        bell.leave_as_a_crash_would()
    for name in ("second", "third"):
        await load(tmp_path, name, [event("a", payload=f'"{name[0] * 2000}"')])
    async with open_bell(tmp_path, clock) as bell:
        assert [status.paused for status in await bell.queues()] == [False, True, False]
        assert [
            (await bell.queue(name).get("a")).payload[0] for name in ("first", "second", "third")
        ] == list("fst")


def interrupted():
    yield event("a")
    raise KeyError


@pytest.mark.parametrize(
    ("queue", "events", "error", "message"),
    [
        ("new", lambda: [event("a", 1), event("b"), event("a", 2)], StoreError, "the id a is given twice"),
        ("old", lambda: [event("b")], StoreError, "already holds 1 events"),
        ("new", interrupted, KeyError, None),
    ],
)
async def test_a_load_that_fails_changes_nothing(tmp_path, queue, events, error, message):
    await load(tmp_path, "old", [event("a")])
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(error, match=message):
        await load(tmp_path, queue, events())
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


async def test_a_running_daemons_folder_is_refused(bell, tmp_path):
    with pytest.raises(StoreError, match="in use by another Duebell"):
        await load(tmp_path / "data", "q", [event("a")])
