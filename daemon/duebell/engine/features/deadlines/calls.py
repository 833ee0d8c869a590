"""The calls on deadlines."""

from duebell.engine.core.call import Call
from duebell.engine.core.turn import ROWS_PER_READ, Turn
from duebell.engine.features.deadlines import batches, changes, selections
from duebell.engine.features.deadlines.intake import Definition, about_time_of_day
from duebell.engine.features.deadlines.table import DEADLINES, Stored, index_tags
from duebell.engine.features.intake import about_seconds
from duebell.engine.features.states import read_with_states
from duebell.errors import InvalidRequest, NotFound
from duebell.wire import derived, requests
from duebell.wire.answers import Outcome, Results
from duebell.wire.reading import write_cursor
from duebell_storage.records import State


async def put(call: Call, request: derived.NewDeadline) -> derived.DeadlineResult:
    [result] = await batches.set_all(call, [request], "", dry_run=False)
    result.warning = _warning(request, result.outcome)
    return result


async def put_many(call: Call, request: derived.SetDeadlines) -> derived.DeadlineResults:
    results = await batches.set_all(call, request.deadlines, "deadlines[{}].", dry_run=request.dry_run)
    for result, new in zip(results, request.deadlines, strict=True):
        result.warning = _warning(new, result.outcome)
    return derived.DeadlineResults(results)


async def move_many(call: Call, request: derived.MoveDeadlines) -> Results:
    answer = await selections.move_by_tag(call, request)
    for result in answer.results:
        result.warning = about_seconds(request.due_ms, result.outcome)
    return answer


async def delete(call: Call, request: derived.DeleteDeadline) -> derived.Removed:
    [result] = await selections.delete_by_id(call, [request.id], request.revision)
    return derived.Removed(result.outcome)


async def delete_many(call: Call, request: derived.DeleteDeadlines) -> Results:
    if (request.ids is None) == (request.tag is None):
        raise InvalidRequest("ids: give exactly one of `ids` and `tag`")
    if request.tag is not None:
        return await selections.delete_by_tag(call, request.tag, request.revision, request.cursor)
    return Results(await selections.delete_by_id(call, request.ids or [], request.revision))


async def get(call: Call, request: derived.Named) -> derived.Deadline:
    async def read(turn: Turn) -> tuple[tuple[Stored | None, int], list[str]]:
        record = await DEADLINES.get(turn, call.queue, request.id)
        return (record, turn.now.wall_ms), changes.planned_ids(record)

    (record, now_ms), states = await read_with_states(call, read)
    if record is None or record.value is None:
        raise NotFound(f"queue {call.queue} has no deadline {request.id}")
    return _view(record, record.value, states, now_ms)


async def page(call: Call, request: derived.ListDeadlines) -> derived.DeadlinePage:
    async def read(turn: Turn) -> tuple[tuple[list[Stored], str | None, int], list[str]]:
        records, cursor = await DEADLINES.page(turn, call.queue, request, tag=request.tag)
        ids: list[str] = []
        for count, record in enumerate(records):
            # A deadline's record is small beside the reminders that its answer lists.
            if len(ids) + len(planned := changes.planned_ids(record)) > derived.MAX_REMINDERS:
                return (records[:count], write_cursor((record.time_ms, record.id)), turn.now.wall_ms), ids
            ids += planned
        return (records, cursor, turn.now.wall_ms), ids

    is_ready = request.tag is None
    while not is_ready:
        is_ready = await call.run(
            lambda turn: index_tags(turn, call.queue), can_wait=True, expected_rows=ROWS_PER_READ
        )
    rows = requests.capped(request.limit)
    (records, cursor, now_ms), states = await read_with_states(call, read, expected_rows=rows)
    shown = [_view(record, record.value, states, now_ms) for record in records if record.value is not None]
    return derived.DeadlinePage(shown, cursor)


def _warning(new: derived.NewDeadline, outcome: Outcome) -> str | None:
    if outcome not in (Outcome.CREATED, Outcome.REPLACED):
        return None
    return "; ".join(filter(None, [about_seconds(new.due_ms, outcome), about_time_of_day(new)])) or None


def _view(record: Stored, definition: Definition, states: dict[str, State], now_ms: int) -> derived.Deadline:
    reminders, skipped = changes.plan_of(record, states.get, now_ms)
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
        quiet=definition.quiet,
        resend_if_moved=definition.resend_if_moved,
        group=definition.group,
    )
