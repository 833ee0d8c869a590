"""What is damaged is never delivered, is named, holds up nothing else, and can be removed."""

import shutil

import anyio
import pytest

import duebell
from duebell.backups.repair import describe_loss, repair
from duebell.engine.export import export_lines
from duebell_storage.embedded.checks import check_folder, check_table
from duebell_storage.embedded.copies import read_table_file
from duebell_storage.protocol import StoreError
from tests.storage.test_files import refusal, run_sql
from tests.support.engine import START_MS, ids, open_bell

CONFIG = {"auto_create_queues": True, "queues": {"pay": {"once": True}}, "storage": {"heap_events": 8}}
DUE_MS = START_MS + 60_000
NAMES = list("abcdef")
BUT_C = list("abdef")
OF_C = "WHERE queue = (SELECT json_extract(record, '$[0]') FROM queues WHERE name = 'q') AND id = 'c'"
TO_THE_EVENT = {
    "due time": f"UPDATE events SET record = replace(record, '{DUE_MS + 2}', '{DUE_MS - 59_998}') {OF_C}",
    "payload": f"UPDATE events SET record = replace(record, 'small', 'smell') {OF_C}",
    "not text": f"UPDATE events SET record = CAST(x'5bff0a00' AS TEXT) {OF_C}",
    "wiped checksum": f"UPDATE events SET checksum = NULL {OF_C}",
    "no row": f"DELETE FROM events {OF_C}",
}
BESIDE_THE_RECORD = {
    "due time": f"UPDATE events SET due_ms = 5 {OF_C}",
    "timer": f"UPDATE events SET timer_ms = 5 {OF_C}",
    "state": f"UPDATE events SET state = 2 {OF_C}",
    "id": f"UPDATE events SET id = x'ff' {OF_C}",
}


@pytest.fixture
async def folder(tmp_path, clock):
    async with open_bell(tmp_path / "data", clock, CONFIG) as bell:
        for queue in ("q", "other", "pay"):
            payloads = dict.fromkeys(NAMES, "small") | {"e": f"{queue} large" * 300}
            events = [
                {"id": id, "due_ms": DUE_MS + n, "payload": payloads[id], "tags": ["t"]}
                for n, id in enumerate(NAMES)
            ]
            await bell.queue(queue).schedule_many(events)
    return tmp_path / "data"


async def faults(folder):
    with pytest.raises(StoreError) as caught:
        await anyio.to_thread.run_sync(check_folder, folder)
    return str(caught.value)


async def repaired(folder):
    result = await anyio.to_thread.run_sync(repair, folder, new := folder.with_name("new"))
    await anyio.to_thread.run_sync(check_folder, new)
    return result, new


def overwrite(path, old, new):
    data = path.read_bytes()
    assert old in data
    path.write_bytes(data.replace(old, new))


@pytest.mark.parametrize("harm", [*TO_THE_EVENT.values(), *BESIDE_THE_RECORD.values()])
async def test_a_damaged_event_is_passed_over_and_named(folder, clock, caplog, harm):
    run_sql(folder / "events.db", harm)
    assert "queue q" in await faults(folder)
    async with open_bell(folder, clock, CONFIG) as bell:
        queue = bell.queue("q")
        bell.expects_faults = True
        assert await queue.claim() == []
        for call in (queue.get("c"), queue.schedule("c", due_ms=0), queue.cancel("c")):
            with pytest.raises(duebell.DuebellError, match=r"events\.db is damaged: event c of queue q"):
                await call
        await queue.cancel("a")
        assert ids((await queue.list_events()).events) == BUT_C
        assert ids((await queue.list_events(tag="t")).events) == BUT_C
        await bell.advance("2m")
        assert ids(await queue.claim()) == BUT_C[1:]
        assert ids(await bell.queue("other").claim()) == NAMES
        assert (await bell.queue("other").status()).store_damaged
    assert "event c of queue q" in caplog.text
    assert "small" not in caplog.text


@pytest.mark.parametrize("harm", [*TO_THE_EVENT.values(), *BESIDE_THE_RECORD.values()])
async def test_the_list_of_queues_passes_over_a_damaged_first_event(folder, clock, harm):
    async with open_bell(folder, clock, CONFIG) as bell:
        await bell.queue("q").cancel_many(["a", "b"])
    run_sql(folder / "events.db", harm)
    async with open_bell(folder, clock, CONFIG) as bell:
        listed = await bell.queues()
    assert [status.next_due_ms for status in listed] == [DUE_MS, DUE_MS, DUE_MS + 3]


