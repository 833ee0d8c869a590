"""What operators did to a queue, such as a retry or a pause. A log could drop these, so they are stored."""

from collections.abc import Sequence

import msgspec

from duebell.engine import hidden
from duebell.engine.turn import Turn
from duebell.engine.views import text_of
from duebell.wire import requests
from duebell.wire.answers import AuditEntry, AuditPage
from duebell.wire.names import hidden_name
from duebell_storage.records import State

_KEPT_MS = 400 * 86_400_000


def record(
    turn: Turn, queue: str, by: str, action: str, ids: Sequence[str] = (), finding: str | None = None
) -> None:
    trail, now_ms = hidden_name(queue, "audit"), turn.now.wall_ms
    # The count keeps the actions of one millisecond in order.
    count = turn.store.counts(trail)[State.DONE] if trail in turn.store.queues else 0
    entry = AuditEntry(now_ms, by, action, list(ids), finding)
    id = f"{count:012}{turn.random.randbytes(8).hex()}"
    hidden.put(turn, trail, {id: hidden.record(id, now_ms, entry, keep_until_ms=now_ms + _KEPT_MS)})


async def page(turn: Turn, queue: str, request: requests.Period) -> AuditPage:
    records, cursor = await hidden.page(turn, hidden_name(queue, "audit"), request)
    return AuditPage(
        [msgspec.json.decode(text_of(record.payload), type=AuditEntry) for record in records], cursor
    )
