"""The front holds a bounded number of bytes, and a store reads little more than it is asked for."""

import msgspec
import pytest

from duebell_storage.embedded import Sizes, open_store
from duebell_storage.embedded.front import BYTES_PER_EVENT
from duebell_storage.embedded.index import Index
from duebell_storage.embedded.table import Table
from duebell_storage.protocol import Query
from duebell_storage.records import ORDINARY, Attempt, Ending, QueueSettings, State
from tests.storage.stores import commit, event, open_kind, put, reload, take
from tests.support.engine import ids

HEAP_EVENTS = 400
HEAP_BYTES = HEAP_EVENTS * BYTES_PER_EVENT
FAILURE = Attempt(number=1, started_ms=0, ended_ms=0, ending=Ending.FAILED, error="e" * 500)
LARGE = {"payload": "1" * 1200, "result": "2" * 1200, "history": (FAILURE,) * 10}


def series(total, state=State.SCHEDULED, **fields):
    return [event(f"{state}{number:04}", number, state, **fields) for number in range(total)]


def size_of(events):
    return len(msgspec.json.encode(list(events)))


def held(store, queue="q"):
    return [event for line in store._lines(queue).values() for event in line.events.values()]


@pytest.fixture
async def store(tmp_path):
    async with open_store(tmp_path, Sizes(heap_events=HEAP_EVENTS)) as store:
        store.stage_queue("q", QueueSettings())
        yield store


@pytest.fixture
def read(monkeypatch):
    """Every record that has been read from the table."""
    records = []

    def watched(method):
        async def call(*arguments, **options):
            records.extend(found := await method(*arguments, **options))
            return found

        return call

    monkeypatch.setattr(Table, "page", watched(Table.page))
    monkeypatch.setattr(Table, "find", watched(Table.find))
    return records


async def put_in_table(store, events):
    await put(store, *events)
    await commit(store)
    await reload(store)


@pytest.mark.parametrize(
    "fields", [LARGE, {"payload": "😀" * 1200}, {"tags": tuple(f"{n:0200}" for n in range(16))}]
)
async def test_the_front_keeps_to_its_bytes_and_what_it_evicts_still_comes_in_order(store, fields):
    await put(store, *(events := series(300, **fields)))
    await commit(store)
    assert HEAP_BYTES / 2 < size_of(held(store)) <= HEAP_BYTES
    assert await take(store) == events


async def test_small_events_may_fill_the_front_to_its_count(store):
    await put(store, *series(HEAP_EVENTS, payload="1" * 1000))
    await commit(store)
    assert len(held(store)) == HEAP_EVENTS


async def test_a_queue_of_large_records_does_not_crowd_out_one_that_has_more_small_ones(store):
    store.stage_queue("small", QueueSettings())
    await put(store, *series(250), queue="small")
    await put(store, *series(100, **LARGE))
    await commit(store)
    assert len(held(store, "small")) == 250
    assert size_of(held(store) + held(store, "small")) <= HEAP_BYTES


async def test_a_refill_of_large_records_reads_only_its_share_of_bytes(store, read):
    await put_in_table(store, events := series(200, **LARGE))
    for expected in events[:60]:
        read.clear()
        assert await take(store, limit=1) == [expected]
        await put(store, deleting=[expected.id])
        await commit(store)
        assert size_of(read) < HEAP_BYTES / 3


async def test_a_refill_of_small_records_reads_ahead(store, read):
    await put_in_table(store, events := series(300))
    assert await take(store, limit=20) + await take(store, limit=1) == events[:21]
    read.clear()
    assert (await take(store, limit=90), read) == (events[21:111], [])


@pytest.mark.parametrize("tag", [None, "t"])
@pytest.mark.parametrize("states", [[State.DEAD], ORDINARY])
@pytest.mark.parametrize("limit", [1, 20])
async def test_a_query_reads_no_more_than_its_page_and_the_next_record(store, read, limit, states, tag):
    await put_in_table(store, [each for state in ORDINARY for each in series(50, state, tags=("t",))])
    page, _ = await store.query("q", Query(states=states, tag=tag, limit=limit))
    assert len(page) == limit <= len(read) <= limit + 1


async def test_a_query_reads_nothing_that_is_due_after_its_end(store, read):
    await put_in_table(store, events := series(50))
    assert await store.query("q", Query(states=ORDINARY, until_ms=2, limit=40)) == (events[:3], None)
    assert len(read) == 3


async def test_rows_that_the_overlay_has_replaced_are_skipped_without_reading_their_records(store, read):
    await put_in_table(store, events := series(1000))
    kept = events[199::200]
    await put(store, deleting=set(ids(events)) - set(ids(kept)))
    read.clear()
    assert await store.query("q", Query(states=ORDINARY, limit=3)) == (kept[:3], (kept[3].due_ms, kept[3].id))
    assert len(read) <= 2 * 4


@pytest.mark.parametrize("tag", [None, "t"])
async def test_only_the_first_page_scans_the_overlay(store, monkeypatch, tag):
    def matching(self, records):
        examined.extend(records := list(records))
        return real(self, records)

    examined, real = [], Index._matching
    monkeypatch.setattr(Index, "_matching", matching)
    await put(store, *(events := series(3000, tags=("t",))))
    page, following = await store.query("q", Query(states=ORDINARY, tag=tag, limit=100))
    for start in range(100, 500, 100):
        await put(store, *(event(id, 0, State.CANCELLED) for id in ids(page)))
        examined.clear()
        page, following = await store.query(
            "q", Query(states=[State.SCHEDULED], tag=tag, start=following, limit=100)
        )
        assert page == events[start : start + 100]
        assert len(examined) < 300


async def test_the_last_due_time_takes_a_few_steps_however_many_events_there_are(store):
    await put_in_table(store, series(2000, tags=("t",)) + series(2000, State.DEAD, tags=("t",)))
    steps = []
    await store._disk._table._reader._connection.set_progress_handler(lambda: steps.append(1), 1)
    assert [await store.last_due_ms("q", ORDINARY, tag=tag) for tag in (None, "t", "u")] == [1999, 1999, None]
    assert 0 < len(steps) < 500


@pytest.mark.parametrize("tag", [None, "t"])
async def test_postgresql_reads_a_few_rows_for_a_short_page_and_for_the_last_due_time(
    postgres, monkeypatch, request, tmp_path, tag
):
    rows_read = """
        SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
        WHERE relnamespace = 'duebell'::regnamespace"""
    # In the database that tests share, the count depends on the dead rows and statistics that others left.
    monkeypatch.setattr(postgres, "emptied_database", postgres.new_database)
    queue = f"read-sizes-{tag}"
    async with open_kind("postgres", request, tmp_path) as store:
        store.stage_queue(queue, QueueSettings())
        await put(store, *series(1000, tags=("t",)), *series(1000, State.DEAD, tags=("t",)), queue=queue)
        await commit(store)
        [(before,)] = await store._session.run(rows_read)
        assert await store.last_due_ms(queue, ORDINARY, tag=tag) == 999
        page, _ = await store.query(queue, Query(states=ORDINARY, tag=tag, limit=2))
        [(after,)] = await store._session.run(rows_read)
    assert ids(page) == ["dead0000", "scheduled0000"]
    assert 0 < after - before < 200