@pytest.mark.parametrize("harm", TO_THE_EVENT.values(), ids=TO_THE_EVENT)
async def test_a_repair_names_the_lost_event_and_frees_its_id(folder, clock, harm):
    run_sql(folder / "events.db", harm)
    with pytest.raises(StoreError, match="queue q"), read_table_file(folder / "events.db") as table:
        list(export_lines(table, ()))
    result, new = await repaired(folder)
    assert (result.events, result.lost, result.warnings, result.in_doubt) == (17, {"q": ["c"]}, [], {})
    async with open_bell(new, clock, CONFIG) as bell:
        assert await bell.queue("q").schedule("c", due_ms=DUE_MS + 2) == "created"
        await bell.advance("2m")
        assert ids(events := await bell.queue("q").claim()) == NAMES
        assert events[4].payload == "q large" * 300
        assert ids(await bell.queue("pay").claim()) == NAMES


@pytest.mark.parametrize(
    "harm",
    [
        *BESIDE_THE_RECORD.values(),
        f"UPDATE ids SET due_ms = 5 {OF_C}",
        f"UPDATE ids SET id = 'z' {OF_C}",
        f"UPDATE tags SET tag = 'u' {OF_C}",
        "UPDATE minutes SET events = 1",
    ],
)
async def test_a_repair_loses_nothing_if_the_record_is_intact(folder, clock, harm):
    run_sql(folder / "events.db", harm)
    assert "queue q" in await faults(folder)
    result, _ = await repaired(folder)
    assert (result.events, result.lost, result.warnings) == (18, {}, [])


async def test_a_once_queue_never_takes_the_id_of_a_lost_event_again(folder, clock):
    run_sql(folder / "events.db", "UPDATE events SET checksum = 0 WHERE id = 'c'")
    assert (await faults(folder)).count("event c of queue") == 3
    _, new = await repaired(folder)
    async with open_bell(new, clock, CONFIG) as bell:
        assert (
            await bell.queue("pay").schedule("c", due_ms=DUE_MS + 2, payload="small", tags=["t"])
            == "conflict"
        )


async def test_a_damaged_tag_does_not_cancel_the_wrong_event(folder, clock):
    run_sql(folder / "events.db", f"UPDATE tags SET tag = 'u' {OF_C}")
    async with open_bell(folder, clock, CONFIG) as bell:
        await bell.queue("q").cancel("a")
        await bell.queue("q").cancel_many(tag="u")
        assert (await bell.queue("q").get("c")).state == "scheduled"


@pytest.mark.parametrize(
    "harm",
    [
        "UPDATE documents SET json = replace(json, 'q large', 'q lurge')",
        "DELETE FROM documents WHERE json LIKE '_q %'",
    ],
)
async def test_a_damaged_payload_holds_up_nothing_and_can_be_replaced(folder, clock, caplog, harm):
    run_sql(folder / "events.db", harm)
    assert "event e of queue q lacks a part" in await faults(folder)
    async with open_bell(folder, clock, CONFIG) as bell:
        queue = bell.queue("q")
        await bell.advance("2m")
        bell.expects_faults = True
        assert ids(await queue.claim()) == list("abcdf")
        with pytest.raises(duebell.DuebellError, match="payload or result of event e"):
            await queue.get("e")
        assert await queue.cancel("e") == "cancelled"
        await queue.schedule("e", due_ms=0, payload="new" * 1000)
        assert [event.payload for event in await queue.claim()] == ["new" * 1000]
    assert "events.db is damaged: the payload or result of event e" in caplog.text
    await anyio.to_thread.run_sync(check_folder, folder)


async def test_a_damaged_timer_index_does_not_end_a_lease_early(folder, clock, caplog):
    async with open_bell(folder, clock, CONFIG) as bell:
        await bell.advance("2m")
        await bell.queue("q").claim(lease="1h", limit=1)
    [(timer_ms,)] = run_sql(folder / "events.db", "SELECT timer_ms FROM events WHERE state = 1")
    [(page,)] = run_sql(folder / "events.db", "SELECT rootpage FROM sqlite_master WHERE name LIKE '%_timer'")
    data = bytearray((folder / "events.db").read_bytes())
    stored = timer_ms.to_bytes(6).lstrip(b"\0") + b"a"
    at = data.index(stored, (page - 1) * 8192, page * 8192)
    data[at : at + len(stored) - 1] = bytes(len(stored) - 1)
    (folder / "events.db").write_bytes(data)
    assert "events_by_timer" in await faults(folder)
    async with open_bell(folder, clock, CONFIG) as bell:
        await bell.advance("1m")
        assert ids(await bell.queue("q").claim()) == NAMES[1:]
    assert "event a of queue q" in caplog.text


