"""Groups go on as they were after a restore, a migration and a repair, and are made by a load."""

import anyio
import pytest

from duebell.backups.migration import migrate
from duebell.backups.repair import repair
from duebell.backups.restore import restore
from duebell.engine.export import export_lines
from duebell.engine.exporting import from_database
from duebell_storage.embedded.bulk import bulk_load
from duebell_storage.embedded.checks import check_folder
from duebell_storage.embedded.copies import read_table_file
from duebell_storage.records import Event, QueueSettings, State
from tests.storage.test_files import run_sql
from tests.support.engine import START_MS, ids, open_bell
from tests.support.groups import QUEUES, drain, events_of, groups, in_order

pytestmark = pytest.mark.anyio

in_thread = anyio.to_thread.run_sync


@pytest.fixture
async def folder(tmp_path, clock):
    async with open_bell(tmp_path / "old", clock, QUEUES) as bell:
        ordered, two = bell.queue("ordered"), bell.queue("two")
        await ordered.schedule_many(in_order("g", "z", "y", "x", due_ms=5))
        await (await ordered.claim()).fail()
        await ordered.schedule("earlier", due_ms=0, group="g")
        await two.set_group("p", paused=True)
        await two.schedule_many(events_of("a", 4) + events_of("p", 1))
        await two.claim(1, lease="1000w")
        await bell.queue("pay").schedule_many(in_order("g", "z", "a", due_ms=START_MS))
        await bell.backup(tmp_path / "backup")
    return tmp_path / "old"


async def copied(how, folder, request):
    """Returns what to add to the config."""
    new, backup, export = map(folder.with_name, ("new", "backup", "export"))
    if how == "repair":
        await in_thread(repair, folder, new)
    elif how == "backup":
        await in_thread(restore, backup, new)
    elif how == "export":
        with read_table_file(backup) as table:
            export.write_bytes(b"".join(export_lines(table, ())))
        await in_thread(restore, export, new)
    else:
        url = request.getfixturevalue("postgres").emptied_database()
        await in_thread(migrate, folder, url, lambda *_: None)
        if how == "migrate":
            return {"store": url}
        export.write_bytes(b"".join([chunk async for chunk in from_database(url, ())]))
        await in_thread(restore, export, new)
    await in_thread(check_folder, new)
    return {}


@pytest.mark.parametrize("how", ["backup", "export", "repair", "migrate", "migrate and export"])
async def test_order_limits_and_overrides_are_kept(folder, clock, request, how):
    store = await copied(how, folder, request)
    async with open_bell(folder.with_name("new"), clock, QUEUES | store) as bell:
        ordered, pay = bell.queue("ordered"), bell.queue("pay")
        await ordered.schedule("a", due_ms=5, group="g")
        assert await ordered.claim() == []
        await bell.advance("10s")
        assert ids(await drain(ordered)) == ["z", "earlier", "y", "x", "a"]
        assert ids(await bell.queue("two").claim()) == ["a00001"]
        assert (await pay.get_group("g")).in_doubt == (0 if how in ("repair", "migrate") else 2)
        for doubt in reversed((await pay.list_events(state="in_doubt")).events):
            await pay.resolve(doubt.id, doubt.dispatch, "absent")
        await pay.resume()
        assert ids(await pay.claim()) == ["z"]


async def test_a_damaged_event_holds_up_only_an_ordered_group_and_only_until_a_repair(folder, clock):
    run_sql(folder / "events.db", "UPDATE events SET checksum = NULL WHERE id IN ('z', 'a00001')")
    clock.advance(10_000)
    async with open_bell(folder, clock, QUEUES) as bell:
        await bell.queue("ordered").schedule("other", due_ms=0, group="h")
        assert ids(await drain(bell.queue("ordered"))) == ["other"]
        assert ids(await drain(bell.queue("two"))) == ["a00002", "a00003"]
    await in_thread(repair, folder, new := folder.with_name("new"))
    async with open_bell(new, clock, QUEUES) as bell:
        assert ids(await drain(bell.queue("ordered"))) == ["earlier", "y", "x"]
        assert (await bell.queue("two").get_group("a")).scheduled == 0


async def test_a_repair_counts_a_damaged_group_again(folder, clock):
    run_sql(folder / "events.db", "UPDATE events SET checksum = NULL WHERE id = 'gp'")
    result = await in_thread(repair, folder, new := folder.with_name("new"))
    assert result.warnings == ["1 groups of queue two have lost any override they had"]
    async with open_bell(new, clock, QUEUES) as bell:
        assert sorted(groups(await bell.queue("two").claim())) == ["a", "p"]


@pytest.mark.parametrize(("name", "order"), [("q", "aybz"), ("ordered", "bzay")])
async def test_a_load_makes_the_groups(tmp_path, clock, name, order):
    events = [
        Event(id, State.SCHEDULED, 0, id, group=group) for id, group in zip("bazy", "gghh", strict=True)
    ]
    settings = QueueSettings(has_groups=True, ordered=name == "ordered")
    await in_thread(
        lambda: bulk_load(tmp_path, name, events, settings, may_create=True, report=lambda *_: None)
    )
    await in_thread(check_folder, tmp_path)
    async with open_bell(tmp_path, clock, QUEUES) as bell:
        assert "".join(ids(await drain(bell.queue(name)))) == order
