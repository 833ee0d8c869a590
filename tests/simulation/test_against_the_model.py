"""Random calls, restarts and crashes, with a heap and a fold so small that their edges are always near."""

from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from anyio.from_thread import start_blocking_portal
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from duebell import State
from duebell.engine.clock import ManualClock
from duebell.wire import operations, requests
from tests.simulation.model import MAX_ATTEMPTS, RETENTION_MS, Model, Version
from tests.support.engine import START_MS, ids, open_bell

pytestmark = pytest.mark.long

QUEUES = ("one", "two")
queues = st.sampled_from((*QUEUES, "one", "one"))
event_ids = st.sampled_from("abcdefghiJ")
tags = st.sampled_from("xy")
revisions = st.sampled_from([None, None, None, 1, 2, 3])
steps_ms = st.sampled_from([0, 1, 999, 1000, 5000, 40_000])
events = st.fixed_dictionaries(
    {
        "id": event_ids,
        "delay_ms": st.sampled_from([0, 0, 0, 1, 1000, 5000]),
        "payload": st.sampled_from([None, 2**70, "large" * 400, "LARGE" * 400]),
        "tags": st.lists(tags, unique=True).map(tuple),
        "if_absent": st.sampled_from([False, False, False, True]),
        "revision": revisions,
    }
)


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.clock = ManualClock(START_MS)
        self.models = {name: Model(START_MS) for name in QUEUES}
        self.leases = []
        self.versions_by_key = {}
        self.keys_by_version = {}
        self.stack, self.life = ExitStack(), ExitStack()
        self.folder = Path(self.stack.enter_context(TemporaryDirectory()))
        self.portal = self.stack.enter_context(start_blocking_portal())
        self.stack.enter_context(self.life)
        self.bell = None

    def store(self):
        return {}

    def teardown(self):
        with self.stack:
            if self.bell is not None:
                for name in QUEUES:
                    self.compare(name, None)

    def call(self, name, method, *arguments, **options):
        return self.portal.call(partial(getattr(self.bell.queue(name), method), *arguments, **options))

    @initialize(heap_events=st.sampled_from([1, 4, 16]), fold_bytes=st.sampled_from([1, 4000, 15_000]))
    def start(self, heap_events, fold_bytes):
        self.config = {
            "storage": {"heap_events": heap_events, "fold_bytes": fold_bytes},
            "defaults": {
                "max_attempts": MAX_ATTEMPTS,
                "retention": f"{RETENTION_MS}ms",
                "backoff": {"jitter": 0},
            },
            "queues": {name: {} for name in QUEUES},
            **self.store(),
        }
        self.restart(crash=False)

    @rule(crash=st.booleans())
    def restart(self, crash):
        if crash:
            self.bell.leave_as_a_crash_would()
        self.life.close()
        opening = open_bell(self.folder, self.clock, self.config)
        self.bell = self.life.enter_context(self.portal.wrap_async_context_manager(opening))

    @rule(step_ms=steps_ms)
    def advance(self, step_ms):
        self.portal.call(self.bell.advance, f"{step_ms}ms")
        # A purge gives way to a fold, and the model does not know of folds.
        if not self.bell.store.shared:
            self.portal.call(self.bell.store._disk.wait_for_fold)
        self.portal.call(self.bell.settle)
        for model in self.models.values():
            model.advance(step_ms)

    @rule(name=queues, batch=st.lists(events, min_size=1, max_size=8))
    def schedule(self, name, batch):
        model = self.models[name]
        expected = [
            model.schedule(
                event["id"],
                Version(model.now_ms + event["delay_ms"], event["payload"], event["tags"]),
                if_absent=event["if_absent"],
                revision=event["revision"],
            )
            for event in batch
        ]
        assert [result.outcome for result in self.call(name, "schedule_many", batch)] == expected

    @rule(name=queues, id=event_ids, revision=revisions)
    def cancel(self, name, id, revision):
        assert self.call(name, "cancel", id, revision=revision) == self.models[name].cancel(id, revision)

    @rule(name=queues, tag=tags)
    def cancel_by_tag(self, name, tag):
        model = self.models[name]
        expected = [(id, model.cancel(id)) for id in model.select(["scheduled", "leased", "dead"], tag)]
        assert [(result.id, result.outcome) for result in self.call(name, "cancel_many", tag=tag)] == expected

    @rule(name=queues)
    def retry(self, name):
        model = self.models[name]
        assert ids(self.call(name, "retry", all=True)) == model.select(["dead"])
        for id in model.select(["dead"]):
            model.retry(id)

    @rule(name=queues, ahead_ms=steps_ms, limit=st.integers(1, 4))
    def get_ready(self, name, ahead_ms, limit):
        now_ms = self.clock.now_ms() + ahead_ms
        assert ids(self.call(name, "get_ready", now_ms, limit=limit)) == self.models[name].get_ready(
            now_ms, limit
        )

    @rule(name=queues, limit=st.integers(1, 5), lease_ms=st.sampled_from([1000, 5000]))
    def claim(self, name, limit, lease_ms):
        model = self.models[name]
        batch = self.call(name, "claim", limit, lease=f"{lease_ms}ms")
        assert ids(batch) == model.next_batch(limit)
        for event in batch:
            model.grant(event.id, event.lease, lease_ms)
            entry = model.entries[event.id]
            assert (event.attempt, event.payload) == (entry.attempt, entry.version.payload)
            key, version = event.idempotency_key, entry.version.number
            assert self.keys_by_version.setdefault(version, key) == key
            assert self.versions_by_key.setdefault(key, version) == version
            self.leases.append((name, event.id, event.lease))

    @precondition(lambda self: self.leases)
    @rule(
        age=st.integers(0, 6),
        call=st.sampled_from(["ack", "fail", "fail", "extend", "release"]),
        time_ms=st.sampled_from([None, 1, 3000]),
        permanent=st.sampled_from([False, False, True]),
    )
    def answer(self, age, call, time_ms, permanent):
        name, id, lease = self.leases[-1 - age % len(self.leases)]
        if call == "extend":
            time_ms = time_ms or 1000
        request = {
            "ack": lambda: requests.Ack([requests.AckItem(id, lease)]),
            "fail": lambda: requests.Fail([requests.FailItem(id, lease, None, time_ms, permanent)]),
            "extend": lambda: requests.Extend([requests.ExtendItem(id, lease, time_ms)]),
            "release": lambda: requests.Release([requests.ReleaseItem(id, lease)]),
        }[call]()
        operation = getattr(operations, call.upper())
        [result] = self.portal.call(self.bell.engine.call, operation, name, request, "the model").results
        assert result.outcome == self.models[name].answer(
            call, id, lease, time_ms=time_ms, permanent=permanent
        )

    @rule(name=queues, paused=st.sampled_from([False, False, True]))
    def pause(self, name, paused):
        self.models[name].paused = paused
        assert self.call(name, "pause" if paused else "resume").paused == paused

    @rule(name=queues, tag=st.none() | tags)
    def compare(self, name, tag):
        model = self.models[name]
        listed = self.call(name, "list_events", tag=tag).events
        assert ids(listed) == model.select(list(State), tag)
        for event in listed:
            entry = model.entries[event.id]
            assert (event.state, event.attempt, event.revision) == (
                entry.state,
                entry.attempt,
                entry.revision,
            )
            for shown, version in ((event, entry.version), (event.next, entry.next)):
                assert (shown and (shown.due_ms, shown.payload, shown.tags)) == (
                    version and (version.due_ms, version.payload, version.tags)
                )
        status = self.call(name, "status")
        assert Counter(status.counts) == Counter(entry.state for entry in model.entries.values())
        assert status.overdue == len(model.due(model.now_ms))
        forecast, this_minute = self.call(name, "forecast", "hour"), model.now_ms // 60_000
        ahead = Counter(
            e.due_ms // 60_000 - this_minute for e in self.call(name, "list_events", state="scheduled").events
        )
        assert forecast.counts == [ahead[minute] for minute in range(60)]
        assert forecast.overdue + sum(forecast.counts) == status.counts["scheduled"]


TestAgainstTheModel = Machine.TestCase
TestAgainstTheModel.settings = settings(max_examples=60, stateful_step_count=80)


def test_on_postgres(postgres):
    class OnPostgres(Machine):
        def store(self):
            return {"store": postgres.emptied_database()}

    run_state_machine_as_test(OnPostgres, settings=settings(max_examples=8, stateful_step_count=80))