@pytest.mark.parametrize("victim", [0, 9, 18, 33])
async def test_a_key_that_is_out_of_order_brings_no_neighbour_back(tmp_path, clock, victim):
    """It misleads the fold's search for the rows that it must erase."""
    folder, names = tmp_path / "data", [f"e{n:02}" for n in range(40)]
    async with open_bell(folder, clock) as bell:
        await bell.queue("q").schedule_many([{"id": id, "due_ms": 0x1000 + n} for n, id in enumerate(names)])
    key = b"%b[" % names.pop(victim).encode()
    overwrite(folder / "events.db", bytes([0x10, victim]) + key, bytes([0x70, victim]) + key)
    delivered = []
    for _ in range(2):
        async with open_bell(folder, clock) as bell:
            delivered += ids(await bell.queue("q").get_ready())
    assert delivered == names
    result, new = await repaired(folder)
    assert (result.events, result.lost, result.warnings) == (40, {}, [])
    async with open_bell(new, clock) as bell:
        assert ids(await bell.queue("q").get_ready()) == [f"e{victim:02}"]


async def test_a_ruined_page_stops_only_its_queue_and_a_repair_reaches_past_it(folder, clock):
    names = [f"e{n:04}" for n in range(1000)]
    async with open_bell(folder, clock, CONFIG) as bell:
        await bell.queue("big").schedule_many([{"id": id, "due_ms": 0} for id in names])
    data = bytearray((folder / "events.db").read_bytes())
    leaves = [
        at for at in range(0, len(data), 8192) if data[at] == 10 and b'["e0500"' in data[at : at + 8192]
    ]
    for at in leaves:
        data[at : at + 8192] = bytes(8192)
    (folder / "events.db").write_bytes(data)
    assert "is damaged" in await faults(folder)
    async with open_bell(folder, clock, CONFIG) as bell:
        bell.expects_faults = True
        with pytest.raises(duebell.DuebellError, match=r"events\.db is damaged"):
            await bell.queue("big").claim(limit=1000)
        await bell.advance("2m")
        assert ids(await bell.queue("other").claim()) == NAMES
    result, new = await repaired(folder)
    assert "e0500" in result.lost["big"]
    assert len(result.lost["big"]) < 150
    async with open_bell(new, clock, CONFIG) as bell:
        assert sorted(ids(await bell.queue("big").claim(limit=1000)) + result.lost["big"]) == names


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        ("UPDATE queues SET record = replace(record, 'true', 'false')", "the settings of queue pay"),
        ("UPDATE queues SET name = 'r' WHERE name = 'q'", "the settings of queue r"),
        ("UPDATE store SET reading = '[1,2]'", "its clocks"),
        ("UPDATE store SET folded = folded - 1", "its clocks"),
    ],
)
async def test_damaged_settings_stop_the_start(folder, harm, message):
    run_sql(folder / "events.db", harm)
    assert f"events.db is damaged: {message}" in await refusal(folder)
    assert message in await faults(folder)


async def test_a_changed_digit_in_the_journal_stops_the_start_until_it_is_repaired(folder, clock):
    async with open_bell(folder, clock, CONFIG) as bell:
        await bell.queue("q").cancel("a")
        await bell.queue("q").schedule("later", due_ms=1_987_654_321_000)
        bell.leave_as_a_crash_would()
    overwrite(folder / "journal.db", b"1987654321000", b"1187654321000")
    for message in (await refusal(folder), await faults(folder)):
        assert "journal.db is damaged: entry" in message
    result, new = await repaired(folder)
    assert "journal.db is damaged: entry" in result.warnings[0]
    assert result.in_doubt == {"pay": 6}
    async with open_bell(new, clock, CONFIG) as bell:
        await bell.advance("2m")
        assert ids(await bell.queue("q").claim()) == NAMES[1:]


async def test_a_repaired_backup_is_treated_as_restored(folder):
    backup = shutil.copy(folder / "events.db", folder.with_name("backup"))
    run_sql(backup, TO_THE_EVENT["payload"])
    result, _ = await repaired(backup)
    assert (result.lost, result.in_doubt) == ({"q": ["c"]}, {"pay": 6})


