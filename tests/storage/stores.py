"""Each `Store` without an engine, and records to put in it."""

from contextlib import asynccontextmanager

import anyio
from msgspec.structs import replace

from duebell_storage import cluster, embedded
from duebell_storage.protocol import Query
from duebell_storage.records import (
    DOUBTFUL,
    FINISHED,
    HELD,
    MAX_TIME_MS,
    ClockReading,
    Event,
    Gate,
    Lease,
    State,
)

NOW = ClockReading(wall_ms=1_000_000, lease_ms=500)
SIZES = {"embedded": embedded.Sizes(), "tiny": embedded.Sizes(heap_events=4, fold_bytes=3000)}
KINDS = (*SIZES, "postgres")


@asynccontextmanager
async def open_kind(kind, request, folder):
    if kind == "postgres":
        opening = cluster.open_store(request.getfixturevalue("postgres").emptied_database(), keeps_time=False)
    else:
        opening = embedded.open_store(folder, SIZES[kind])
    async with opening as store:
        with anyio.CancelScope(shield=True):
            await store.begin(NOW)
        yield store


def event(id, due_ms=0, state=State.SCHEDULED, *, timer_ms=None, **fields):
    """`timer_ms` goes into whichever field orders this state."""
    timer_ms = due_ms if timer_ms is None else timer_ms
    made = Event(id=id, state=state, due_ms=due_ms, key=f"key-{id}")
    if state in HELD:
        made = replace(made, lease=Lease(token="token", started_ms=0, ends_ms=timer_ms))
    elif state in DOUBTFUL:
        made = replace(made, gate=Gate(fingerprint="f", look_ms=timer_ms))
    elif state in FINISHED:
        made = replace(made, finished_ms=timer_ms)
    return replace(made, **fields)


async def put(store, *events, deleting=(), queue="q"):
    """Stage these, and return the records as the store keeps them."""
    after = {event.id: event for event in events} | dict.fromkeys(deleting)
    store.stage(queue, await store.load(queue, list(after)), after)
    return after


async def commit(store, reading=NOW):
    """Commit, and begin the next transaction."""
    had_changes = await store.commit(reading)
    await store.prepare()
    await store.begin(reading)
    return had_changes


async def undo(store):
    await store.undo()
    await store.prepare()
    await store.begin(NOW)


async def reload(store):
    await store.reload()
    await store.begin(NOW)


async def take(store, state=State.SCHEDULED, *, until_ms=MAX_TIME_MS, limit=1000, queue="q"):
    return await store.take(queue, state, until_ms=until_ms, limit=limit)


async def everything(store, queue="q"):
    """By due time and id, with each document as text."""
    events, following = await store.query(queue, Query(states=list(State), limit=10_000))
    assert following is None
    return await store.load_documents(events)


async def counts(store, queue="q"):
    await store.refresh(queue)
    return {state: count for state, count in store.counts(queue).items() if count}
