"""A folder as a kill leaves it, with its WALs. A copy of an idle store's open files is just that."""

import shutil
import sqlite3

import anyio
import pytest

from duebell_storage.embedded import Sizes, files, open_store
from duebell_storage.embedded.bulk import bulk_load
from duebell_storage.embedded.checks import check_folder
from duebell_storage.protocol import StoreError
from duebell_storage.records import QueueSettings
from tests.storage.stores import NOW, event, everything, put
from tests.storage.test_files import refusal


async def run_and_kill(folder, *ids, is_frozen=False):
    """Each id gets a commit and a fold. With `is_frozen` no checkpoint follows, as if the kill came first."""
    async with open_store(folder, Sizes()) as store:
        store.stage_queue("q", QueueSettings())
        store._disk._table._is_frozen = is_frozen
        for id in ids:
            await put(store, event(id, payload="1" * 1000))
            await store.commit(NOW)
            await store._disk.fold_all()
        killed = shutil.copytree(folder, folder.with_name("killed"))
    shutil.rmtree(folder)
    killed.rename(folder)


async def stored(folder):
    async with open_store(folder, Sizes()) as store:
        return "".join(event.id for event in await everything(store))


@pytest.fixture
async def folder(tmp_path):
    await run_and_kill(tmp_path / "data", "a")
    assert await stored(tmp_path / "data") == "a"
    return tmp_path / "data"


@pytest.mark.parametrize("is_frozen", [False, True])
async def test_an_older_table_beside_the_wal_is_refused_and_the_right_one_still_works(folder, is_frozen):
    table = folder / "events.db"
    older = table.read_bytes()
    await run_and_kill(folder, "b", "c")
    await run_and_kill(folder, "d", "e", is_frozen=is_frozen)
    right = table.read_bytes()
    table.write_bytes(older)
    for _ in range(2):
        assert "events.db ends at entry 1 but had reached" in await refusal(folder)
    with pytest.raises(StoreError, match="older copy"):
        await anyio.to_thread.run_sync(check_folder, folder)
    table.write_bytes(right)
    assert await stored(folder) == "abcde"


async def test_an_older_wal_beside_the_table_is_refused(folder):
    await run_and_kill(folder, "b")
    older = (folder / "events.db-wal").read_bytes()
    await run_and_kill(folder, "c")
    (folder / "events.db-wal").write_bytes(older)
    assert "events.db-wal is an older copy" in await refusal(folder)


async def test_another_stores_table_beside_the_wal_is_refused(folder, tmp_path):
    await run_and_kill(folder, "b")
    await run_and_kill(tmp_path / "theirs", "x", "y")
    shutil.copy(tmp_path / "theirs/events.db", folder)
    assert "different stores" in await refusal(folder)


async def test_a_checkpoint_that_got_only_as_far_as_the_first_page_is_no_older_copy(folder):
    older = (folder / "events.db").read_bytes()
    await run_and_kill(folder, "b" * 200)
    newer = (folder / "events.db").read_bytes()
    (folder / "events.db").write_bytes(newer[:8192] + older[8192:])
    assert await stored(folder) == "a" + "b" * 200


async def test_a_table_from_before_a_bulk_load_is_refused(folder):
    older = (folder / "events.db").read_bytes()
    await anyio.to_thread.run_sync(
        lambda: bulk_load(folder, "new", [event("x")], QueueSettings(), may_create=True, report=max)
    )
    (folder / "events.db").write_bytes(older)
    assert "older copy" in await refusal(folder)


async def test_the_wal_does_not_grow_over_repeated_kills(folder):
    sizes = []
    for id in "bcdefg":
        await run_and_kill(folder, id)
        sizes.append((folder / "events.db-wal").stat().st_size)
    assert sizes[-1] < 2 * sizes[0]


async def test_both_files_ask_for_a_full_sync(folder):
    async with files.open_files(folder, None) as (journal, table):
        assert [await each.run("PRAGMA fullfsync") for each in (journal._database, table.writer)] == [
            [(1,)]
        ] * 2


async def test_a_sqlite_that_is_too_old_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    assert "is too old, as Duebell needs 3.32 or later" in await refusal(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["lock"]


async def test_a_sqlite_with_a_low_limit_is_named(tmp_path, monkeypatch):
    def connect(*arguments, real=sqlite3.connect, **options):
        database = real(*arguments, **options)
        database.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return database

    monkeypatch.setattr(sqlite3, "connect", connect)
    assert "SQLITE_MAX_VARIABLE_NUMBER of 999, and Duebell needs 28,672" in await refusal(tmp_path)
