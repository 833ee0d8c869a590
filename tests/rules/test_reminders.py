from datetime import UTC, time

import pytest
from msgspec.structs import replace

from duebell.localtime import read_span
from duebell.rules import reminders
from duebell_storage.records import Attempt, Ending, Reminder, State
from tests.support.rules import WALL_MS, at, fresh

HOUR, DAY = 3_600_000, 86_400_000


def plan(deadline_ms, *offsets, at=None):
    return reminders.plan(deadline_ms, map(read_span, offsets), UTC, at)


def test_each_lasts_until_the_next_and_the_last_until_the_deadline():
    assert plan(DAY, "1h", "1d", "24h", "25h", "999999d", "1h") == {
        "1d": (0, 23 * HOUR - 1),
        "1h": (23 * HOUR, DAY),
        **dict.fromkeys(["24h", "25h", "999999d"]),
    }
    assert plan(DAY, "0s") == {"0s": (DAY, DAY + 60_000)}


def test_the_time_of_day_places_only_whole_days():
    placed = plan(3 * DAY, "1d", "1d1h", at=time(9))
    assert (placed["1d"][0], placed["1d1h"][0]) == (2 * DAY + 9 * HOUR, 2 * DAY - HOUR)


@pytest.mark.parametrize(
    ("now_ms", "why"),
    [
        (5, None),
        (6, "a later reminder is due"),
        (9, "a later reminder is due"),
        (10, "the deadline has passed"),
    ],
)
def test_one_is_too_late_only_after_its_last_moment(now_ms, why):
    assert reminders.why_too_late(Reminder(deadline_ms=9, last_ms=5), now_ms) == why


@pytest.mark.parametrize(("ms", "is_owed", "armed"), [(0, False, True), (1, False, False), (1, True, True)])
def test_one_that_is_already_past_is_armed_only_if_it_is_owed(ms, is_owed, armed):
    answer = reminders.arm(None, fresh(), was_planned=False, is_owed=is_owed, now=at(ms))
    assert answer == (fresh() if armed else None, armed)


@pytest.mark.parametrize(
    "tried", [{}, {"attempt": 1}, {"history": (Attempt(1, 0, 0, Ending.FAILED),)}, {"state": State.DEAD}]
)
def test_one_whose_time_stays_takes_the_new_contents_and_if_untried_the_new_spread(tried):
    contents = {"payload": "2", "tags": ("new",), "origin": Reminder(9, 5)}
    stored, new = fresh(**tried), fresh(WALL_MS + 3, asked_ms=WALL_MS, **contents)
    answer = reminders.arm(stored, new, was_planned=True, is_owed=False, now=at(0))
    assert answer == (replace(stored, **contents) if tried else new, True)


@pytest.mark.parametrize(
    ("state", "was_planned"), [(State.DONE, False), (State.DONE, True), (State.CANCELLED, True)]
)
def test_one_that_was_sent_or_cancelled_by_hand_stays_so_and_counts(state, was_planned):
    stored = fresh(state=state)
    assert reminders.arm(stored, fresh(), was_planned=was_planned, is_owed=False, now=at(0)) == (stored, True)
