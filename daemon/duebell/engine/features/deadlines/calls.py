"""The calls on deadlines."""

from duebell.engine.core.call import Call
from duebell.engine.features.deadlines import batches, changes
from duebell.engine.features.deadlines.intake import Definition
from duebell.engine.features.intake import about_seconds
from duebell.errors import NotFound
from duebell.wire import derived, requests
from duebell.wire.reading import write_cursor


async def put(call: Call, request: derived.NewDeadline) -> derived.DeadlineResult:
    [result] = await batches.set_all(call, [request], "", dry_run=False)
    result.warning = about_seconds(request.due_ms, result.outcome)
    return result


async def put_many(call: Call, request: derived.SetDeadlines) -> derived.DeadlineResults:
    results = await batches.set_all(call, request.deadlines, "deadlines[{}].", dry_run=request.dry_run)
    for result, new in zip(results, request.deadlines, strict=True):
        result.warning = about_seconds(new.due_ms, result.outcome)
    return derived.DeadlineResults(results)


async def delete(call: Call, request: derived.DeleteDeadline) -> derived.Removed:
    # It waits in the same lane as the puts, so that it cannot overtake one.
    outcome = await call.run(
        lambda turn: changes.delete(turn, call.queue, request), creates_queue=True, can_wait=True
    )
    return derived.Removed(outcome)


async def get(call: Call, request: derived.Named) -> derived.Deadline:
    record = await call.run(lambda turn: changes.DEADLINES.get(turn, call.queue, request.id))
    if record is None or record.value is None:
        raise NotFound(f"queue {call.queue} has no deadline {request.id}")
    return _view(record, record.value)


async def page(call: Call, request: requests.Period) -> derived.DeadlinePage:
    records, cursor = await changes.DEADLINES.read_page(call, request)
    shown: list[derived.Deadline] = []
    reminders = 0
    for record in records:
        if (definition := record.value) is None:
            continue
        # A deadline's record is small beside the reminders that its answer lists.
        if (reminders := reminders + len(definition.times)) > derived.MAX_REMINDERS:
            return derived.DeadlinePage(shown, write_cursor((record.time_ms, record.id)))
        shown.append(_view(record, definition))
    return derived.DeadlinePage(shown, cursor)


def _view(record: changes.Stored, definition: Definition) -> derived.Deadline:
    reminders, skipped = changes.plan_of(record)
    return derived.Deadline(
        id=record.id,
        due_ms=record.time_ms,
        revision=record.revision,
        payload_json=definition.payload,
        tags=definition.tags,
        before=definition.before,
        zone=definition.zone,
        time_of_day=definition.time_of_day,
        reminders=reminders,
        skipped=skipped,
    )
