"""Ids and tags are nearly any text, and stay the same wherever they go."""

import re
import unicodedata
from enum import IntEnum
from urllib.parse import quote
from uuid import UUID

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duebell
from duebell.backups.restore import restore
from duebell.engine.export import export_lines
from duebell.localtime import read_span
from duebell.wire.names import as_id, is_id, is_known_id, is_tag
from duebell.wire.reading import read_cursor, write_cursor
from duebell_storage.embedded.copies import read_table_file
from duebell_storage.embedded.files import TABLE_FILE
from tests.support.engine import START_MS, TINY, configured, ids, open_bell

USUAL = ["order:123", "tenant/42", "ana@example.org", "order.paid", "10.0.0.1", "注文-7", "42", "007"]
AWKWARD = [
    "a b",
    "a+b",
    "%2F",
    "a//../b/",
    "?x=#",
    "'\"\\",
    "{a,NULL}",
    "=1+1",
    "-",
    "...",
    "a\u2028b",
    "r.None",
]
# The first two look the same, and UTF-16 would put the next two in the other order.
UNICODE = [
    "\u00e9",
    "e\u0301",
    "\uff5e",
    "\U0001f600",
    "".join(map(chr, range(0x20000, 0x20000 + 200 * 97, 97))),
]
IDS = sorted(USUAL + AWKWARD + UNICODE, key=str.encode)
ONCE = {"queues": {"q": {"once": True, "notify_queue": "told", "notify_after": "1h"}}}

both_stores = pytest.mark.both_stores


@given(
    st.text(st.characters(max_codepoint=0x3000))
    | st.text(" .a\n\x7f\x85\xa0é", max_size=4)
    | st.text("aé", min_size=199, max_size=202)
)
def test_the_pattern_is_the_rule(text):
    has_control = any(unicodedata.category(character) == "Cc" for character in text)
    allowed = 1 <= len(text) <= 200 and not has_control and text == text.strip() and text not in (".", "..")
    assert bool(is_tag(text)) == allowed


@given(st.from_regex(r"([0-9]{1,7}(w|d|h|m|s|ms)){1,3}", fullmatch=True))
def test_exactly_the_offsets_that_a_reminder_can_have_are_reserved(text):
    try:
        is_offset = bool(read_span(text))
    except duebell.InvalidRequest as error:
        is_offset = "whole units" not in str(error)
    assert bool(is_id(f"a.{text}")) != is_offset


@pytest.mark.parametrize("id", ["a.refund", "é.b.1798275600000", ".7d", "a.q.dead.duebell-notice"])
def test_a_derived_ending_may_be_read_and_be_a_tag_but_not_be_scheduled(id):
    assert (bool(is_id(id)), bool(is_known_id(id)), bool(is_tag(id))) == (False, True, True)


def test_what_only_resembles_a_derived_ending_is_allowed():
    assert all(map(is_id, ["refund", "a.refunds", "a.7d.b", "a.", "a.1700000000", "a.1234567890123456789"]))


@pytest.mark.parametrize("id", IDS)
def test_a_cursor_needs_no_escaping(id):
    cursor = write_cursor((5, id))
    assert (quote(cursor, safe=""), read_cursor(cursor)) == (cursor, (5, id))


@pytest.mark.parametrize("cursor", ["5_AA", "5__w", "5_AAAAA"])
def test_a_cursor_that_holds_no_id_is_refused(cursor):
    with pytest.raises(duebell.InvalidRequest, match="cursor"):
        read_cursor(cursor)


async def paged(queue, **options):
    page, found = await queue.list_events(limit=1, **options), []
    while page.cursor:
        found += ids(page.events)
        page = await queue.list_events(limit=1, cursor=page.cursor, **options)
    return found + ids(page.events)


@both_stores
async def test_they_are_kept_paged_and_delivered_in_byte_order(tmp_path, clock, store):
    async with open_bell(tmp_path, clock, TINY | store) as bell:
        await bell.queue("q").schedule_many({"id": id, "due_ms": 0, "tags": [id, "全"]} for id in IDS[::-1])
        assert await paged(bell.queue("q")) == IDS
    async with open_bell(tmp_path, clock, TINY | store) as bell:
        queue = bell.queue("q")
        assert await paged(queue) == await paged(queue, tag="全") == IDS
        assert [await paged(queue, tag=id) for id in IDS] == [[id] for id in IDS]
        batch = await queue.claim()
        assert [(result.id, result.outcome) for result in await batch.ack()] == [(id, "ok") for id in IDS]


def test_the_library_orders_them_alike():
    scheduler = duebell.RetryScheduler()
    for id in (*IDS[::-1], 42):
        scheduler.schedule_retry(id, 0)
    assert scheduler.get_events_to_execute_now(0) == IDS


def test_they_pass_through_urls(shared_daemon, queue_name):
    with shared_daemon.connect_sync() as bell:
        queue = bell.queue(queue_name)
        for id in IDS:
            path = f"/v1/queues/{queue_name}/events/{quote(id, safe='')}"
            assert shared_daemon.request("PUT", path, {"due_ms": 0, "tags": [id]}).json["event"]["id"] == id
            assert (queue.get(id).id, ids(queue.list_events(tag=id).events)) == (id, [id])
            assert queue.cancel(id) == "cancelled"
            queue.set_recurring(id, every="1d")
            assert (queue.get_recurring(id).id, queue.delete_recurring(id)) == (id, "cancelled")


