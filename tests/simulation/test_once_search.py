"""Every order in which things can happen to one payment, up to a bound."""

from collections import deque

import pytest
from msgspec.structs import replace

from duebell.rules import leasing, once
from duebell_storage.records import State
from tests.simulation.once_world import MARGIN, WINDOW, World, broken_promise, moves, submitted

pytestmark = pytest.mark.long

LONG = {"last_tick": WINDOW + MARGIN, "most_leases": 2}
BUSY = {"last_tick": 0, "most_leases": 3}


def search(bounds):
    """The worlds that were reached; and the shortest way to break a promise, if there is one."""
    start = World(submitted("first"))
    came_from, waiting = {start: None}, deque([start])
    while waiting:
        world = waiting.popleft()
        if broken := broken_promise(world):
            story = [broken]
            while came_from[world]:
                move, world = came_from[world]
                story.insert(0, move)
            return came_from, story
        for move, following in moves(world, **bounds):
            if following not in came_from:
                came_from[following] = move, world
                waiting.append(following)
    return came_from, None


@pytest.mark.parametrize("bounds", [LONG, BUSY], ids=["until-keys-expire", "three-leases"])
def test_no_order_charges_twice_or_cancels_falsely(bounds):
    worlds, story = search(bounds)
    assert story is None
    assert {world.event.state for world in worlds} == set(State)
    assert any(world.event.gate.amends and world.event.state is State.DONE for world in worlds)


def test_it_finds_the_double_charge_of_a_key_made_from_the_attempt(monkeypatch):
    # With such keys, a charge after an amend would look like the old one's, and be reported first.
    monkeypatch.setattr(once, "amend", lambda event, *_: (event, "wrong_state"))
    grant = leasing.grant
    monkeypatch.setattr(leasing, "grant", lambda due, lease: replace(grant(due, lease), key=lease.token))
    assert search(LONG)[1][-1] == "charged twice"


def test_it_finds_the_double_charge_of_a_resend_past_the_window(monkeypatch):
    monkeypatch.setattr(once, "_key_is_remembered", lambda *_: True)
    assert search(LONG)[1][-1] == "charged twice"


def test_it_finds_the_false_ending_of_an_event_that_may_have_been_sent(monkeypatch):
    monkeypatch.setattr(once, "_guarded", lambda event, _: event)
    assert search(LONG)[1][-1] == "charged though it is cancelled or dead"


def test_it_finds_the_wrong_charge_of_an_amend_that_overlooks_a_possible_send(monkeypatch):
    amend = once.amend

    def careless(event, *rest):
        amended, outcome = amend(replace(event, gate=replace(event.gate, maybe_sent=False)), *rest)
        return amended if outcome == "ok" else event, outcome

    monkeypatch.setattr(once, "amend", careless)
    assert search(LONG)[1][-1] == "charged as it was before an amend"
