"""Records that only ever grow: a queue's ledger and its audit trail.

Each is stored as a queue that no call can name, whose events are done from the start. So it is ordered by
time, written in the same commit as its cause, and kept safe like everything else.
"""

from typing import TypeVar

import msgspec

from duebell.engine.turn import Turn
from duebell.engine.views import text_of
from duebell.wire import requests
from duebell.wire.reading import read_cursor, write_cursor
from duebell_storage.protocol import Query
from duebell_storage.records import Event, QueueSettings, State

T = TypeVar("T")


def is_archive(name: str) -> bool:
    return "." in name


def append(turn: Turn, archive: str, entries: dict[str, object], *, keep_until_ms: int) -> None:
    """The ids must be new."""
    if not entries:
        return
    if archive not in turn.store.queues:
        turn.store.stage_queue(archive, QueueSettings())
    texts = {id: msgspec.json.encode(entry).decode() for id, entry in entries.items()}
    now_ms = turn.now.wall_ms
    turn.add(
        archive,
        (Event(id, State.DONE, now_ms, "", text, finished_ms=keep_until_ms) for id, text in texts.items()),
    )


async def page(
    turn: Turn, archive: str, request: requests.Period, kind: type[T]
) -> tuple[list[T], str | None]:
    if archive not in turn.store.queues:
        return [], None
    start = max((request.from_ms, ""), read_cursor(request.cursor))
    limit = min(request.limit, requests.MAX_ITEMS)
    events, following = await turn.page(
        archive, Query(states=[State.DONE], start=start, until_ms=request.to_ms, limit=limit)
    )
    return [msgspec.json.decode(text_of(event.payload), type=kind) for event in events], write_cursor(
        following
    )
