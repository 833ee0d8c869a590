"""Damage that hides rows from a read, and how monitoring comes to see any damage."""

import anyio
import pytest

import duebell
from tests.server.test_monitoring import scrape
from tests.storage.test_files import run_sql
from tests.support.daemon import Daemon
from tests.support.engine import START_MS, TINY, numbered, open_bell

HIDE = "DELETE FROM events WHERE id >= 'e000020'"


@pytest.fixture
async def folder(tmp_path, clock):
    async with open_bell(tmp_path / "data", clock) as bell:
        await bell.queue("q").schedule_many(numbered(30, due_ms=START_MS, tags=["t"]))
    return tmp_path / "data"


async def listed(queue, between=anyio.lowlevel.checkpoint, **options):
    count, cursor = 0, None
    while True:
        page = await queue.list_events(cursor=cursor, **options)
        count += len(page.events)
        if (cursor := page.cursor) is None:
            return count
        await between()


@pytest.mark.parametrize("options", [{"limit": 100}, {"limit": 7}, {"limit": 7, "state": "scheduled"}])
async def test_a_list_that_ends_early_reports_the_damage(folder, clock, caplog, options):
    run_sql(folder / "events.db", HIDE)
    async with open_bell(folder, clock, TINY) as bell:
        assert not (await bell.queue("q").status()).store_damaged
        assert await listed(bell.queue("q"), **options) == 20
        assert (await bell.queue("q").status()).store_damaged
    assert "a list of queue q has ended with fewer events" in caplog.text


async def test_a_list_that_is_filtered_or_whose_queue_changes_is_not_taken_for_damage(folder, clock):
    async with open_bell(folder, clock, TINY) as bell:
        queue = bell.queue("q")
        assert await listed(queue, lambda: queue.schedule("early", due_ms=0), limit=7) == 30
        assert await listed(queue, limit=7, tag="t") == 30
        assert await listed(queue, limit=7, from_ms=1) == 30
        assert await listed(queue, limit=7, to_ms=1) == 1
        await queue.claim(10)
        assert await listed(queue, lambda: queue.list_events(limit=2), limit=7) == 31
        assert await listed(queue, limit=7) == 31
        assert not (await queue.status()).store_damaged


async def test_hidden_leases_are_noticed_and_a_reload_does_not_forget_it(folder, clock, caplog):
    async with open_bell(folder, clock) as bell:
        await bell.queue("q").claim()
    run_sql(folder / "events.db", HIDE)
    async with open_bell(folder, clock) as bell:
        await bell.advance("1m")
        await bell.store.reload()
        assert bell.engine.is_damaged
    assert "queue q has leased events that cannot be read" in caplog.text


def bend_a_cell_pointer(folder):
    data = bytearray((folder / "events.db").read_bytes())
    page = data.index(b'["e000010"') // 8192 * 8192
    data[page + 8 + 2 * 10] = 0
    (folder / "events.db").write_bytes(data)


async def test_a_queue_with_a_damaged_page_still_has_a_status_and_can_be_paused(folder, clock):
    bend_a_cell_pointer(folder)
    async with open_bell(folder, clock) as bell:
        bell.expects_faults = True
        with pytest.raises(duebell.DuebellError, match=r"events\.db is damaged: database disk image"):
            await bell.queue("q").claim()
        status = await bell.queue("q").pause()
        assert (status.paused, status.store_damaged, status.counts["scheduled"]) == (True, True, 30)


@pytest.mark.long
@pytest.mark.parametrize("harm", [lambda folder: run_sql(folder / "events.db", HIDE), bend_a_cell_pointer])
async def test_damage_shows_in_the_first_status_and_in_a_metric_and_the_daemon_stays_healthy(folder, harm):
    harm(folder)
    with Daemon(folder.parent) as daemon:
        assert daemon.request("GET", "/v1/queues/q").json["store_damaged"]
        assert "The store is damaged" in daemon.cli("status").stdout
        assert scrape(daemon)["duebell_store_damaged",] == 1
        assert daemon.request("GET", "/healthz").status == 200
