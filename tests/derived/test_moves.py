"""Deadlines by tag, the states of their reminders, and small moves."""

import shutil
from collections import Counter
from pathlib import Path

import anyio
import pytest

import duebell
from duebell.backups.restore import restore
from duebell.engine.features.deadlines import selections
from duebell.wire import derived, operations
from duebell_storage.protocol import StoreError
from tests.support.deadlines import stored_as_in_format_1
from tests.support.engine import START_MS, configured, ids, open_bell

pytestmark = pytest.mark.both_stores

MINUTE, DAY = 60_000, 86_400_000
DUE = START_MS + 10 * DAY
USUAL = {"due_ms": DUE, "before": ["7d", "3d", "1d"]}


def course(students, **fields):
    return [{"id": str(id), "tags": ["essay", f"of:{id}"], **USUAL, **fields} for id in students]


def outcomes(results):
    assert len({result.id for result in results}) == len(results)
    return {result.id: result.outcome for result in results}


async def states(queue, id):
    return [reminder.state for reminder in (await queue.get_deadline(id)).reminders]


async def pending(queue):
    return sorted(ids((await queue.list_events(state="scheduled", limit=10_000)).events))


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr("duebell.engine.core.turn.ALLOWANCE_ROWS", 90)
    monkeypatch.setattr("duebell.engine.features.states.ROWS_PER_READ", 4)
    monkeypatch.setattr("duebell.engine.features.deadlines.table.ROWS_PER_READ", 2)
    monkeypatch.setattr(selections, "_DEADLINES_PER_READ", 2)
    monkeypatch.setattr(selections, "_STEPS_PER_CALL", 2)


async def test_a_list_by_tag_follows_the_tags_and_pages(queue, small_steps):
    await queue.set_deadlines(course("abcde"))
    await queue.set_deadline("b", **USUAL, tags=["other"])
    await queue.delete_deadline("c")
    first = await queue.list_deadlines(tag="essay", limit=2)
    rest = await queue.list_deadlines(tag="essay", cursor=first.cursor)
    assert (ids(first.deadlines), ids(rest.deadlines), rest.cursor) == (["a", "d"], ["e"], None)
    assert [r.state for deadline in first.deadlines for r in deadline.reminders] == ["scheduled"] * 6


@pytest.mark.parametrize("days", [-1, 5])
async def test_a_move_keeps_all_else_and_meets_each_deadline_once(queue, small_steps, days):
    options = {
        "zone": "Asia/Kolkata",
        "quiet": "08:00-10:00",
        "payload": {"n": 2**70},
        "resend_if_moved": "1h",
    }
    due_ms = DUE + days * DAY
    await queue.set_deadlines(course("abc", **options) + course("d", **options, due_ms=due_ms))
    await queue.set_deadlines(course("e", **options, due_ms=DUE + 20 * DAY) + course("f", tags=[]))
    moved = await queue.move_deadlines(tag="essay", due_ms=due_ms)
    assert outcomes(moved) == dict.fromkeys("abce", "replaced") | {"d": "exists"}
    assert outcomes(await queue.move_deadlines(tag="essay", due_ms=due_ms)) == dict.fromkeys(
        "abcde", "exists"
    )
    assert {r.outcome for r in await queue.set_deadlines(course("abcde", **options, due_ms=due_ms))} == {
        "exists"
    }
    assert [(await queue.get(f"{id}.1d")).deadline_ms for id in "aef"] == [due_ms, due_ms, DUE]


@configured(retention="1h")
@pytest.mark.parametrize("wait", ["0s", "1d", "6d"], ids=["at_once", "purged", "purged_and_past"])
async def test_a_move_arms_nothing_for_those_who_have_submitted(bell, queue, wait):
    await queue.set_deadlines(course(["cancelled", "deleted", "late"]))
    await bell.advance("3d1h")
    assert len(await queue.get_ready()) == 3
    await queue.cancel_many(tag="of:cancelled")
    await queue.delete_deadline("deleted")
    await bell.advance(wait)
    for days in (20, 30):
        moved = await queue.move_deadlines(tag="essay", due_ms=DUE + days * DAY)
        assert (ids(moved), await pending(queue)) == (
            ["cancelled", "late"],
            ["late.1d", "late.3d", "late.7d"],
        )
    await queue.set_deadlines(course(["cancelled"], due_ms=DUE + 30 * DAY, payload="resynced"))
    assert await states(queue, "cancelled") == ["done" if wait == "0s" else None, "cancelled", "cancelled"]
    assert len(await pending(queue)) == 3


