"""The engine's calls on deadlines and recurring events."""

from collections.abc import Sequence
from functools import partial
from random import Random

from duebell.engine import deadlines, recurring
from duebell.engine.actor import Actor
from duebell.engine.inbox import Command
from duebell.wire import derived, requests


class DerivedCalls:
    """A delete waits in line with the puts, so that it cannot overtake one."""

    def __init__(self, actor: Actor, random: Random) -> None:
        self._actor = actor
        self._random = random

    async def set_deadline(self, queue: str, request: derived.NewDeadline) -> derived.DeadlineResult:
        return (await self._set(queue, [request], "", dry_run=False))[0]

    async def set_deadlines(self, queue: str, request: derived.SetDeadlines) -> derived.DeadlineResults:
        results = await self._set(queue, request.deadlines, "deadlines[{}].", dry_run=request.dry_run)
        return derived.DeadlineResults(results)

    async def delete_deadline(self, queue: str, request: derived.DeleteDeadline) -> derived.Removed:
        return await self._actor.ask(
            Command(queue, lambda t: deadlines.delete(t, queue, request), adds_events=True)
        )

    async def get_deadline(self, queue: str, request: derived.Named) -> derived.Deadline:
        return await self._actor.ask(
            Command(queue, lambda t: deadlines.get(t, queue, request.id), creates_queue=False)
        )

    async def list_deadlines(self, queue: str, request: requests.Period) -> derived.DeadlinePage:
        return await self._actor.ask(
            Command(queue, lambda t: deadlines.page(t, queue, request), creates_queue=False)
        )

    async def set_recurring(self, queue: str, request: derived.NewRecurring) -> derived.RecurringResult:
        series = recurring.read_series(request, self._actor.clock.now_ms())
        run = partial(
            recurring.put, queue=queue, id=request.id, new=series, has_start=request.start is not None
        )
        return await self._actor.ask(Command(queue, run, adds_events=True))

    async def delete_recurring(self, queue: str, request: derived.Named) -> derived.Removed:
        return await self._actor.ask(
            Command(queue, lambda t: recurring.delete(t, queue, request.id), adds_events=True)
        )

    async def get_recurring(self, queue: str, request: derived.Named) -> derived.Recurring:
        return await self._actor.ask(
            Command(queue, lambda t: recurring.get(t, queue, request.id), creates_queue=False)
        )

    async def list_recurring(self, queue: str, request: requests.Period) -> derived.RecurringPage:
        return await self._actor.ask(
            Command(queue, lambda t: recurring.page(t, queue, request), creates_queue=False)
        )

    async def _set(
        self, queue: str, new: Sequence[derived.NewDeadline], where: str, *, dry_run: bool
    ) -> list[derived.DeadlineResult]:
        asked = deadlines.read_deadlines(new, where, self._actor.config.policy(queue), self._random)
        run = partial(deadlines.set_all, queue=queue, asked=asked, dry_run=dry_run)
        weight = sum(1 + len(deadline.reminders) for deadline in asked)
        return await self._actor.ask(Command(queue, run, adds_events=True, is_dry_run=dry_run, weight=weight))
