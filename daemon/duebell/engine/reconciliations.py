"""A payments queue's latest reconciliation, which is the one record of `QUEUE.reconciliation`."""

import msgspec

from duebell.engine import hidden
from duebell.engine.turn import Turn
from duebell.engine.views import text_of
from duebell.errors import InvalidRequest, NotFound
from duebell.wire.names import hidden_name
from duebell.wire.payments import Reconciliation, Report
from duebell_storage.records import MAX_TIME_MS

_ID = "latest"


async def put(turn: Turn, queue: str, report: Report, by: str) -> Reconciliation:
    if not turn.policy(queue).payments:
        raise InvalidRequest(f"queue: {queue} is not a payments queue")
    await hidden.load(turn, hidden_name(queue, "reconciliation"), [_ID])
    latest = Reconciliation(**msgspec.structs.asdict(report), at_ms=turn.now.wall_ms, by=by)
    record = hidden.record(_ID, latest.at_ms, latest, keep_until_ms=MAX_TIME_MS)
    hidden.put(turn, hidden_name(queue, "reconciliation"), {_ID: record})
    return latest


async def get(turn: Turn, queue: str) -> Reconciliation:
    if (record := (await hidden.load(turn, hidden_name(queue, "reconciliation"), [_ID])).get(_ID)) is None:
        raise NotFound(f"queue {queue} has not been reconciled")
    return msgspec.json.decode(text_of(record.payload), type=Reconciliation)