async def test_a_move_keeps_one_cancel_but_arms_what_an_outage_dropped_and_a_set_arms_both(bell, queue):
    await queue.set_deadlines(course("a"))
    await queue.cancel("a.3d")
    await bell.advance("9d")
    assert (ids(await queue.claim()), await states(queue, "a")) == (["a.1d"], ["cancelled"] * 2 + ["leased"])
    await queue.move_deadlines(tag="essay", due_ms=DUE + 20 * DAY)
    assert await pending(queue) == ["a.1d", "a.7d"]
    await queue.set_deadlines(course("a", due_ms=DUE + 21 * DAY))
    assert await states(queue, "a") == ["scheduled"] * 3


@configured(retention="1h")
@pytest.mark.parametrize("wait", ["0s", "2h"])
async def test_what_format_1_stored_and_cancelled_is_found_and_stays_cancelled(
    bell, queue, monkeypatch, small_steps, wait
):
    with stored_as_in_format_1(monkeypatch):
        await queue.set_deadlines(course("abcde"))
        await queue.cancel_many(tag="of:a")
    await queue.set_deadlines(course("f"))
    await bell.advance(wait)
    assert await states(queue, "a") == ["cancelled"] * 3
    assert ids(await queue.move_deadlines(tag="essay", due_ms=DUE + DAY)) == list("abcdef")
    assert (await states(queue, "a"), len(await pending(queue))) == (["cancelled"] * 3, 15)


@pytest.mark.embedded
async def test_a_tag_in_an_export_of_format_1_is_found(tmp_path, clock, store):
    sample = Path(shutil.copy(Path(__file__).parents[1] / "formats/1/export.jsonl", tmp_path))
    sample.write_text(sample.read_text().replace('"tags":[],"before"', '"tags":["t"],"before"'))
    await anyio.to_thread.run_sync(restore, sample, tmp_path / "data")
    async with open_bell(
        tmp_path / "data", clock, {"queues": {"pay": {"once": True, "payments": True}}}
    ) as bell:
        assert ids((await bell.queue("work").list_deadlines(tag="t")).deadlines) == [
            "journal-trial",
            "table-trial",
        ]


async def test_revisions_order_moves_deletes_and_sets(queue, small_steps):
    await queue.set_deadlines(course("abc", revision=1) + course("d", revision=9))
    moved = await queue.move_deadlines(tag="essay", due_ms=DUE + DAY, revision=3)
    assert outcomes(moved) == dict.fromkeys("abc", "replaced") | {"d": "stale"}
    await queue.move_deadlines(tag="essay", due_ms=DUE + 2 * DAY)
    assert (await queue.set_deadline("a", **USUAL, revision=2)).outcome == "stale"
    deleted = await queue.delete_deadlines(tag="essay", revision=5)
    assert outcomes(deleted) == dict.fromkeys("abc", "cancelled") | {"d": "stale"}
    assert (await queue.set_deadline("a", **USUAL, revision=4)).outcome == "stale"
    assert await pending(queue) == ["d.1d", "d.3d", "d.7d"]


async def test_a_delete_by_ids_answers_for_each_in_order(bell, queue):
    await queue.set_deadlines(course([1, 2, 3]))
    await bell.advance("3d")
    await queue.claim(1)
    results = await queue.delete_deadlines([2, "none", 1, 2])
    assert [r.outcome for r in results] == ["cancelled", "not_found", "cancelled_in_flight", "cancelled"]
    assert (await pending(queue), await queue.delete_deadlines([])) == (["3.1d", "3.3d", "3.7d"], [])


async def test_a_delete_finds_what_a_move_has_put_behind_it(bell, queue, small_steps):
    await queue.set_deadlines(course("abcdefgh"))
    request = derived.DeleteDeadlines(tag="essay")
    answer = await bell.engine.call(operations.DELETE_DEADLINES, "q", request, by="test")
    await queue.move_deadlines(tag="of:h", due_ms=DUE - DAY)
    while answer.more:
        request.cursor = answer.cursor
        answer = await bell.engine.call(operations.DELETE_DEADLINES, "q", request, by="test")
    assert (request.cursor is not None, await pending(queue)) == (True, [])


async def test_the_audit_trail_has_what_changed_by_tag(queue):
    await queue.set_deadlines(course("ab"))
    for _ in range(2):
        await queue.move_deadlines(tag="essay", at="2040-01-01T00:00Z")
    await queue.delete_deadlines(tag="of:b")
    assert sorted((e.action, e.selection, e.ids) for e in (await queue.audit()).entries) == [
        ("delete_deadlines", "tag=of:b", ["b"]),
        ("move_deadlines", "tag=essay, to=2040-01-01T00:00:00Z", ["a", "b"]),
    ]


