"""The calls that only read. They run inside a turn too, so they show nothing that is not on disk."""

from collections import Counter
from collections.abc import Iterable

from duebell.engine import limits, reconciliations
from duebell.engine.hidden import is_hidden
from duebell.engine.meters import Histogram, Meters
from duebell.engine.turn import Turn
from duebell.engine.views import view
from duebell.errors import NotFound
from duebell.wire import answers
from duebell.wire.reading import write_cursor
from duebell_storage.protocol import Query
from duebell_storage.records import State

MAX_OVERDUE = 100_000
"""Counting stops here, so that the cost of a status does not grow with the backlog."""


async def get(turn: Turn, queue: str, id: str, *, even_a_tombstone: bool = False) -> answers.Event:
    event = turn.event(queue, id)
    if event is None or (event.state is State.TOMBSTONE and not even_a_tombstone):
        raise NotFound(f"queue {queue} has no event {id}")
    turn.fitting([event])
    [event] = await turn.store.load_documents([event])
    return view(queue, event, turn.now)


async def page(turn: Turn, queue: str, query: Query) -> answers.Page:
    events, following = await turn.page(queue, query)
    return answers.Page([view(queue, event, turn.now) for event in events], write_cursor(following))


async def queue_names(turn: Turn) -> list[str]:
    return sorted(name for name in turn.store.queues if not is_hidden(name))


async def totals(turn: Turn, states: Iterable[State]) -> Counter[State]:
    """Over every queue."""
    await turn.store.refresh(None)
    counts = [turn.store.counts(name) for name in turn.store.queues if not is_hidden(name)]
    return Counter({state: sum([each.get(state, 0) for each in counts]) for state in states})


async def status(turn: Turn, queue: str, meters: Meters) -> answers.QueueStatus:
    store, now_ms, policy = turn.store, turn.now.wall_ms, turn.policy(queue)
    await store.refresh(queue)
    first_ms = await store.first_due_ms(queue)
    lag_ms = None if first_ms is None or first_ms > now_ms else now_ms - first_ms
    overdue = 0 if lag_ms is None else await store.count_due(queue, until_ms=now_ms, limit=MAX_OVERDUE)
    lateness = meters.lateness.get(queue) or Histogram()
    return answers.QueueStatus(
        name=queue,
        once=policy.once,
        payments=policy.payments,
        key_window_ms=policy.key_window_ms if policy.once else None,
        paused=store.queues[queue].paused,
        paused_for=_paused_for(turn, queue),
        counts={state.value: count for state, count in store.counts(queue).items()},
        overdue=overdue,
        lag_ms=lag_ms or 0,
        next_due_ms=first_ms,
        subscribers=len(turn.subscribers.of(queue)),
        blocked_by=_blocked_by(turn, queue) if overdue else None,
        now_ms=now_ms,
        delivered=sum(lateness.counts),
        total_late_ms=round(lateness.sum_ms),
        reconciliation_error=await reconciliations.failure(turn, queue),
    )


def _paused_for(turn: Turn, queue: str) -> str | None:
    settings = turn.store.queues[queue]
    return "restore" if settings.paused_for_restore else "clock" if settings.paused_for_clock else None


def _blocked_by(turn: Turn, queue: str) -> str | None:
    subscribers = turn.subscribers.of(queue).values()
    if turn.store.queues[queue].paused:
        return _paused_for(turn, queue) or "paused"
    if not limits.room_in_rate(turn, queue):
        return "rate_limit"
    if not limits.room_in_flight(turn, queue):
        return "max_in_flight"
    if not subscribers:
        return turn.subscribers.away.get(queue, "no_consumer")
    if not any(subscriber.room and not subscriber.suspect for subscriber in subscribers):
        return "consumers_full"
    return "storage" if turn.store.congested else None
