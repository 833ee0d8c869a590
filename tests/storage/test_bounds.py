"""Memory, disk and work do not grow with what is stored."""

import gc
import shutil
import sqlite3
import tracemalloc
from contextlib import closing
from random import Random

import anyio
import pytest

from tests.benchmarks.measures import peak_memory_mb
from tests.support.engine import configured, ids, numbered, open_bell

SMALL = {"storage": {"heap_events": 200, "fold_bytes": 500_000}}
MONTH_MS = 30 * 86_400_000


def batch(part, size=1000, **fields):
    return [{"id": f"p{part}-{number}", "delay_ms": MONTH_MS + number, **fields} for number in range(size)]


def size_of(folder, pattern="*.db*"):
    return sum(path.stat().st_size for path in folder.glob(pattern))


@configured(SMALL)
@pytest.mark.parametrize(("size", "payload"), [(500, "x" * 1000), (2, "x" * 250_000)], ids=["1KB", "250KB"])
async def test_memory_stays_flat_under_events_due_next_month_and_one_due_now_is_handed_out(
    bell, queue, size, payload
):
    tracemalloc.start()
    try:
        for part in range(60):
            await queue.schedule_many(batch(part, size, payload=payload))
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 6e6, "of the 30 MB that were stored"
    await queue.schedule("now", delay="0s")
    assert ids(await queue.claim()) == ["now"]


async def test_a_restart_replays_only_a_bounded_tail(tmp_path, clock):
    async with open_bell(tmp_path, clock, SMALL) as bell:
        for part in range(100):
            await bell.queue("q").schedule_many(batch(part, 200))
        bell.leave_as_a_crash_would()
    async with open_bell(tmp_path, clock, SMALL) as bell:
        assert bell.store._disk.layer.weight < 5 * SMALL["storage"]["fold_bytes"]
        assert (len(bell.store._front), (await bell.queue("q").status()).counts["scheduled"]) == (0, 20_000)


@pytest.mark.long
@configured(SMALL)
async def test_disk_use_and_the_wals_level_off_as_the_same_events_move_beside_a_slow_listing(
    bell, queue, tmp_path
):
    async def list_slowly(cursor=None):
        while True:
            cursor = (await queue.list_events(limit=5, cursor=cursor)).cursor
            await anyio.sleep(0.1)

    random, sizes, wals = Random(0), [], []
    await queue.resume()
    bell.spawn(list_slowly)
    for _ in range(100):
        await queue.schedule_many({**event, "due_ms": random.randrange(10**15)} for event in numbered(10_000))
        sizes.append(size_of(tmp_path / "data"))
        wals.append(size_of(tmp_path / "data", "*-wal"))
    assert sizes[-1] < 1.3 * sizes[29]
    assert max(wals) < 32e6


@pytest.mark.long
def test_a_daemon_holds_a_million_events_of_1_kb_in_300_mb_and_hands_out_one_that_is_due_now(daemon):
    with daemon.connect_sync() as bell:
        queue = bell.queue("q")
        for part in range(500):
            queue.schedule_many(batch(part, 2000, payload="x" * 1000))
        queue.schedule("now", delay="0s")
        assert ids(queue.claim()) == ["now"]
    assert peak_memory_mb(daemon.process.pid) < 300
    daemon.kill()
    shutil.rmtree(daemon.data)


async def test_purged_events_give_their_space_to_new_ones(tmp_path, clock):
    sizes = []
    for part in range(4):
        async with open_bell(tmp_path, clock, {**SMALL, "defaults": {"retention": "1h"}}) as bell:
            for events in (batch(part, 3000, tags=["t"]), batch(f"large{part}", 300, payload="x" * 5000)):
                await bell.queue("q").schedule_many(events)
            await bell.queue("q").get_ready(now_ms=10**18)
            while (await bell.queue("q").status()).counts["done"]:
                await bell.advance("2h")
        sizes.append(size_of(tmp_path, "events.db"))
    assert sizes[-1] < 1.5 * sizes[0]
    with closing(sqlite3.connect(tmp_path / "events.db")) as table:
        names = ("events", "ids", "tags", "documents")
        assert [table.execute(f"SELECT count(*) FROM {name}").fetchone() for name in names] == [(0,)] * 4


async def work_for_everyday_calls(folder, clock, bystanders):
    """SQLite's own count of its steps, in hundreds, beside this many events that no call names."""
    steps = 0

    def count():
        nonlocal steps
        steps += 1

    config = {"storage": {"heap_events": 40}}
    async with open_bell(folder, clock, config) as bell:
        queue = bell.queue("q")
        await queue.schedule_many(numbered(bystanders, tags=["old"]))
        await queue.get_ready()
        await queue.schedule_many(batch("far", bystanders, tags=["many"]))
        await queue.schedule_many(batch("few", 5, tags=["few"], payload="x" * 2000))
        await queue.schedule_many({"id": f"due{n}", "due_ms": 1} for n in range(30))
    async with open_bell(folder, clock, config) as bell:
        queue, table = bell.queue("q"), bell.store._disk._table
        for database in (table.writer, table._reader):
            await database._connection.set_progress_handler(count, 100)
        assert (await queue.status()).overdue == 30
        assert len(await queue.cancel_many(tag="few")) == 5
        await queue.claim(10, lease="1s")
        await bell.store._disk.fold_all()
        await bell.advance("1s")
        await (await queue.claim()).ack()
        await queue.schedule("pfew-1", due_ms=5)
        await queue.list_events(limit=10)
    return steps


async def test_status_cancel_by_tag_delivery_and_the_fold_never_scan(tmp_path, clock):
    few, many = [await work_for_everyday_calls(tmp_path / str(n), clock, n) for n in (200, 10_000)]
    assert 0 < many < 1.2 * few
