"""What a queue has beside its events: ledger, reconciliation, audit trail, deadlines and recurrences.

Each is stored as a queue that no call can name, `QUEUE.ledger` and so on, whose events are done from the
start and carry a record as their payload. So it is ordered by time, written in the same commit as its cause,
and kept safe like everything else. A record is purged a retention after its `finished_ms`.
"""

from collections.abc import Sequence

import msgspec

from duebell.engine.turn import Turn
from duebell.wire import requests
from duebell.wire.reading import read_cursor, write_cursor
from duebell_storage.protocol import Query
from duebell_storage.records import Event, QueueSettings, State


def is_hidden(name: str) -> bool:
    return "." in name


def record(id: str, time_ms: int, content: object, *, keep_until_ms: int) -> Event:
    return Event(
        id, State.DONE, time_ms, "", msgspec.json.encode(content).decode(), finished_ms=keep_until_ms
    )


async def load(turn: Turn, name: str, ids: Sequence[str]) -> dict[str, Event]:
    """With their payloads as text."""
    if name not in turn.store.queues or not ids:
        return {}
    await turn.load(name, ids)
    found = [event for id in dict.fromkeys(ids) if (event := turn.event(name, id))]
    return {event.id: event for event in await turn.store.load_documents(found)}


async def peek(turn: Turn, name: str) -> dict[str, Event]:
    """All of a queue that holds only a few small records, without locking them against other daemons."""
    if name not in turn.store.queues:
        return {}
    records, _ = await turn.store.query(name, Query(states=[State.DONE], limit=10))
    return {record.id: record for record in records}


def put(turn: Turn, name: str, records: dict[str, Event | None]) -> None:
    """Each id was loaded, or is new."""
    if records and name not in turn.store.queues:
        turn.store.stage_queue(name, QueueSettings())
    turn.put(name, records)


async def page(turn: Turn, name: str, request: requests.Period) -> tuple[list[Event], str | None]:
    if name not in turn.store.queues:
        return [], None
    start = max((request.from_ms, ""), read_cursor(request.cursor))
    limit = min(request.limit, requests.MAX_ITEMS)
    query = Query(states=[State.DONE], start=start, until_ms=request.to_ms, limit=limit)
    records, following = await turn.page(name, query)
    return records, write_cursor(following)
