"""A client that sets, changes and deletes a series, and the checks of what docs/reminders.md promises it."""

import asyncio
import math
from dataclasses import dataclass

from duebell.times import show_instant
from duebell.wire import derived, operations, requests
from duebell_storage.records import State
from tests.simulation.payloads import new_payload, number_in

_ID = "tick"
_PATIENCE_S = 60


@dataclass
class Change:
    """A set, or a delete. The daemon made it at some time from `earliest_ms` to `latest_ms` by its clock."""

    request: derived.NewRecurring | derived.Named
    times: range | None
    """The times of the occurrences. A delete has none."""
    earliest_ms: int
    latest_ms: float = math.inf
    """It is unbounded until the change is answered."""


class Series:
    def __init__(self, cast, queue):
        self.cast, self.machine, self.random, self.queue = cast, cast.machine, cast.random, queue
        self._changes = []
        """A change's place in this list, counted from one, is the number in its payload."""
        self._keys = {}
        self._delivered = set()
        self._cancelled = set()
        self._is_restored_once_queue = False
        """Until such a queue is resumed, a new payload also applies to the occurrences that are overdue."""

    async def client(self):
        random = self.random
        for _ in range(random.randint(1, 5)):
            whim = random.random() if self._changes and self._changes[-1].times else 1
            # Workers that keep up leave no backlog, and a change must leave a backlog as it was.
            if is_paused := whim < 1 and random.random() < 0.3:
                await self._pause()
            if whim < 0.25:
                await self._delete()
            elif whim < 0.35:
                await self._cancel_the_next()
            else:
                await self._set(keeps_timing=whim < 0.7)
            if is_paused:
                await self.cast.insist(operations.RESUME, self.queue, requests.Nothing())
            await asyncio.sleep(random.choice([0, 0.1, 0.5, 1]))

    async def _pause(self):
        await self.cast.insist(operations.PAUSE, self.queue, request := requests.Nothing())
        await self.machine.wait_for_repeats(request)
        await asyncio.sleep(self.random.choice([0.5, 1.5]))

    async def _set(self, *, keeps_timing):
        random = self.random
        catch_up = random.choice(["all", "all", "all", "latest", "none"])
        if keeps_timing:
            last = self._changes[-1]
            times, timing = (
                last.times,
                {key: getattr(last.request, key) for key in ("cron", "every", "start")},
            )
        elif random.random() < 0.2:
            times, timing = range(0, 10**18, 1000), {"cron": "* * * * * *"}
        else:
            start_ms = self.machine.now_ms() // 100 * 100 + random.choice([-1000, 100, 300])
            times = range(start_ms, 10**18, random.choice([300, 500, 800]))
            timing = {"every": f"{times.step}ms", "start": show_instant(start_ms)}
        payload = new_payload(len(self._changes) + 1, random)
        group = random.choice(self.cast.groups)
        request = derived.NewRecurring(id=_ID, payload=payload, catch_up=catch_up, group=group, **timing)
        await self._change(operations.SET_RECURRING, request, times)

    async def _delete(self):
        await self._change(operations.DELETE_RECURRING, derived.Named(_ID), None)

    async def _change(self, operation, request, times):
        machine = self.machine
        asked_ms = machine.elapsed_ms()
        self._changes.append(change := Change(request, times, earliest_ms=0))
        machine.auditor.note(
            operation.name, self.queue, len(self._changes), times, getattr(request, "catch_up", "")
        )
        await self.cast.change(operation, self.queue, request)
        change.earliest_ms, change.latest_ms = machine.lowest_ms(since_ms=asked_ms), machine.highest_ms()
        if self._is_restored_once_queue:
            change.earliest_ms = 0
        # A series has no revision, so a copy of this call that came late would rightly undo the next one.
        await machine.wait_for_repeats(request)

    async def _cancel_the_next(self):
        page = await self.cast.insist(operations.LIST_RECURRING, self.queue, requests.Period())
        assert page.recurring, "a series is gone, though it was not deleted"
        [series] = page.recurring
        self._cancelled.add(series.next_due_ms)
        request = requests.Cancel([f"{_ID}.{series.next_due_ms}"])
        await self.cast.change(operations.CANCEL, self.queue, request)

    def committed(self, changes, now_ms):
        for change in changes:
            if change.queue != self.queue or not change.new.id.startswith(f"{_ID}."):
                continue
            if change.is_delivery:
                self._check_delivery(change.new, now_ms)
            if change.is_delivery or change.enters(State.DISPATCHING):
                later = self._changes[self._number_of(change.new) :]
                assert not any(c.times is None and c.latest_ms < math.inf for c in later), (
                    f"occurrence {change.new.id} went out after its series was deleted"
                )

    def _check_delivery(self, event, now_ms):
        id, time_ms = event.id, int(event.id.partition(".")[2])
        own, *later = self._changes[self._number_of(event) - 1 :]
        # A retry has a new due time, which is earlier if the clock has stepped back.
        assert time_ms <= now_ms or time_ms in self._delivered, f"occurrence {id} is early"
        assert time_ms in own.times, f"occurrence {id} is not at a time of its series"
        # A change to `all` makes up what earlier versions would have dropped, with the last one's payload.
        is_made_up = (
            own.request.catch_up != "all" and later and getattr(later[0].request, "catch_up", "") == "all"
        )
        assert time_ms >= own.earliest_ms or is_made_up, f"occurrence {id} has the payload of a later change"
        assert not later or time_ms <= later[0].latest_ms, f"occurrence {id} has an outdated payload"
        # On a once queue a decline changes the key, and the gateway would notice a second charge.
        if event.gate is None:
            assert self._keys.setdefault(id, event.key) == event.key, f"occurrence {id} has two keys"
        self._delivered.add(time_ms)
        self.machine.happened[f"occurrence on {self.queue} under {own.request.catch_up}"] += 1

    def _number_of(self, event):
        return number_in(self.machine.auditor.text_of(event.payload))

    def before_restore(self):
        """An occurrence that was made since the backup is gone, and is made again with a new key."""
        self._keys.clear()
        self._is_restored_once_queue = self.queue == "pay"
        for change in self._repeated() if self._is_restored_once_queue else ():
            change.earliest_ms = 0

    def after_repeats(self):
        """A change that was repeated holds only from now on."""
        for change in self._repeated():
            change.latest_ms = self.machine.highest_ms()

    def _repeated(self):
        repeated = [request for _, _, request in self.cast.since_backup]
        return [change for change in self._changes if any(change.request is each for each in repeated)]

    async def end(self):
        """Once the faults have stopped, the series must catch up and go on. Then it is deleted."""
        if self._changes[-1].times is None:
            return
        now_ms, give_up_at = self.machine.highest_ms(), self.machine.loop.now + _PATIENCE_S
        owed = self._owed(now_ms) - self._cancelled
        while (missed := owed - self._delivered) or max(self._delivered, default=0) <= now_ms:
            assert self.machine.loop.now < give_up_at, (
                f"the occurrences at {sorted(missed)} were missed" if missed else "a series has stopped"
            )
            await asyncio.sleep(0.2)
        await self._delete()

    def _owed(self, until_ms):
        """The times that certainly fell due since the series was last without `catch_up = "all"`."""
        owed = set()
        for change in reversed(self._changes):
            if change.times is None or change.request.catch_up != "all":
                break
            start_ms, step_ms = change.times.start, change.times.step
            passed = max(0, (change.latest_ms - start_ms) // step_ms + 1)
            owed.update(range(start_ms + passed * step_ms, until_ms, step_ms))
            until_ms = min(until_ms, change.earliest_ms)
        return owed
