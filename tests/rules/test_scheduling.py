import pytest
from msgspec.structs import replace

from duebell.rules import leasing, scheduling
from duebell_storage.records import Attempt, Ending, Gate, Occurrence, State
from tests.support.rules import LEASE_MS, WALL_MS, at, fresh, leased

HELD = leased(fresh())


def scheduled(stored, **fields):
    return scheduling.schedule(stored, fresh(**fields), if_absent=False)


@pytest.mark.parametrize("stored", [fresh(revision=5), replace(HELD, revision=5)])
@pytest.mark.parametrize(("given", "kept"), [(None, 5), (4, 5), (5, 5), (6, 6)])
def test_a_revision_never_goes_down_or_away(stored, given, kept):
    for event, outcome in (scheduled(stored, revision=given), scheduling.cancel(stored, "a", given, at(1))):
        assert (event.revision, outcome == "stale") == (kept, given == 4)


def test_scheduling_a_finished_id_again_still_lets_its_last_holder_repeat_the_ack():
    done, _ = leasing.ack(HELD, "t", None, at(1))
    again, outcome = scheduled(done)
    assert (outcome, leasing.ack(again, "t", None, at(2))) == ("created", (again, "ok"))


def test_a_cancel_ahead_of_its_schedule_leaves_a_marker_only_with_a_revision():
    marker = fresh(WALL_MS + 1, state=State.CANCELLED, key="", revision=2, finished_ms=WALL_MS + 1)
    assert scheduling.cancel(None, "a", 2, at(1)) == (marker, "not_found")
    assert scheduling.cancel(None, "a", None, at(1)) == (None, "not_found")
    assert scheduling.cancel(None, "a.3d", 2, at(1)) == (None, "not_found")


def test_a_cancel_is_in_flight_for_as_long_as_the_lease_would_have_run():
    cancelled, _ = scheduling.cancel(scheduled(HELD)[0], "a", None, at(1))
    history = (Attempt(1, WALL_MS, WALL_MS + 1, Ending.CANCELLED),)
    assert cancelled == replace(
        HELD, state=State.CANCELLED, ending=Ending.CANCELLED, history=history, finished_ms=WALL_MS + 1
    )
    assert scheduling.cancel(cancelled, "a", None, at(LEASE_MS - 1)) == (cancelled, "cancelled_in_flight")
    assert scheduling.cancel(cancelled, "a", None, at(LEASE_MS)) == (cancelled, "cancelled")


def test_a_retried_event_is_due_now_with_all_its_attempts_and_is_no_longer_finished():
    dead = fresh(state=State.DEAD, attempt=4, finished_ms=WALL_MS)
    assert scheduling.retry(dead, at(9)) == (fresh(WALL_MS + 9, asked_ms=WALL_MS), "ok")


@pytest.mark.parametrize(
    ("origin", "gate", "allowed"),
    [
        (None, None, [-1, 0, 1]),
        (None, Gate("f"), [-1, 0, 1]),
        (Occurrence(), None, [-1, 0]),
        (Occurrence(), Gate("f"), [0]),
    ],
)
def test_a_derived_event_is_never_postponed_and_a_derived_payment_never_made_early(origin, gate, allowed):
    stored = fresh(origin=origin, gate=gate)
    assert [ms for ms in (-1, 0, 1) if scheduling.reschedule(stored, WALL_MS + ms)[1] == "ok"] == allowed


@pytest.mark.parametrize(
    ("stored", "is_untried"),
    [
        (fresh(), True),
        (fresh(WALL_MS + 5, asked_ms=WALL_MS), True),
        (scheduled(leased(fresh(1)))[0], True),
        (fresh(attempt=1), False),
        (fresh(state=State.DONE), False),
    ],
)
def test_a_new_payload_or_tag_is_a_change_only_until_the_first_attempt(stored, is_untried):
    assert scheduling.is_repeat(stored, fresh())
    assert not scheduling.is_repeat(stored, fresh(WALL_MS + 1))
    assert not scheduling.is_repeat(stored, fresh(revision=1))
    for changed in (fresh(payload="2"), fresh(tags=("new",))):
        assert scheduling.is_repeat(stored, changed) != is_untried
