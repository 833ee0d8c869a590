"""A data folder that is not what it should be is refused, and left as it is."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import duebell
from duebell_storage.embedded.migrations import FORMAT_VERSION
from tests.support.engine import ids, open_bell


def run_sql(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(sql).fetchall()


@pytest.fixture
def fill(clock):
    async def fill(folder, *names, crash=False):
        async with open_bell(folder, clock) as bell:
            for name in names:
                await bell.queue("q").schedule(name, due_ms=0)
            if crash:
                bell.leave_as_a_crash_would()

    return fill


async def refusal(folder):
    with pytest.raises(duebell.Unavailable) as caught:
        await duebell.open(folder).__aenter__()
    return str(caught.value)


@pytest.mark.parametrize("name", ["events.db", "journal.db"])
class TestEitherFile:
    async def test_a_newer_format_is_refused_untouched(self, tmp_path, fill, name):
        await fill(tmp_path, "a")
        run_sql(tmp_path / name, f"PRAGMA user_version = {FORMAT_VERSION + 1}")
        before = (tmp_path / name).read_bytes()
        message = (
            f"has data format {FORMAT_VERSION + 1}, and this Duebell reads up to format {FORMAT_VERSION}"
        )
        assert message in await refusal(tmp_path)
        assert (tmp_path / name).read_bytes() == before

    async def test_a_missing_one_is_not_taken_for_a_new_store(self, tmp_path, fill, name):
        await fill(tmp_path, "a")
        (tmp_path / name).unlink()
        for _ in range(2):
            assert f"{name} is missing" in await refusal(tmp_path)

    async def test_one_from_another_store_is_refused(self, tmp_path, fill, name):
        await fill(tmp_path / "mine", "a")
        await fill(tmp_path / "theirs", "b")
        shutil.copy(tmp_path / "theirs" / name, tmp_path / "mine")
        assert "different stores" in await refusal(tmp_path / "mine")

    async def test_an_older_copy_is_refused(self, tmp_path, fill, name):
        await fill(tmp_path, "a")
        older = (tmp_path / name).read_bytes()
        await fill(tmp_path, "b", "c", "d")
        (tmp_path / name).write_bytes(older)
        assert "older copy" in await refusal(tmp_path)

    @pytest.mark.parametrize("cut", [1, 4096, 8192])
    async def test_one_that_is_cut_short_is_refused(self, tmp_path, fill, name, cut):
        await fill(tmp_path, "a")
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-cut])
        assert name in await refusal(tmp_path)

    async def test_somebody_elses_file_is_refused(self, tmp_path, name):
        run_sql(tmp_path / name, "CREATE TABLE customers (name)")
        assert f"{name} is not a Duebell file" in await refusal(tmp_path)
        (tmp_path / name).write_text("not a database, " * 100)
        assert f"{name} is damaged: file is not a database" in await refusal(tmp_path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("DELETE FROM entries WHERE number = 2", "lacks entries 2 to 2"),
        ("UPDATE entries SET entry = x'5b' WHERE number = 2", "entry 2 is not as it was written"),
    ],
)
async def test_a_gap_in_the_journal_is_refused(tmp_path, fill, damage, message):
    await fill(tmp_path, "a", "b", "c", crash=True)
    run_sql(tmp_path / "journal.db", damage)
    assert message in await refusal(tmp_path)


async def test_entry_numbers_never_repeat_after_a_trim(tmp_path, fill, clock):
    await fill(tmp_path, "a", "b", "c")
    await fill(tmp_path, "d", crash=True)
    assert run_sql(tmp_path / "journal.db", "SELECT number FROM entries") == [(3,), (4,)]
    async with open_bell(tmp_path, clock) as bell:
        assert ids(await bell.queue("q").get_ready()) == ["a", "b", "c", "d"]


async def test_a_folder_that_has_lost_both_files_is_not_taken_for_a_new_one(tmp_path, fill):
    await fill(tmp_path, "a")
    for path in tmp_path.glob("*.db"):
        path.unlink()
    assert "are gone" in await refusal(tmp_path)


async def test_a_second_engine_in_the_same_process_is_refused(tmp_path):
    async with duebell.open(tmp_path):
        assert "in use by another Duebell" in await refusal(tmp_path)
