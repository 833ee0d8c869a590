"""Clients, workers and a gateway, which keep to the documented rules and to nothing more."""

import asyncio
from collections import Counter
from contextlib import aclosing, suppress

from msgspec import Raw
from msgspec.structs import replace

from duebell.wire import operations, requests
from tests.simulation.machine import Lost
from tests.simulation.payloads import LONG, new_payload, number_in

KEY_WINDOW_S = 5
KEY_MEMORY_S = 7.4
LONGEST_SEND_S = 1.2
"""From asking for `begin` to reaching the gateway. With the clock's steps, this fits the margin."""
LEASE_MS = 300


class Gateway:
    def __init__(self, machine):
        self.machine = machine
        self.charged = {}
        self.charged_before_restore = set()
        self._replies = {}
        self._orders = {}

    def send(self, event, revision):
        machine, key = self.machine, event.idempotency_key
        order = bytes(event.payload_json)
        assert self._orders.setdefault(key, order) == order, f"{event.id} changed under one key"
        at_s, reply = self._replies.get(key, (-KEY_MEMORY_S, None))
        if machine.loop.now - at_s < KEY_MEMORY_S:
            return reply
        reply = machine.random.choice(["succeeded"] * 4 + ["declined", "not_sent"])
        machine.auditor.note("gateway", event.id, reply)
        if reply == "succeeded":
            assert event.id not in self.charged, f"{event.id} was charged twice"
            assert not machine.auditor.is_called_off("pay", event.id, revision), f"{event.id} was cancelled"
            self.charged[event.id] = key
        if reply != "not_sent":
            self._replies[key] = machine.loop.now, reply
        return reply

    def look_up_by_id(self, id):
        return "succeeded" if id in self.charged else "absent"

    def look_up(self, event):
        """It may fail to find a decline, and always finds a charge."""
        if self.charged.get(event.id) == event.idempotency_key:
            return "succeeded"
        at_s, reply = self._replies.get(event.idempotency_key, (0, None))
        # A decline whose key is about to be forgotten no longer rules out a charge under that key.
        return reply if self.machine.loop.now - at_s < KEY_WINDOW_S else None


