"""A payments queue's latest reconciliation, and why a later one failed, in `QUEUE.reconciliation`."""

import msgspec

from duebell.engine import hidden
from duebell.engine.turn import Turn
from duebell.engine.views import text_of
from duebell.errors import InvalidRequest, NotFound
from duebell.wire.answers import Empty
from duebell.wire.names import hidden_name
from duebell.wire.payments import FailedReconciliation, Reconciliation, Report
from duebell_storage.records import MAX_TIME_MS, Event

_LATEST = "latest"
_FAILURE = "failure"


async def put(turn: Turn, queue: str, report: Report, by: str) -> Reconciliation:
    stored = await _load(turn, queue)
    latest = Reconciliation(**msgspec.structs.asdict(report), at_ms=turn.now.wall_ms, by=by)
    records: dict[str, Event | None] = {_FAILURE: None} if _FAILURE in stored else {}
    records[_LATEST] = hidden.record(_LATEST, latest.at_ms, latest, keep_until_ms=MAX_TIME_MS)
    hidden.put(turn, hidden_name(queue, "reconciliation"), records)
    return latest


async def put_failure(turn: Turn, queue: str, failure: FailedReconciliation) -> Empty:
    await _load(turn, queue)
    record = hidden.record(_FAILURE, turn.now.wall_ms, failure, keep_until_ms=MAX_TIME_MS)
    hidden.put(turn, hidden_name(queue, "reconciliation"), {_FAILURE: record})
    return Empty()


async def get(turn: Turn, queue: str) -> Reconciliation:
    record = (await hidden.load(turn, hidden_name(queue, "reconciliation"), [_LATEST])).get(_LATEST)
    if record is None:
        raise NotFound(f"queue {queue} has not been reconciled")
    return msgspec.json.decode(text_of(record.payload), type=Reconciliation)


async def failure(turn: Turn, queue: str) -> str | None:
    if turn.policy(queue).reconcile_every_ms is None:
        return None
    if (record := (await hidden.peek(turn, hidden_name(queue, "reconciliation"))).get(_FAILURE)) is None:
        return None
    [record] = await turn.store.load_documents([record])
    return msgspec.json.decode(text_of(record.payload), type=FailedReconciliation).error


async def _load(turn: Turn, queue: str) -> dict[str, Event]:
    if not turn.policy(queue).payments:
        raise InvalidRequest(f"queue: {queue} is not a payments queue")
    return await hidden.load(turn, hidden_name(queue, "reconciliation"), [_FAILURE, _LATEST])
