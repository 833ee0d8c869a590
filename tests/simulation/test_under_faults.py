import logging
import os
import re
import subprocess
import sys
from collections import Counter
from typing import get_args

import pytest
from msgspec.structs import replace

from duebell.engine.core.actor import Actor
from duebell.engine.core.tickets import Tickets
from duebell.rules import groups, once, recurrence, reminders
from duebell.rules.policy import Reason
from duebell.wire.requests import CatchUp
from duebell_storage.embedded.disk import Disk
from duebell_storage.embedded.overlay import Overlay
from duebell_storage.embedded.store import EmbeddedStore
from tests.simulation.groups import KINDS
from tests.simulation.run import BrokenPromise, Parts, simulate
from tests.support.daemon import ROOT

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.CRITICAL, "duebell")


def test_no_seed_breaks_a_promise_and_each_step_meets_each_fault():
    happened = sum((simulate(seed)[1] for seed in range(300)), Counter())
    steps = [
        f"{side} {step}" for side in ("before", "after") for step in ("commit", "fold", "checkpoint", "trim")
    ]
    assert happened.keys() >= {
        *(f"{fault} {step}" for fault in ("crash", "failed write") for step in steps),
        *(f"notice of {reason}" for reason in get_args(Reason)),
        *(f"occurrence on {queue} under {rule}" for queue in ("work", "pay") for rule in get_args(CatchUp)),
        *(f"groups with {kind}" for kind in KINDS),
        "group waits for its turn",
        "reminder",
        "restore",
    }


def test_a_replay_tells_the_same_story_in_any_process():
    def story(hash_seed):
        command = [sys.executable, "-m", "tests.simulation", "--replay", "6643"]
        return subprocess.check_output(command, cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": hash_seed})

    first = story("1")
    assert first.startswith(f"0 parts {' '.join(Parts._fields)}".encode()), "choose a seed with every part"
    assert first == story("2")


def trim_before_the_fold(original):
    async def fold(self, layer):
        self.journal._database._file.execute("DELETE FROM entries WHERE number < ?", (layer.last,))
        await original(self, layer)

    return fold


def answer_before_the_commit(original):
    async def work(self, turn, leaving, taken):
        released = await original(self, turn, leaving, taken)
        for _, command in taken:
            command.reply()
        return released

    return work


def skip_some_times(original):
    return lambda *arguments: (time_ms for time_ms in original(*arguments) if time_ms % 700)


def forget_the_current_event(original):
    return lambda group, *, ordered: original(replace(group, current=None), ordered=ordered)


async def do_nothing(_):
    pass


BUGS = {
    "a trim before its fold": (Disk, "fold", trim_before_the_fold, "never finish"),
    "an answer before its commit": (Actor, "_work", answer_before_the_commit, "not stored"),
    "no reload after a failed commit": (
        EmbeddedStore,
        "reload",
        lambda _: do_nothing,
        "UNIQUE|not stored|finish",
    ),
    "a refill that ignores the overlay": (
        Overlay,
        "unchanged",
        lambda _: lambda _, rows: rows,
        "order|counts|differs",
    ),
    "a resend past the key window": (once, "_key_is_remembered", lambda _: lambda *_: True, "charged twice"),
    "a reminder that outlives its deadline": (
        reminders,
        "disarm",
        lambda _: lambda stored, _: stored,
        "after its delete or move",
    ),
    "a series that skips some times": (recurrence, "_candidates", skip_some_times, "were missed"),
    "a restore that doubts nothing": (once, "restored", lambda _: lambda event: event, "charged twice"),
    "turns that go by name": (Tickets, "issue", lambda _: lambda _, now, count: [0] * count, "unfair"),
    "a group that ignores its limit": (
        groups,
        "room",
        lambda _: lambda group, *_: group.scheduled,
        "over its",
    ),
    "a retry that loses its place": (groups, "next_event", forget_the_current_event, "out of order in group"),
}


def broken_promise(seed):
    try:
        simulate(seed)
    except BrokenPromise as error:
        return repr(error.__cause__)
    return ""


@pytest.mark.parametrize("bug", BUGS)
def test_it_finds(bug, monkeypatch):
    owner, name, spoil, symptom = BUGS[bug]
    monkeypatch.setattr(owner, name, spoil(getattr(owner, name)))
    # A bug may break other promises too, and which seed breaks which changes with the engine.
    assert any(re.search(symptom, broken_promise(seed)) for seed in range(500))
