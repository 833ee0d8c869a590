"""A move that puts a reminder's time in the past loses no reminder, and forgets none that was sent."""

import pytest

from duebell.times import instant_ms
from tests.support.engine import START_MS, ids

pytestmark = pytest.mark.both_stores

MINUTE, HOUR = 60_000, 3_600_000
DUE = START_MS + 25 * HOUR


@pytest.fixture(params=["set", "by_tag"])
def move(request, queue):
    """The first call sets the deadline."""
    asked = {}

    async def move(due_ms, **options):
        if request.param == "by_tag" and asked:
            await queue.move_deadlines(tag="t", due_ms=due_ms)
        else:
            asked.update({"before": ["24h", "1h"], "tags": ["t"]} | asked | options)
            await queue.set_deadline("d", due_ms=due_ms, **asked)
        deadline = await queue.get_deadline("d")
        return {r.before: r.state for r in deadline.reminders} | dict.fromkeys(deadline.skipped, "skipped")

    return move


@pytest.mark.parametrize("resend_if_moved", [None, "2h"])
@pytest.mark.parametrize(
    ("wait", "minutes", "sent"),
    [("0s", -90, ["d.24h"]), ("2h", 30, ["d.24h"]), ("0s", -24 * 60 - 1, ["d.1h"]), ("0s", -26 * 60, [])],
    ids=["earlier", "due_already", "the_next_is_due", "deadline_passed"],
)
async def test_one_that_was_not_sent_goes_out_once(bell, queue, move, resend_if_moved, wait, minutes, sent):
    await move(DUE, resend_if_moved=resend_if_moved)
    await bell.advance(wait)
    await move(due_ms := DUE + minutes * MINUTE)
    assert [(e.id, e.deadline_ms) for e in await queue.get_ready()] == [(id, due_ms) for id in sent]
    await move(due_ms - MINUTE)
    assert await queue.get_ready() == []


async def test_one_that_was_skipped_or_cancelled_is_not_sent(queue, move):
    await move(DUE, before=["26h", "24h", "1h"])
    await queue.cancel("d.24h")
    assert (await move(DUE - 2 * HOUR))["26h"] == "skipped"
    assert await queue.get_ready() == []


async def test_one_that_is_held_or_failed_carries_on(bell, queue, move):
    await move(DUE)
    await bell.advance("1h")
    [held] = await queue.claim()
    assert (await move(DUE - HOUR))["24h"] == "leased"
    await held.fail(retry_in="1m")
    await move(DUE - 2 * HOUR)
    await bell.advance("1m")
    assert [(e.idempotency_key, e.deadline_ms) for e in await queue.claim()] == [
        (held.idempotency_key, DUE - 2 * HOUR)
    ]


async def test_one_that_was_sent_stays_done(bell, queue, move):
    await move(DUE)
    await bell.advance("2h")
    await queue.get_ready()
    for minutes in (30, -600, 0):
        assert await move(DUE + minutes * MINUTE) == {"24h": "done", "1h": "scheduled"}
        assert (await queue.get_deadline("d")).reminders[0].due_ms == DUE - 24 * HOUR
    assert await move(DUE + 2 * HOUR) == {"24h": "scheduled", "1h": "scheduled"}


async def test_one_that_was_sent_stays_done_when_its_offset_has_no_place(bell, queue, move):
    await move(instant_ms("2033-05-18T12:00Z"), before=["0d"], time_of_day="09:00")
    await bell.advance("6h")
    assert ids(await queue.get_ready()) == ["d.0d"]
    assert await move(instant_ms("2033-05-19T08:00Z")) == {"0d": "done"}


@pytest.mark.parametrize(
    ("before", "moved_to", "wait"), [("24h", "2033-05-18T21:45Z", 1), ("1h", "2033-05-18T07:30Z", 0)]
)
async def test_it_waits_for_the_quiet_hours_if_the_deadline_allows(bell, queue, move, before, moved_to, wait):
    await bell.advance(f"{instant_ms('2033-05-18T07:00Z') - START_MS}ms")
    options = {"before": [before], "quiet": "22:00-08:00"}
    await move(instant_ms("2033-05-19T12:00Z"), **options)
    await move(instant_ms(moved_to))
    await queue.set_deadline("d", at=moved_to, payload="resynced", **options)
    sent = [ids(await queue.get_ready())]
    await bell.advance("1h")
    sent.append(ids(await queue.get_ready()))
    assert (sent[wait], sent[1 - wait]) == ([f"d.{before}"], [])
