"""When the embedded store folds before `fold_bytes` have gathered."""

import anyio
import pytest
from msgspec.structs import replace

from duebell_storage import embedded
from duebell_storage.embedded import disk
from duebell_storage.records import QueueSettings
from tests.storage.stores import NOW, commit, event, everything, put, reload, take
from tests.support.waiting import PATIENCE_S

FOLD_BYTES = 2**21
SOME, A_THIRD = 500, 2000
"""So many events weigh more than a small fold, and about a third of `FOLD_BYTES`."""


@pytest.fixture
async def store(tmp_path):
    async with embedded.open_store(tmp_path, embedded.Sizes(fold_bytes=FOLD_BYTES)) as store:
        store.stage_queue("q", QueueSettings())
        await commit(store)
        yield store


async def fill(store, count):
    await put(store, *[event(f"e{number}", NOW.wall_ms) for number in range(count)])
    await commit(store)


async def has_folded(store):
    await store._disk.wait_for_fold()
    return store.backlog_bytes == 0


@pytest.mark.parametrize(("late_ms", "folds"), [(0, True), (10, True), (11, False)])
async def test_a_small_layer_is_folded_only_while_deliveries_are_on_time(store, late_ms, folds):
    await fill(store, SOME)
    assert not await has_folded(store)
    store.put_back("q", await take(store, until_ms=NOW.wall_ms + late_ms, limit=1))
    await commit(store)
    assert await has_folded(store) == folds
    assert len(await everything(store)) == SOME


@pytest.mark.parametrize(
    ("count", "later_ms", "folds"), [(A_THIRD, 1500, True), (A_THIRD, 1499, False), (SOME, 60_000, False)]
)
async def test_what_a_burst_has_left_is_folded_soon_after(store, count, later_ms, folds):
    await fill(store, count)
    await put(store, event("later"))
    await commit(store, replace(NOW, lease_ms=NOW.lease_ms + later_ms))
    assert await has_folded(store) == folds


async def test_folds_are_large_while_a_backup_keeps_the_wal_from_being_emptied(store):
    await store._disk.fold_all()
    async with store.snapshot(lambda: None):
        await fill(store, SOME)
        store.put_back("q", await take(store, until_ms=NOW.wall_ms, limit=1))
        await commit(store)
        assert not await has_folded(store)


async def test_a_large_table_takes_smaller_folds(store, monkeypatch):
    monkeypatch.setattr(disk, "_LARGE_TABLE_BYTES", 1)
    await reload(store)
    await fill(store, A_THIRD)
    assert await has_folded(store)


async def test_a_large_table_slows_schedules_sooner_but_not_the_actor(store, monkeypatch):
    monkeypatch.setattr(disk, "_LARGE_TABLE_BYTES", 1)
    await reload(store)
    async with store._disk._table._writing:  # No fold can end.
        await fill(store, A_THIRD)
        with anyio.fail_after(PATIENCE_S):
            await fill(store, 2 * A_THIRD)
        assert store.congested
