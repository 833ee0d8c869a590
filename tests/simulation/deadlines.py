"""A client that sets, moves and deletes deadlines, and the checks of what docs/reminders.md promises it."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from duebell.wire import derived, operations, requests
from duebell_storage.records import FINISHED, State
from tests.simulation.machine import Lost
from tests.simulation.payloads import new_payload, number_in

QUEUE = "remind"
_IDS = "defg"
_OFFSETS_MS = {"1s": 1000, "600ms": 600, "200ms": 200, "0s": 0}
_GRACE_MS = 60_000


class Version(NamedTuple):
    revision: int
    due_ms: int
    times: dict[str, int]
    """The time of each reminder, by its id."""

    def is_too_late(self, id, now_ms):
        if self.times[id] == self.due_ms:
            return now_ms > self.due_ms + _GRACE_MS
        return now_ms > self.due_ms or any(self.times[id] < ms <= now_ms for ms in self.times.values())


class Deadlines:
    """The client makes one change at a time, so the daemon can only be in one of a few known states."""

    def __init__(self, cast):
        self.cast, self.machine, self.random = cast, cast.machine, cast.random
        self._states = [{}]
        """The version of each deadline after each change. A change's place in this list is its revision."""
        self._known = 0
        """The latest state that an answer has shown. One more may have been asked for."""
        self._sets = []
        self._planned = {}
        """For each deadline, the reminders that its latest answer promised."""
        self._acked = {}
        self._dealt_with = set()
        self._went_out = set()
        self._is_restoring = False

    async def client(self):
        random = self.random
        for _ in range(random.randint(2, 7)):
            revision, state = len(self._states), self._states[-1]
            deleted = [new for new in self._sets if new.id not in state]
            if deleted and random.random() < 0.4:
                await self._set_stale(random.choice(deleted))
            elif state and random.random() < 0.3:
                id = random.choice(list(state))
                self._states.append({other: version for other, version in state.items() if other != id})
                await self._change(operations.DELETE_DEADLINE, derived.DeleteDeadline(id, revision))
            else:
                batch = [self._new(id, revision) for id in random.sample(_IDS, random.choice([1, 1, 2, 4]))]
                self._sets += batch
                self._states.append(state | {new.id: _version_of(new) for new in batch})
                if len(batch) == 1:
                    await self._change(operations.SET_DEADLINE, batch[0])
                else:
                    await self._change(operations.SET_DEADLINES, derived.SetDeadlines(batch))
            await asyncio.sleep(random.choice([0, 0.01, 0.1, 0.5]))

    def _new(self, id, revision):
        random, old = self.random, self._states[-1].get(id)
        due_ms = self.machine.now_ms() // 200 * 200 + random.choice([200, 600, 1200, 2000])
        return derived.NewDeadline(
            id=id,
            due_ms=old.due_ms if old and random.random() < 0.3 else due_ms,
            before=random.sample(list(_OFFSETS_MS), random.randint(1, 3)),
            payload=new_payload(revision, random),
            revision=revision,
            group=random.choice(self.cast.groups),
        )

    async def _change(self, operation, request):
        self.machine.auditor.note(operation.name, _revisions(self._states[-1]))
        while True:
            with suppress(Lost):
                answer = await self.machine.call(operation, QUEUE, request)
                break
            # The next try would mend a batch that a crash has left half done, so this looks first.
            await self._read()
        self._known = len(self._states) - 1
        self.cast.since_backup.append((operation, QUEUE, request))
        if operation is operations.DELETE_DEADLINE:
            del self._planned[request.id]
            return
        for result in answer.results if operation is operations.SET_DEADLINES else [answer]:
            planned = self._planned[result.id] = {each.id: each.due_ms for each in result.reminders}
            times = self._states[-1][result.id].times
            ahead = {id: ms for id, ms in times.items() if ms > self.machine.highest_ms()}
            # One that went out before a move keeps the time at which it did.
            known = times.items() | {each for each in self._went_out if each[0] in times}
            assert ahead.items() <= planned.items() <= known, f"{result.id} has the wrong reminders"

    async def _set_stale(self, new):
        """The longer wait is past the default retention, and well within the queue's own."""
        await asyncio.sleep(self.random.choice([0, 2.5]))
        self.machine.auditor.note("stale set_deadline", new.id, new.revision)
        answer = await self.cast.insist(operations.SET_DEADLINE, QUEUE, new)
        assert answer.outcome == "stale", f"a stale set revived deadline {new.id}"

    async def reader(self):
        while True:
            await asyncio.sleep(self.random.uniform(0, 1))
            await self._read()

    async def _read(self):
        """Each read shows one whole state, and none before a state that was shown already."""
        first = self._known
        page = await self.cast.insist(operations.LIST_DEADLINES, QUEUE, derived.ListDeadlines())
        shown = {deadline.id: deadline.revision for deadline in page.deadlines}
        fitting = [n for n in range(first, len(self._states)) if _revisions(self._states[n]) == shown]
        assert fitting, f"the deadlines {shown} are revived, lost, or part of a batch"
        first = self._known = max(self._known, fitting[0])

        page = await self.cast.insist(operations.LIST, QUEUE, requests.List())
        shown = {(e.deadline_id, number_in(e.payload_json)) for e in page.events if e.state not in FINISHED}
        assert any(shown <= _revisions(state).items() for state in self._states[first:]), (
            f"the reminders of {sorted(shown)} are left over, or part of a batch"
        )

    def committed(self, changes, now_ms):
        for change in changes:
            if change.queue != QUEUE:
                continue
            if change.is_delivery:
                self._check_delivery(change.new, now_ms)
            elif change.enters(State.CANCELLED) and not self._is_restoring:
                self._check_cancel(change.new, now_ms)
            elif change.enters(State.DONE):
                self._acked[change.new.id] = self._revision_of(change.new)

    def _check_delivery(self, event, now_ms):
        id, revision = event.id, self._revision_of(event)
        version = next((v for v in self._versions(id, self._known) if v and v.revision == revision), None)
        time_ms = version and version.times.get(id)
        # One that was held or had failed carries on if a move put its time in the past.
        carries_on = (id, event.first_due_ms) in self._went_out and time_ms is not None
        is_planned = time_ms == event.first_due_ms or (carries_on and time_ms < self.machine.highest_ms())
        assert is_planned, f"reminder {id} went out after its delete or move"
        # A retry has a new due time, which is earlier if the clock has stepped back.
        assert time_ms <= now_ms or (id, time_ms) in self._dealt_with or carries_on, f"reminder {id} is early"
        assert not version.is_too_late(id, now_ms), f"reminder {id} went out too late"
        if id in self._acked:
            times = {v and v.times.get(id) for v in self._versions(id, self._acked[id])}
            assert len(times) > 1, f"reminder {id} was sent again, though its time never moved"
        self._dealt_with.add((id, time_ms))
        self._went_out.add((id, event.first_due_ms))
        self.machine.happened["reminder"] += 1

    def _check_cancel(self, event, now_ms):
        id, time_ms = event.id, event.first_due_ms
        versions = self._versions(id, self._known)
        wanting = [version for version in versions if version and version.times.get(id) == time_ms]
        if event.arrival is not None:  # An ordered group does not wait for a retry that would be too late.
            now_ms = max(now_ms, event.due_ms)
        if any(version.is_too_late(id, now_ms) for version in wanting):
            self._dealt_with.add((id, time_ms))
        else:
            assert len(wanting) < len(versions), f"reminder {id} was lost to a needless cancel"

    def _versions(self, reminder_id, first):
        return [state.get(reminder_id.partition(".")[0]) for state in self._states[first:]]

    def _revision_of(self, event):
        return number_in(self.machine.auditor.text_of(event.payload))

    def before_restore(self):
        """What was sent since the backup comes again, and a repeated set skips what has passed by then."""
        self._is_restoring = True
        self._acked.clear()
        self._planned = {id: {} for id in self._planned}

    def after_repeats(self):
        self._is_restoring = False

    async def check_the_end(self):
        await self._read()
        for planned in self._planned.values():
            for id, time_ms in planned.items():
                assert (id, time_ms) in self._dealt_with, f"reminder {id} was lost"


def _version_of(new):
    times = {f"{new.id}.{name}": new.due_ms - _OFFSETS_MS[name] for name in new.before}
    return Version(new.revision, new.due_ms, times)


def _revisions(state):
    return {id: version.revision for id, version in state.items()}
