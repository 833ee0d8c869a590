"""A payments queue's latest reconciliation, and why a timed one has failed since."""

from msgspec.structs import asdict

from duebell.engine.core.call import Call
from duebell.engine.core.records import Record, Table
from duebell.engine.core.turn import Turn
from duebell.errors import InvalidRequest, NotFound
from duebell.wire import requests
from duebell.wire.payments import Reconciliation, Report

_REPORTS: Table[Reconciliation] = Table("reconciliation", Reconciliation)
_FAILURES: Table[str] = Table("reconciliation_failure", str)
_LATEST = "latest"


async def put(call: Call, report: Report) -> Reconciliation:
    queue = call.queue

    async def step(turn: Turn) -> Reconciliation:
        if not turn.policy(queue).payments:
            raise InvalidRequest(f"queue: {queue} is not a payments queue")
        await _REPORTS.get(turn, queue, _LATEST)
        latest = Reconciliation(**asdict(report), at_ms=turn.now.wall_ms, by=call.by)
        _REPORTS.put(turn, queue, [Record(_LATEST, latest.at_ms, latest)])
        _FAILURES.delete(turn, queue, await _FAILURES.load(turn, queue, [_LATEST]))
        return latest

    return await call.run(step)


async def get(call: Call, _: requests.Nothing) -> Reconciliation:
    if (record := await call.run(lambda turn: _REPORTS.get(turn, call.queue, _LATEST))) is None:
        raise NotFound(f"queue {call.queue} has not been reconciled")
    return record.value


async def put_failure(call: Call, error: str) -> None:
    async def step(turn: Turn) -> None:
        await _FAILURES.get(turn, call.queue, _LATEST)
        _FAILURES.put(turn, call.queue, [Record(_LATEST, turn.now.wall_ms, error)])

    await call.run(step)


async def failure(turn: Turn, queue: str) -> str | None:
    if turn.policy(queue).reconcile_every_ms is None:
        return None
    records, _ = await _FAILURES.page(turn, queue, requests.Period())
    return records[0].value if records else None
