"""When the actor next has something to do."""

from duebell.engine.core import due, limits
from duebell.engine.core.turn import Turn
from duebell.wire.names import owner_of
from duebell_storage.heap import DueHeap
from duebell_storage.records import FINISHED, HELD, ClockReading, State

_LONGEST_SLEEP_MS = 1000
"""Only to read the wall clock again: a sleep runs on the monotonic clock, which misses steps and suspend."""


class Timers:
    """Heaps of queues, each by the first timer of its events, so finding due work never walks the queues."""

    def __init__(self) -> None:
        self.deliveries = DueHeap()
        self.expiries = DueHeap()
        self.openings = DueHeap()
        """When a rate limit lets more through. This and `expiries` are on the lease clock."""
        self.purges = DueHeap()

    def update(self, turn: Turn, queue: str, *, deliverable: bool) -> None:
        is_ours = not turn.has_config_mismatch(queue)

        def first_ms(*states: State) -> int | None:
            times = [ms for state in states if (ms := turn.store.first_timer_ms(queue, state)) is not None]
            return min(times, default=None) if is_ours else None

        _set(self.deliveries, queue, due.first_ms(turn, queue) if deliverable and is_ours else None)
        _set(self.expiries, queue, first_ms(*HELD))
        _set(self.openings, queue, limits.opens_ms(turn, queue))
        finished_ms = first_ms(*FINISHED)
        kept_ms = None if finished_ms is None else retention_ms(turn, queue)
        _set(self.purges, queue, None if finished_ms is None or kept_ms is None else finished_ms + kept_ms)

    def clear(self, queue: str) -> None:
        for heap in (self.deliveries, self.expiries, self.openings, self.purges):
            heap.discard(queue)

    def wait_ms(self, now: ClockReading) -> int:
        """Purges are left out: they are done at the next waking, and so in batches."""
        waits = [_LONGEST_SLEEP_MS]
        clocks = (
            (self.deliveries, now.wall_ms),
            (self.expiries, now.lease_ms),
            (self.openings, now.lease_ms),
        )
        for heap, now_ms in clocks:
            if (first_ms := heap.first_ms()) is not None:
                waits.append(first_ms - now_ms)
        return max(0, min(waits))


def retention_ms(turn: Turn, queue: str) -> int | None:
    """A hidden queue has the retention of the queue that owns it. None if nothing may be purged for now."""
    owner = owner_of(queue)
    if (settings := turn.store.queues.get(owner)) is not None and (
        settings.paused_for_clock or (owner != queue and turn.has_config_mismatch(owner))
    ):
        return None
    return turn.policy(owner).retention_ms


def _set(heap: DueHeap, queue: str, time_ms: int | None) -> None:
    if time_ms is None:
        heap.discard(queue)
    else:
        heap.put(queue, time_ms)
