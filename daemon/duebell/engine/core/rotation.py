"""Which queues the actor attends to without being called. They take turns, so that none is starved."""

from collections.abc import Iterable

import anyio

from duebell.engine.core.delivery import has_due_events, serve_queue
from duebell.engine.core.timers import Timers
from duebell.engine.core.turn import Turn
from duebell_storage.groups import holds_groups

SUSPENSION_S = 5
_QUEUES_PER_TURN = 256


class Rotation:
    def __init__(self) -> None:
        self.timers = Timers()
        self.suspended: dict[str, float] = {}
        """Until when each queue is left alone, because work on it raised an exception."""
        self._to_serve: dict[str, None] = {}
        """The queues that may have a batch to push, or whose timers must be set again."""
        self.changing: dict[str, None] = {}

    def reset(self, turn: Turn) -> None:
        """After the store has been opened."""
        self.timers, self._to_serve, self.changing = Timers(), {}, {}
        for queue in turn.store.queues:
            self._update(turn, queue)

    def add(self, queues: Iterable[str]) -> None:
        for queue in queues:
            self._to_serve[queue] = None

    def suspend(self, queue: str) -> None:
        self.suspended[queue] = anyio.current_time() + SUSPENSION_S
        self.changing.pop(queue, None)
        self.timers.clear(queue)

    def has_work(self, *, congested: bool) -> bool:
        return bool(self._to_serve or (self.changing and not congested))

    async def continue_changes(self, turn: Turn) -> None:
        turn.renew_allowance()
        for queue in list(self.changing):
            if turn.is_full:
                break
            del self.changing[queue]  # `serve` puts it back at the end, if it is still changing.
            turn.touched[queue] = None
            if queue in turn.store.queues and turn.store.queues[queue].is_changing:
                turn.working_on = queue
                turn.just_changed.add(queue)
                if turn.store.queues[queue].is_deleting:
                    await turn.reactions.continue_deletion(turn, queue)
                else:
                    await turn.reactions.continue_change(turn, queue)
                await turn.react()

    async def serve(self, turn: Turn) -> None:
        """Lease due events to subscribers, and set the timers of every queue that the turn has touched."""
        turn.renew_allowance()
        due = self.timers.deliveries.pop_due(turn.now.wall_ms) + self.timers.openings.pop_due(
            turn.now.lease_ms
        )
        self.add([*due, *filter(turn.subscribers.of, turn.touched)])
        for queue, until in list(self.suspended.items()):
            if until <= anyio.current_time():
                del self.suspended[queue]
                self.add([queue])
        for _ in range(min(len(self._to_serve), _QUEUES_PER_TURN)):
            if turn.is_full:
                break
            queue = turn.working_on = next(iter(self._to_serve))
            del self._to_serve[queue]
            # A queue is missing if the turn that created it was undone.
            if queue in turn.store.queues and queue not in self.suspended:
                turn.touched[queue] = None
                if await serve_queue(turn, queue) and has_due_events(turn, queue):
                    self.add([queue])
                self.add(filter(turn.subscribers.of, await turn.react()))
                if turn.regrouped:
                    await turn.update_groups()
        for queue in turn.touched:
            turn.working_on = queue
            self._update(turn, queue)

    def _update(self, turn: Turn, queue: str) -> None:
        # The timers of groups are their queue's, and their records are never purged.
        if queue in self.suspended or holds_groups(queue):
            return
        if queue in turn.store.queues and turn.store.queues[queue].is_changing:
            self.changing[queue] = None
        if not turn.exists(queue):
            self.timers.clear(queue)
            turn.deleted.add(queue)
            return
        # Events that are due and were not taken wait for room, and room is announced, so they need no timer.
        is_awaited = bool(turn.subscribers.of(queue)) and not has_due_events(turn, queue)
        self.timers.update(turn, queue, deliverable=is_awaited)