async def test_a_damaged_series_stops_no_other_queue_and_a_repair_frees_its_own(folder, clock):
    async with open_bell(folder, clock, CONFIG) as bell:
        await bell.queue("q").set_recurring("series", every="1m")
    run_sql(folder / "events.db", "UPDATE events SET checksum = 0 WHERE id = 'series'")
    async with open_bell(folder, clock, CONFIG) as bell:
        bell.expects_faults = True
        await bell.advance("2m")
        with pytest.raises(duebell.DuebellError, match="event series of queue q"):
            await bell.queue("q").claim()
        assert ids(await bell.queue("other").claim()) == NAMES
    result, new = await repaired(folder)
    assert list(result.lost.values()) == [["series"]]
    async with open_bell(new, clock, CONFIG) as bell:
        assert set(ids(await bell.queue("q").claim())) >= set(NAMES)


async def test_a_lost_series_that_is_set_again_misses_no_run(folder, clock):
    async with open_bell(folder, clock, CONFIG) as bell:
        await bell.queue("r").set_recurring("series", cron="0 * * * *")
        [first] = (await bell.queue("r").list_events()).events
    run_sql(folder / "events.db", "UPDATE events SET checksum = 0 WHERE id = 'series'")
    result, new = await repaired(folder)
    [(queue, [id])] = result.lost.items()
    assert describe_loss(queue, id) == "recurring event series of queue r: set it again"
    async with open_bell(new, clock, CONFIG) as bell:
        await bell.queue("r").set_recurring("series", cron="0 * * * *")
        await bell.advance("1h")
        assert ids(await bell.queue("r").claim()) == [first.id]


@pytest.mark.parametrize(
    ("queue", "id", "words"),
    [
        ("q", "order.paid", "event order.paid of queue q"),
        ("q", "a.refund", "event a.refund of queue q"),
        (
            "q",
            "essay.24h",
            "event essay.24h of queue q: to get it back, delete deadline essay and set it again",
        ),
        (
            "q",
            "s.1798275600000",
            "event s.1798275600000 of queue q: set recurring event s again, or it may stay stopped",
        ),
        ("q.deadlines", "essay", "deadline essay of queue q: set it again"),
        ("q.ledger", "7", "record 7 of the ledger of queue q"),
    ],
)
def test_a_loss_is_described_as_the_user_knows_it(queue, id, words):
    assert describe_loss(queue, id) == words


@pytest.mark.parametrize(
    "harm",
    [
        lambda journal: journal.unlink(),
        lambda journal: journal.write_bytes(bytes(100) + journal.read_bytes()[100:]),
        lambda journal: journal.write_bytes(journal.read_bytes()[:-100]),
        lambda journal: run_sql(journal, "UPDATE store SET id = 'other'"),
        lambda journal: run_sql(journal, "DELETE FROM entries"),
    ],
    ids=["missing", "no header", "cut short", "of another store", "older"],
)
async def test_a_repair_goes_on_without_the_journal(folder, harm):
    harm(folder / "journal.db")
    assert "`duebell repair`" in await refusal(folder)
    result, _ = await repaired(folder)
    assert (result.events, result.lost, result.in_doubt) == (18, {}, {"pay": 6})
    assert "journal.db" in result.warnings[0]
    assert "repair" not in result.warnings[0].replace(str(folder), "")


@pytest.mark.parametrize("cut", [100, 8192 * 2])
async def test_a_repair_saves_the_start_of_a_table_that_is_cut_short(folder, clock, cut):
    async with open_bell(folder, clock, CONFIG) as bell:
        await bell.queue("big").schedule_many([{"id": f"e{n:04}", "due_ms": 0} for n in range(2000)])
    (folder / "events.db").write_bytes((folder / "events.db").read_bytes()[:-cut])
    assert "`duebell repair`" in await faults(folder)
    result, _ = await repaired(folder)
    assert result.events > 1500
    assert result.events == 2018 or result.lost or result.warnings
    assert not result.in_doubt


def test_a_backup_that_is_not_there_is_said_to_be_missing(tmp_path):
    with pytest.raises(StoreError, match=r"cannot read .*none\.db: No such file"):
        check_table(tmp_path / "none.db")


async def test_a_stream_goes_on_past_a_damaged_payload(folder, clock):
    overwrite(folder / "events.db", b"q largeq large", b"q largeq lurge")
    async with open_bell(folder, clock, CONFIG) as bell:
        bell.expects_faults = True
        async with bell.queue("q").subscribe() as batches:
            await bell.advance("2m")
            assert ids(await anext(batches)) == list("abcdf")
