"""Older physical copies of a database, which keep its system identifier and its timeline."""

from contextlib import asynccontextmanager

import pytest

from duebell.config import load_config
from duebell.engine import open_engine
from duebell.wire import requests
from duebell.wire.operations import CONFIRM_DATABASE, PAUSE, RESUME
from duebell_storage.cluster import joining
from tests.cluster.test_sharing import ONCE
from tests.support.postgres import Postgres


@asynccontextmanager
async def engine_on(folder, url):
    """On the database's own clock, as a daemon is."""
    async with open_engine(folder, load_config(ONCE | {"store": url})) as engine:
        yield engine


async def is_held(folder, url):
    """Unless it is held, this makes a commit."""
    async with engine_on(folder, url) as engine:
        if (await engine.call(PAUSE, "q", requests.Nothing(), "")).paused_for == "database":
            return True
        await engine.call(RESUME, "q", requests.Nothing(), "")
        return False


@pytest.mark.long
async def test_a_database_that_was_made_from_a_template_is_held(postgres, tmp_path):
    url = postgres.new_database()
    assert not await is_held(tmp_path / "one", url)
    name = url.rpartition("/")[2]
    postgres.ask(f"CREATE DATABASE copy_of_{name} TEMPLATE {name}")
    assert await is_held(tmp_path / "another", postgres.url(f"copy_of_{name}"))
    assert not await is_held(tmp_path / "one", url)


@pytest.mark.long
async def test_an_older_copy_of_the_files_is_held_once_and_a_restart_or_a_whole_copy_is_not(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    with Postgres("fsync=off") as server:
        url = server.url()
        assert not await is_held(first, url)
        server.snapshot()
        server.go_back()
        assert not await is_held(first, url)
        server.crash()
        server.start()
        assert [await is_held(first, url), await is_held(second, url)] == [False, False]
        server.go_back()
        assert await is_held(first, url)
        async with engine_on(first, url) as engine:
            await engine.call(CONFIRM_DATABASE, "", requests.Confirm(lost=False), "")
        assert [await is_held(second, url), await is_held(first, url)] == [False, False]


async def test_a_note_that_proves_nothing_holds_nothing(postgres, tmp_path, monkeypatch):
    url, folder = postgres.emptied_database(), tmp_path / "data"
    assert [await is_held(folder, url), await is_held(tmp_path / "other", url)] == [False, False]
    # Only the newest daemon's row is kept.
    monkeypatch.setattr(joining, "_OLDEST_KEPT_MS", "SELECT max(wall_ms) FROM duebell.daemons")
    assert [await is_held(tmp_path / "other", url), await is_held(folder, url)] == [False, False]
    [note] = folder.iterdir()
    note.write_bytes(b"1" + note.read_bytes()[1:])
    assert not await is_held(folder, url)
    assert not await is_held(note / "cannot be made", url)
