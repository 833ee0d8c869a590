"""The calls that schedule and move events."""

from collections.abc import Sequence

from duebell.engine.core.call import Call
from duebell.engine.core.turn import Turn
from duebell.engine.features import audit, events
from duebell.engine.features.intake import about_seconds, read_events, refuse_seconds
from duebell.engine.features.once import scheduling as once_scheduling
from duebell.errors import Unavailable
from duebell.rules import scheduling
from duebell.times import LOOKS_LIKE_SECONDS
from duebell.wire import answers, requests
from duebell.wire.answers import Outcome, Result, Results
from duebell.wire.reading import read_due_time
from duebell_storage.records import DocumentRef, Event


async def schedule(call: Call, request: requests.Schedule) -> Results:
    fresh = await read_events(call, request.events, "events[{}].")

    async def step(turn: Turn) -> Results:
        return Results(await _store(turn, call.queue, fresh, request.events, dry_run=request.dry_run))

    ids = [event.id for event in fresh]
    return await call.run(
        step, ids, creates_queue=True, can_wait=True, is_dry_run=request.dry_run, may_use_side=True
    )


async def put(call: Call, request: requests.NewEvent) -> answers.Stored:
    fresh = await read_events(call, [request], "")

    async def step(turn: Turn) -> answers.Stored:
        [result] = await _store(turn, call.queue, fresh, [request], dry_run=False)
        [stored] = await events.shown(turn, call.queue, turn.events(call.queue, [request.id]))
        return answers.Stored(result.outcome, stored, result.warning)

    return await call.run(step, [request.id], creates_queue=True, can_wait=True)


async def reschedule(call: Call, request: requests.Reschedule) -> Result:
    queue = call.queue

    async def step(turn: Turn) -> Result:
        due_ms = read_due_time(request, turn.now.wall_ms)
        if turn.policy(queue).once and request.due_ms is not None:
            refuse_seconds(due_ms)
        results = turn.apply(queue, [request], lambda stored, _: scheduling.reschedule(stored, due_ms))
        if results[0].outcome is Outcome.OK:
            audit.record(turn, queue, call.by, "reschedule", [request.id])
        [result] = events.with_states(turn, queue, results)
        result.warning = about_seconds(request.due_ms, result.outcome)
        return result

    return await call.run(step, [request.id])


async def _store(
    turn: Turn, queue: str, fresh: Sequence[Event], asked: Sequence[requests.NewEvent], *, dry_run: bool
) -> list[Result]:
    """`asked` has each event's request, for its conditions."""
    if turn.policy(queue).once:
        if fresh and fresh[0].gate is None:
            raise Unavailable(f"{queue} became a once queue while this call waited: try again")
        return await once_scheduling.store(turn, queue, fresh, asked, dry_run=dry_run)
    texts, conditions = await _comparable_payloads(turn, queue, fresh, asked), iter(asked)

    def rule(stored: Event | None, event: Event) -> tuple[Event | None, Outcome]:
        new = next(conditions)
        if new.if_changed and stored and scheduling.is_repeat(events.with_payload(stored, texts), event):
            return stored, Outcome.EXISTS
        return scheduling.schedule(stored, event, if_absent=new.if_absent)

    results = turn.apply(queue, fresh, rule, dry_run=dry_run)
    first_ms, end_ms = LOOKS_LIKE_SECONDS.start, LOOKS_LIKE_SECONDS.stop
    # Nearly no request has such a time, so the usual cost is this one cheap pass.
    if [event for event in fresh if end_ms > event.due_ms >= first_ms]:
        for result, new in zip(results, asked, strict=True):
            result.warning = about_seconds(new.due_ms, result.outcome)
    return results


async def _comparable_payloads(
    turn: Turn, queue: str, fresh: Sequence[Event], asked: Sequence[requests.NewEvent]
) -> dict[DocumentRef, str]:
    """A stored payload can only equal one of the same length, so this loads no more than was sent."""
    wanted = []
    for index in [index for index, new in enumerate(asked) if new.if_changed]:
        if stored := turn.event(queue, fresh[index].id):
            payload = (stored.next or stored).payload
            if isinstance(payload, DocumentRef) and len(payload) == len(fresh[index].payload):
                wanted.append(payload)
    return await events.load_payloads(turn, wanted)
