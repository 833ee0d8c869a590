"""What is done to a store that has gone back in time, before anything is handed out from it."""

from msgspec.structs import replace

from duebell.rules import once
from duebell_storage.protocol import Query, Store
from duebell_storage.records import DOUBTFUL, HELD, ClockReading, Position, QueueSettings, State

RESTORED = "store.restored"
"""A hidden queue, which is held from a restore until the next start."""

_STEP_EVENTS = 5000
# In doubt comes first, since the others join it.
_MAY_HAVE_BEEN_SENT = (*DOUBTFUL, *HELD, State.SCHEDULED, State.DEAD)


def held(settings: QueueSettings) -> QueueSettings:
    return replace(settings, paused=True, held_by_restore=True)


async def doubt_everything(store: Store, reading: ClockReading) -> None:
    """Pause each once queue, and put its unfinished and dead events in doubt. Nobody else uses the store."""
    now = await store.begin(reading)
    once_queues = [queue for queue, settings in store.queues.items() if settings.once]
    for queue in (*once_queues, RESTORED):
        store.stage_queue(queue, held(store.queues.get(queue, QueueSettings())))
    await store.commit(now)
    for queue in once_queues:
        for state in _MAY_HAVE_BEEN_SENT:
            start: Position | None = (0, "")
            while start is not None:
                now = await store.begin(reading)
                events, start = await store.query(
                    queue, Query(states=[state], start=start, limit=_STEP_EVENTS)
                )
                store.stage(queue, {e.id: e for e in events}, {e.id: once.restored(e) for e in events})
                await store.commit(now)
                await store.prepare()
