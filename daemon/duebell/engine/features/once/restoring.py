"""What is done to a store that has gone back in time, before anything is delivered from it."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from duebell.engine.core.setup import paused_for_restore
from duebell.logs import log
from duebell.rules import once
from duebell_storage.protocol import Conflict, Query, Store
from duebell_storage.records import DOUBTFUL, HELD, RESTORED, ClockReading, Position, QueueSettings, State

T = TypeVar("T")

_STEP_EVENTS = 5000
# In doubt comes first, since the others join it.
_MAY_HAVE_BEEN_SENT = (*DOUBTFUL, *HELD, State.SCHEDULED, State.DEAD)


async def after_lost_commits(store: Store, reading: ClockReading) -> None:
    log.error("the database has lost commits; once queues are paused and in doubt, as after a restore")
    await doubt_everything(store, reading)


async def doubt_everything(store: Store, reading: ClockReading) -> None:
    """Pause each once queue, and put its unfinished and dead events in doubt."""

    async def in_a_transaction(step: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                now = await store.begin(reading)
                value = await step()
                await store.commit(now)
                await store.prepare()
                return value
            except Conflict:
                await store.undo()

    for queue in await in_a_transaction(partial(_pause, store)):
        for state in _MAY_HAVE_BEEN_SENT:
            start: Position | None = (0, "")
            while start is not None:
                start = await in_a_transaction(partial(_doubt_some, store, queue, state, start))


async def _pause(store: Store) -> list[str]:
    once_queues = [queue for queue, settings in store.queues.items() if settings.once]
    for queue in (*once_queues, RESTORED):
        store.stage_queue(queue, paused_for_restore(store.queues.get(queue, QueueSettings())))
    return once_queues


async def _doubt_some(store: Store, queue: str, state: State, start: Position) -> Position | None:
    listed, following = await store.query(queue, Query(states=[state], start=start, limit=_STEP_EVENTS))
    # A daemon that connected earlier may be at work on them.
    events = await store.load(queue, [event.id for event in listed])
    doubted = {id: once.restored(e) for id, e in events.items() if e.state in _MAY_HAVE_BEEN_SENT}
    store.stage(queue, events, dict(doubted))
    return following