class Cast:
    def __init__(self, machine, groups):
        self.machine, self.random = machine, machine.random
        self.groups = groups
        """The groups to choose from. None is the unnamed one."""
        self.gateway = Gateway(machine)
        self.wanted = {}
        """The revision of each id whose last word was a schedule that was accepted."""
        self.handled = set()
        self.since_backup = []
        """The calls that succeeded since the backup began, which are to be repeated after a restore."""
        self._revisions = Counter()
        self._latest = {}

    async def insist(self, *call):
        while True:
            with suppress(Lost):
                return await self.machine.call(*call)
            await asyncio.sleep(0.2)

    async def change(self, *call):
        await self.insist(*call)
        self.since_backup.append(call)

    async def client(self, queue, ids):
        random = self.random
        for _ in range(random.randint(2, 6)):
            # A batch may need two revisions.
            revision = self._revisions[ids] = self._revisions[ids] + 2
            if random.random() < 0.3:
                await self._cancel(queue, requests.Delete(random.choice(ids), revision))
            else:
                events = [self._new_event(id, revision) for id in random.sample(ids, random.randint(1, 3))]
                if (latest := self._latest.get(events[0].id)) and random.random() < 0.4:
                    events.insert(0, replace(latest, revision=revision - 1))
                await self._schedule(queue, events)
            await asyncio.sleep(random.choice([0, 0.01, 0.1, 0.4]))

    async def _cancel(self, queue, request):
        if (await self.insist(operations.DELETE, queue, request)).outcome != "finished":
            self.wanted.pop((queue, request.id), None)
            self.since_backup.append((operations.DELETE, queue, request))

    async def _schedule(self, queue, events):
        results = (await self.insist(operations.SCHEDULE, queue, requests.Schedule(events))).results
        refused = {result.id: result.outcome == "conflict" for result in results}
        if accepted := [event for event in events if not refused[event.id]]:
            self.wanted.update({(queue, event.id): event.revision for event in accepted})
            self._latest.update({event.id: event for event in accepted})
            self.since_backup.append((operations.SCHEDULE, queue, requests.Schedule(accepted)))

    def _new_event(self, id, revision):
        due_ms = self.machine.now_ms() // 100 * 100 + self.random.choice([-500, 0, 100, 400, 1500])
        payload = new_payload(revision, self.random)
        group = self.random.choice(self.groups)
        return requests.NewEvent(
            due_ms, payload=payload, revision=revision, if_changed=True, group=group, id=id
        )

    async def amender(self):
        """It may be slow, so that its amend meets the event in any state. Only the padding changes."""
        for _ in range(self.random.randint(0, 8)):
            await asyncio.sleep(self.random.choice([0, 0.05, 0.3]))
            page = await self.insist(operations.LIST, "pay", requests.List())
            # An amended occurrence would rightly miss a later change of its series.
            if events := [event for event in page.events if event.recurring_id is None]:
                event = self.random.choice(events)
                await asyncio.sleep(self.random.choice([0, 0, 0.01, 0.4]))
                payload = Raw(b" " * self.random.choice([1, LONG]) + bytes(event.payload_json))
                call = operations.AMEND, "pay", requests.Amend(event.id, event.idempotency_key, payload)
                if (await self.insist(*call)).outcome == "ok":
                    self.since_backup.append(call)

    async def claimer(self, queue):
        while True:
            batch = await self.insist(operations.CLAIM, queue, requests.Claim(2, LEASE_MS, wait_ms=60_000))
            for event in batch.events:
                await self._work(queue, event)
            if not batch.events:
                await asyncio.sleep(0.2)

    async def subscriber(self, queue):
        while True:
            stream = self.machine.batches(queue, requests.Stream(2, 3, LEASE_MS), self.random.randint(1, 9))
            async with aclosing(stream):
                async for batch in stream:
                    for event in batch.events:
                        self.machine.spawn(self._work(queue, event))
            await asyncio.sleep(0.3)

    async def _work(self, queue, event):
        """It never sends a call twice, and may freeze past its lease or die."""
        revision, held = number_in(event.payload_json), (event.id, event.lease)
        whim = self.random.choice(["", "", "", "", "", "freeze", "die", "extend", "release", "fail"])
        whim = whim if self.machine.chances else ""
        call = self.machine.call
        with suppress(Lost):
            if whim == "extend":
                await call(
                    operations.EXTEND, queue, requests.Extend([requests.ExtendItem(*held, 2 * LEASE_MS)])
                )
            if whim == "release":
                delay_ms = self.random.choice([0, 200])
                return await call(
                    operations.RELEASE, queue, requests.Release([requests.ReleaseItem(*held, delay_ms)])
                )
            if queue == "pay":
                reply = await self._pay(event, revision, whim)
            else:
                await asyncio.sleep(0.45 if whim in ("freeze", "extend") else 0.005)
                self.handled.add((event.id, revision))
                reply = "unknown" if whim == "fail" else "succeeded"
            if reply is None or whim == "die":
                return None
            if reply == "succeeded":
                return await call(operations.ACK, queue, requests.Ack([requests.AckItem(*held)]))
            await call(operations.FAIL, queue, requests.Fail([requests.FailItem(*held, cause=reply)]))
        return None

    async def _pay(self, event, revision, whim):
        machine, asked_at = self.machine, self.machine.loop.now
        answer = await machine.call(
            operations.BEGIN, "pay", requests.Begin([requests.Held(event.id, event.lease)])
        )
        if answer.results[0].outcome != "ok":
            return None
        await asyncio.sleep(self.random.uniform(0.3, 1.1) if whim == "freeze" else 0.005)
        with suppress(Lost):
            await machine.travel()
            if machine.loop.now - asked_at < LONGEST_SEND_S:
                reply = self.gateway.send(event, revision)
                await machine.travel()
                return "unknown" if whim == "fail" else reply
        return "unknown"

    async def resolver(self):
        async def resolve(doubt, finding):
            request = requests.Resolve([requests.ResolveItem(doubt.id, doubt.dispatch, finding)])
            return (await self.machine.call(operations.RESOLVE, "pay", request)).results[0].outcome

        # Some gateways cannot find a fresh charge, and some resolvers are slow to look.
        is_blind, pause_s = self.random.random() < 0.3, self.random.choice([0.3, 0.6, 4, 8])
        while True:
            with suppress(Lost):
                for doubt in (await self.machine.call(operations.DOUBTS, "pay", requests.Doubts())).events:
                    if doubt.restored:
                        await resolve(doubt, self.gateway.look_up_by_id(doubt.id))
                        continue
                    found = self.gateway.look_up(doubt)
                    if (found is None or is_blind) and await resolve(doubt, "resend") != "wrong_state":
                        continue
                    await resolve(doubt, self.gateway.look_up(doubt) or "absent")
            await asyncio.sleep(pause_s)