async def test_they_survive_an_export(tmp_path, clock):
    async with open_bell(tmp_path / "data", clock) as bell:
        await bell.queue("q").schedule_many({"id": id, "due_ms": 0, "tags": [id]} for id in IDS)
    with read_table_file(tmp_path / "data" / TABLE_FILE) as table:
        (tmp_path / "export").write_bytes(b"".join(export_lines(table, ())))
    await anyio.to_thread.run_sync(restore, tmp_path / "export", tmp_path / "restored")
    async with open_bell(tmp_path / "restored", clock) as bell:
        assert [(e.id, *e.tags) for e in await bell.queue("q").get_ready()] == [(id, id) for id in IDS]


@both_stores
async def test_reminders_and_occurrences_name_their_parents(bell, queue):
    for id in IDS:
        await queue.set_deadline(id, due_ms=START_MS + 7_200_000, before="1h")
        await queue.set_recurring(id, every="1h", overlap=False)
    await bell.advance("1h")
    due = []
    while batch := await queue.claim():
        due += batch
        assert {result.outcome for result in await batch.ack()} == {"ok"}
    assert {(e.deadline_id, e.before) for e in due if e.before} == {(id, "1h") for id in IDS}
    assert sorted(event.recurring_id for event in due if not event.before) == IDS


@configured(ONCE)
async def test_on_a_once_queue_each_has_its_own_key_and_a_cancel_that_came_first_holds(queue):
    await queue.schedule_many({"id": id, "due_ms": 0} for id in IDS)
    assert len({event.idempotency_key for event in await queue.claim()}) == len(IDS)
    assert [await queue.cancel("a.b"), await queue.schedule("a.b", due_ms=0)] == ["not_found", "conflict"]


@both_stores
@configured(ONCE)
@pytest.mark.parametrize("payload", ["mine", "mine" * 1000])
async def test_a_notice_neither_replaces_nor_takes_back_a_users_event(bell, queue, payload):
    told = bell.queue("told")
    await told.schedule("a.q.in_doubt", delay="1d", payload=payload)
    await queue.schedule("a", due_ms=0)
    [held] = await queue.claim()
    await held.begin()
    await held.fail("timed out")
    notice, own = (await told.list_events()).events
    assert (notice.id, notice.payload["id"], own.payload) == ("a.q.in_doubt.duebell-notice", "a", payload)
    await held.ack()
    assert (await told.list_events()).events == [own]


async def test_an_answer_is_cut_short_by_long_tags(queue):
    tags = [letter * 200 for letter in "abcdefgh"]
    await queue.schedule_many({"id": number, "due_ms": 0, "tags": tags} for number in range(2700))
    assert len(await queue.claim(10_000)) == 4 * 2**20 // (1600 + len("null"))


async def test_python_takes_an_int_or_a_uuid_as_its_text(queue):
    uuid = UUID(int=7)
    await queue.schedule(1, delay="1h", tags=[uuid])
    await queue.schedule_many([{"id": uuid, "delay": "2h", "tags": {2}}, {"id": 3, "delay": "3h"}])
    assert [(await queue.get(1)).tags, ids((await queue.list_events(tag=2)).events)] == [
        (str(uuid),),
        [str(uuid)],
    ]
    assert await queue.reschedule(3, delay="0s") == "ok"
    assert ids(await queue.cancel_many([3]) + await queue.cancel_many(tag=uuid)) == ["3", "1"]
    await queue.set_deadlines([{"id": 4, "due_ms": 2 * START_MS, "before": "1d", "tags": [5]}])
    assert ((await queue.get_deadline(4)).tags, await queue.delete_deadline(4)) == (("5",), "cancelled")
    await queue.set_recurring(6, every="1h")
    assert ((await queue.get_recurring(6)).id, await queue.delete_recurring(6)) == ("6", "cancelled")
    assert as_id(IntEnum("Plan", "FREE").FREE) == "1"
    with pytest.raises(duebell.InvalidRequest, match="200 digits"):
        as_id(10**5000)


@configured(ONCE)
async def test_pythons_errors_name_pythons_arguments(queue):
    for call, start in [
        (lambda: queue.schedule("a"), "due_ms: give exactly one of `due_ms`, `at` and `delay`"),
        (lambda: queue.schedule("a", delay="1h"), "delay: a once queue"),
        (lambda: queue.schedule_many([{"id": "a", "delay": "1h"}]), "events[0].delay: a once queue"),
        (lambda: queue.schedule_many([{"id": "a", "wait_ms": 1}]), "events[0]: unknown field `wait_ms`"),
        (lambda: queue.claim(lease="0s"), "lease: must be longer than 0"),
        (lambda: queue.consume(print, lease="0s"), "lease: must be longer than 0"),
    ]:
        with pytest.raises(duebell.InvalidRequest, match=f"^{re.escape(start)}"):
            await call()
