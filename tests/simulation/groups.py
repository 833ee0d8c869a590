"""Groups: an operator who overrides their limits, and the checks of turns, limits and order.

The checks go by the events. Of a group's own record they believe only the override, and compare the rest.
"""

import asyncio
from collections import Counter, defaultdict

from duebell.wire import operations
from duebell.wire.groups import NamedGroup, SetGroup
from duebell_storage.groups import Group, decode_group, groups_of, name_in
from duebell_storage.records import DOUBTFUL, HELD, PENDING, State

NAMES = ("g", "h")
KINDS = {
    "turns alone": {},
    "max_in_flight": {"max_in_flight": 1},
    "rate_limit": {"rate_limit": "3/s", "max_in_flight": 2},
    "ordered": {"ordered": True},
}


async def operator(cast, queue):
    random = cast.random

    async def send(operation, request):
        await cast.insist(operation, queue, request)
        await cast.machine.wait_for_repeats(request)

    for _ in range(random.randint(0, 4)):
        override = random.choice([{"paused": True}, {"max_in_flight": 1}, {"rate_limit": "1/s"}])
        await send(operations.SET_GROUP, SetGroup(id=random.choice(NAMES), **override))
        await asyncio.sleep(random.choice([0, 0.1, 0.6]))
    for name in NAMES:
        await send(operations.RESET_GROUP, NamedGroup(name))


class Groups:
    """The auditor's view of one queue's groups."""

    def __init__(self, auditor, queue, policy):
        self._auditor, self._queue, self._policy = auditor, queue, policy
        self.restored()

    def restored(self):
        records = self._records()
        self._out = {
            name: self._identity(self._auditor.stored[self._queue][record.current[1]])
            for name, record in records.items()
            if record.current
        }
        """In an ordered group, the event that was delivered last."""
        self._overrides = {name: record.override for name, record in records.items()}
        self._times = defaultdict(list)
        """When each group delivered, on the lease clock."""
        self._counted_from = Counter()
        """How many of those came before the group's limits last changed."""
        self._passed_by = defaultdict(set)
        """The groups that have had a turn while each was waiting for its own."""

    def check_batch(self, granted, reading):
        """This comes before the batch is stored."""
        served = defaultdict(list)
        for event in granted:
            served[event.group].append(event)
        ready = {name for name in self._names() if self._surely_may_deliver(name, reading)}
        for name, events in served.items():
            self._check_order(name, events)
            self._check_limits(name, len(events), reading)
            self._passed_by.pop(name, None)
        for name in ready - served.keys():
            assert len(served) == len(granted), f"unfair: group {name} is missing from a batch"
            assert self._passed_by[name].isdisjoint(served), f"unfair: group {name} was passed twice"
            self._passed_by[name].update(served)
            self._auditor.clock.happened["group waits for its turn"] += 1

    def changed(self, old_events, changes, reading):
        """This comes after any write to the queue or its groups."""
        if changes.queue != self._queue:
            for name in {*self._overrides, *(records := self._records())}:
                override = records.get(name, Group()).override
                if override != self._overrides.get(name):
                    self._overrides[name], self._counted_from[name] = override, len(self._times[name])
        for event in changes.written if changes.queue == self._queue else ():
            self._check_arrival(old_events.get(event.id), event, old_events)
        self._out = {
            name: out for name, out in self._out.items() if out in map(self._identity, self._pending(name))
        }
        for name in list(self._passed_by):
            if not self._surely_may_deliver(name, reading):
                del self._passed_by[name]

    def check_records(self):
        """After each commit."""
        records = self._records()
        for name in {*records, *self._names()}:
            record, states = records.get(name, Group()), [event.state for event in self._pending(name)]
            counts = [sum(map(states.count, kind)) for kind in ([State.SCHEDULED], HELD, DOUBTFUL)]
            assert [record.scheduled, record.held, record.doubtful] == counts, f"group {name} is miscounted"

    def _check_arrival(self, old, new, old_events):
        if new.state in PENDING and old and old.arrival is None and new.arrival is not None:
            earlier = [
                e.arrival or 0 for e in old_events.values() if e.group == new.group and e.state in PENDING
            ]
            assert new.arrival > max(earlier), f"out of order: {new.id} arrived ahead of an earlier event"

    def _check_order(self, name, events):
        waiting = [event.id for event in self._in_order(name)]
        assert [event.id for event in events] == waiting[: len(events)], f"out of order in group {name}"
        if self._policy.ordered:
            self._out[name] = self._identity(events[0])

    def _check_limits(self, name, count, reading):
        assert count <= self._room_in_flight(name), f"group {name} is over its limit, or paused"
        if rate := self._rate(name):
            times = self._times[name][self._counted_from[name] :]
            recent = sum(time_ms + rate[1] > reading.lease_ms for time_ms in times)
            assert recent + count <= rate[0], f"group {name} is over its rate"
        self._times[name] += [reading.lease_ms] * count

    def _surely_may_deliver(self, name, reading):
        first = self._in_order(name)[:1]
        if not first or first[0].due_ms > reading.wall_ms or self._room_in_flight(name) < 1:
            return False
        # A group's window is coarse, and may hold a delivery for a little longer than the period.
        rate = self._rate(name)
        return not rate or sum(ms + 1.1 * rate[1] > reading.lease_ms for ms in self._times[name]) < rate[0]

    def _room_in_flight(self, name):
        override, states = self._overrides.get(name), [event.state for event in self._pending(name)]
        if override and override.paused:
            return 0
        if self._policy.ordered:
            return int(set(states) == {State.SCHEDULED})
        most = (override and override.max_in_flight) or self._policy.max_in_flight or len(states)
        return most - sum(state in HELD for state in states)

    def _rate(self, name):
        override, rate = self._overrides.get(name), self._policy.rate_limit
        return (override and override.rate_limit) or (rate and (rate.events, rate.period_ms))

    def _in_order(self, name):
        return sorted(
            (event for event in self._pending(name) if event.state is State.SCHEDULED),
            key=lambda e: (self._identity(e) != self._out.get(name), e.due_ms, e.arrival or 0, e.id),
        )

    def _identity(self, event):
        """A new schedule of the same id is another event."""
        return event.id, event.arrival

    def _pending(self, name):
        events = self._auditor.stored[self._queue].values()
        return [event for event in events if event.group == name and event.state in PENDING]

    def _names(self):
        return {event.group for event in self._auditor.stored[self._queue].values() if event.state in PENDING}

    def _records(self):
        records = self._auditor.stored[groups_of(self._queue)].values()
        return {name_in(record): decode_group(self._auditor.text_of(record.payload)) for record in records}
