"""Each format's sample has events in every state, some in the table and some still in the journal."""

import json
import shutil
from pathlib import Path

import anyio
import pytest

from duebell import State
from duebell.backups.restore import restore
from duebell_storage.embedded.checks import check_folder
from duebell_storage.embedded.migrations import FORMAT_VERSION
from tests.formats.make import CONFIG, ORDER, contents
from tests.support.engine import ids, open_bell
from tests.support.groups import drain


def as_then(now, then):
    """Later versions may show more fields."""
    if isinstance(then, dict):
        return {key: as_then(now[key], then[key]) for key in then}
    return [as_then(*pair) for pair in zip(now, then, strict=True)] if isinstance(then, list) else now


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
async def test_it_opens_whole_and_goes_on_working(version, tmp_path, clock):
    folder = shutil.copytree(Path(__file__).with_name(str(version)), tmp_path / "data")
    then = json.loads((folder / "contents.json").read_bytes())
    assert {state for queue in then.values() for state, n in queue["counts"].items() if n} == set(State)
    async with open_bell(folder, clock, CONFIG) as bell:
        assert as_then(json.loads(await contents(bell)), then) == then
        pay = bell.queue("pay")
        assert await pay.schedule("table-tombstone", due_ms=0, payload=ORDER) == "conflict"
        assert await pay.schedule("table-done", due_ms=0, payload=ORDER, tags=["table-"]) == "exists"
        await bell.advance("2h")
        assert ids(await pay.claim()) == ["journal-declined", "table-declined"]
        if "orders" in then:
            assert ids(await drain(bell.queue("orders"))) == [
                f"{p}-{id}" for id in "zyx" for p in ("journal", "table")
            ]
        assert (await pay.get("table-dispatching")).state == "in_doubt"
    await anyio.to_thread.run_sync(check_folder, folder)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
async def test_its_export_can_be_restored(version, tmp_path, clock):
    sample = Path(__file__).with_name(str(version))
    await anyio.to_thread.run_sync(restore, sample / "export.jsonl", tmp_path)
    then = json.loads((sample / "contents.json").read_bytes())
    async with open_bell(tmp_path, clock, CONFIG) as bell:
        now = json.loads(await contents(bell))
    assert as_then(now["work"], then["work"]) == then["work"]
    assert as_then(now["pay"]["ledger"], then["pay"]["ledger"]) == then["pay"]["ledger"]
