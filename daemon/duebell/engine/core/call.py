"""What a handler has to work with. A handler runs in its caller's task, and sends the actor steps of work."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypedDict, TypeVar, Unpack

from duebell.engine.core.actor import Actor
from duebell.engine.core.inbox import Command
from duebell.engine.core.pacing import Pacer
from duebell.engine.core.turn import Turn
from duebell.errors import NotStarted, Unavailable, partly_done
from duebell.rules.policy import Policy
from duebell.wire.answers import Result

T = TypeVar("T")

_MOST_PER_STEP = 1000
_FEWEST_PER_STEP = 32
_WATCHED_PER_PART = 50
"""A reaction can cost far more than its change, so on a watched queue the allowance is checked this often."""


class Needs(TypedDict, total=False):
    """What a step declares. `Command` describes each."""

    creates_queue: bool
    can_wait: bool
    cancels: bool
    answers_for_leases: bool
    is_dry_run: bool
    may_use_side: bool
    items: int
    expected_rows: int


@dataclass
class Call:
    actor: Actor
    queue: str
    by: str
    """The caller's name, for the audit trail."""
    sees: Callable[[str], bool] | None = None
    """For a call on all queues, which of them the caller may see. With None, it sees them all."""
    _has_written: bool = False

    @property
    def policy(self) -> Policy:
        """The config may be reloaded before a step runs, so a step must ask its turn instead."""
        return self.actor.config.policy(self.queue)

    def pacer(self, expected_work: int = 0) -> Pacer:
        return Pacer(self.actor.pacing, expected_work, self._raise_if_refused)

    def _raise_if_refused(self) -> None:
        if (reason := self.actor.inbox.refusal) is not None:
            raise self._refused(NotStarted(reason))

    def _refused(self, error: NotStarted) -> Unavailable:
        return partly_done(error) if self._has_written else error

    async def run(
        self, step: Callable[[Turn], Awaitable[T]], ids: Sequence[str] = (), **needs: Unpack[Needs]
    ) -> T:
        """Have the actor run a step inside a turn, with the events `ids` loaded, and wait for its commit.

        A step is atomic. It runs again if its turn is undone, so it must change nothing outside the turn.
        """
        command = Command(self.queue, step, ids, continues=self._has_written, **needs)
        try:
            value = await self.actor.ask(command)
        except NotStarted as error:
            raise self._refused(error) from None
        self._has_written |= command.has_written
        return value

    async def run_each(
        self,
        ids: Sequence[str],
        step: Callable[[Turn, slice], Awaitable[list[Result]]],
        **needs: Unpack[Needs],
    ) -> list[Result]:
        """For a call that treats each event by itself. `step` gets slices of `ids`, over several turns."""
        results: list[Result] = []
        start, size = 0, _MOST_PER_STEP
        while True:
            stop = min(start + size, len(ids))
            reached, some = await self.run(
                partial(self._run_parts, step, ids, start, stop), ids[start:stop], **needs
            )
            results += some
            if reached == len(ids):
                return results
            needs["can_wait"] = True
            # If the events are large, most of those that were loaded for this step were not reached.
            start, size = reached, min(max(2 * (reached - start), _FEWEST_PER_STEP), _MOST_PER_STEP)

    async def _run_parts(
        self,
        step: Callable[[Turn, slice], Awaitable[list[Result]]],
        ids: Sequence[str],
        start: int,
        stop: int,
        turn: Turn,
    ) -> tuple[int, list[Result]]:
        results: list[Result] = []
        most = _WATCHED_PER_PART if turn.is_watched(self.queue) else _MOST_PER_STEP
        while True:
            end = min(start + most, stop)
            events = turn.events(self.queue, ids[start:end])
            if (count := turn.reserve(events)) < len(events):
                end = max(start + 1, ids.index(events[count].id, start))
            results += await step(turn, slice(start, end))
            await turn.react()
            if (start := end) == stop or turn.is_full:
                return end, results
