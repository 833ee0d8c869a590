"""What operators did to a queue, such as a retry or a pause. A log could drop these, so they are stored."""

from collections.abc import Sequence

from duebell.engine.core.call import Call
from duebell.engine.core.records import Record, Table
from duebell.engine.core.turn import Turn
from duebell.wire import requests
from duebell.wire.answers import AuditEntry, AuditPage

_TRAIL: Table[AuditEntry] = Table("audit", AuditEntry)
_KEPT_MS = 400 * 86_400_000


def record(
    turn: Turn,
    queue: str,
    by: str,
    action: str,
    ids: Sequence[str] = (),
    finding: str | None = None,
    *,
    selection: str | None = None,
) -> None:
    now_ms = turn.now.wall_ms
    # The count keeps the actions of one millisecond in order.
    id = f"{_TRAIL.count(turn, queue):012}{turn.random.randbytes(8).hex()}"
    entry = AuditEntry(now_ms, by, action, list(ids), finding, selection)
    _TRAIL.put(turn, queue, [Record(id, now_ms, entry, keep_until_ms=now_ms + _KEPT_MS)])


async def page(call: Call, request: requests.Period) -> AuditPage:
    records, cursor = await _TRAIL.read_page(call, request)
    return AuditPage([record.value for record in records], cursor)