async def test_a_crash_leaves_each_deadline_whole_and_a_repeat_finishes(
    tmp_path, clock, store, small_steps, monkeypatch
):
    async def commit(reading):
        if await real_commit(reading):
            bell.engine._actor.stop()
            raise StoreError("the power is cut")

    async with open_bell(tmp_path, clock, store) as bell:
        await bell.queue("q").set_deadlines(course("abcde"))
        real_commit = bell.store.commit
        monkeypatch.setattr(bell.store, "commit", commit)
        with pytest.raises(duebell.Unavailable):
            await bell.queue("q").move_deadlines(tag="essay", due_ms=DUE + DAY)
        bell.leave_as_a_crash_would()
    async with open_bell(tmp_path, clock, store) as bell:
        queue = bell.queue("q")
        times = Counter(event.deadline_ms for event in (await queue.list_events()).events)
        again = Counter(
            result.outcome for result in await queue.move_deadlines(tag="essay", due_ms=DUE + DAY)
        )
        assert (times, again) == ({DUE + DAY: 6, DUE: 9}, {"exists": 2, "replaced": 3})


@pytest.mark.parametrize("config", [{"queues": {"pay": {"once": True}}}])
async def test_bad_input_is_named(bell, queue):
    for call, message in [
        (lambda: queue.move_deadlines(tag="t"), "exactly one of `due_ms` and `at`"),
        (lambda: queue.move_deadlines(tag="t", due_ms=10**18), "before the year 9999"),
        (lambda: queue.move_deadlines(tag="t", due_ms=DUE, resend_if_moved="x"), "^resend_if_moved: "),
        (lambda: queue.move_deadlines(tag=None, due_ms=DUE), "tag"),
        (lambda: bell.queue("pay").move_deadlines(tag="t", due_ms=DUE), "once queue"),
        (queue.delete_deadlines, "exactly one of `ids` and `tag`"),
        (lambda: queue.delete_deadlines(["a"], tag="t"), "exactly one of `ids` and `tag`"),
    ]:
        with pytest.raises(duebell.InvalidRequest, match=message):
            await call()


@configured(retention="1h")
async def test_each_reminder_shows_its_state(bell, queue):
    await queue.set_deadline("d", due_ms=DUE, before=["9d", "8d", "7d", "6d", "5d"])
    await queue.cancel("d.6d")
    await bell.advance("1d")
    await queue.get_ready()
    assert await states(queue, "d") == ["done", "scheduled", "scheduled", "cancelled", "scheduled"]
    await bell.advance("1d")
    await (await queue.claim()).fail(permanent=True)
    [listed] = (await queue.list_deadlines()).deadlines
    assert [r.state for r in listed.reminders] == [None, "dead", "scheduled", "cancelled", "scheduled"]


@pytest.mark.parametrize("config", [{}, {"defaults": {"retention": "1s"}}], ids=["kept", "purged"])
@pytest.mark.parametrize("way", ["set", "stored", "for_one_move"])
async def test_small_moves_send_nothing_again_until_they_add_up(bell, queue, way):
    async def move(minutes):
        due_ms = DUE + minutes * MINUTE
        if way == "set":
            await queue.set_deadlines([asked | {"due_ms": due_ms}])
        else:
            await queue.move_deadlines(tag="t", due_ms=due_ms, **option if way == "for_one_move" else {})
            await queue.set_deadlines([asked | {"due_ms": due_ms, "payload": minutes}])
        assert (await queue.get("d.1h")).due_ms == due_ms - 60 * MINUTE
        return await pending(queue)

    option = {"resend_if_moved": "1h"}
    asked = {"id": "d", "due_ms": DUE, "before": ["24h", "1h"], "tags": ["t"]}
    asked |= {} if way == "for_one_move" else option
    await queue.set_deadlines([asked])
    await bell.advance("9d")
    assert ids(await queue.get_ready()) == ["d.24h"]
    await bell.advance("5m")
    assert [await move(minutes) for minutes in (30, -30, 59)] == [["d.1h"]] * 3
    assert (await queue.get_deadline("d")).reminders[0].due_ms == DUE - DAY
    assert await move(60) == ["d.1h", "d.24h"]


async def test_a_small_move_leaves_one_with_its_consumer_and_its_retry_has_the_new_date(bell, queue):
    await queue.set_deadlines(course("a", resend_if_moved="1h"))
    await bell.advance("3d")
    [held] = await queue.claim()
    await queue.move_deadlines(tag="essay", due_ms=DUE + MINUTE)
    assert await held.fail(retry_in="0s") == "ok"
    [again] = await queue.claim()
    assert (again.idempotency_key, again.deadline_ms) == (held.idempotency_key, DUE + MINUTE)
