"""The calls that change events, each as it runs inside a turn."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from duebell.engine import advice, audit, limits, views
from duebell.engine.due import take_due
from duebell.engine.intake import refuse_seconds
from duebell.engine.subscribers import Subscriber
from duebell.engine.turn import Turn
from duebell.errors import InvalidRequest, Unavailable
from duebell.rules import leasing, once, scheduling
from duebell.wire import answers, requests
from duebell.wire.answers import Outcome, Result, Results
from duebell.wire.payments import read_order
from duebell.wire.reading import read_cursor, read_due_time, write_cursor
from duebell_storage.protocol import Query
from duebell_storage.records import DOUBTFUL, HELD, Event, State

HeldItem = TypeVar("HeldItem", bound=requests.Held)

_UNKNOWN = (None, Outcome.LEASE_LOST)


class _Id(NamedTuple):
    id: str


async def schedule(
    turn: Turn,
    queue: str,
    events: Sequence[Event],
    asked: Sequence[requests.NewEvent],
    *,
    dry_run: bool = False,
) -> Results:
    """`asked` has each event's request, for its conditions."""
    policy, settings = turn.policy(queue), turn.store.queues.get(queue)
    is_once = policy.once
    if is_once and events and events[0].gate is None:
        raise Unavailable(f"{queue} became a once queue while this call waited: try again")
    store = once.schedule if is_once else scheduling.schedule
    if settings is not None and settings.paused_for_restore:
        store = once.schedule_again
    compared = [e for new in asked if (new.if_changed or is_once) and (e := turn.event(queue, new.id))]
    whole = {event.id: event for event in await turn.store.load_documents(compared)}
    conditions = iter(asked)

    def as_text(stored: Event) -> Event:
        return whole[stored.id] if stored is turn.event(queue, stored.id) else stored

    def rule(stored: Event | None, fresh: Event) -> tuple[Event | None, Outcome]:
        new = next(conditions)
        if new.if_changed and stored and not is_once and scheduling.is_repeat(as_text(stored), fresh):
            return stored, Outcome.EXISTS
        event, outcome = store(stored, fresh, if_absent=new.if_absent)
        if policy.payments and stored and outcome is Outcome.REPLACED and stored.state is State.IN_DOUBT:
            return _after_a_new_order(as_text(stored), event), outcome
        return event, outcome

    results = turn.apply(queue, events, rule, dry_run=dry_run)
    if is_once:
        for result, new in zip(_with_states(turn, queue, results), asked, strict=True):
            if result.outcome in (Outcome.CREATED, Outcome.REPLACED):
                result.warning = advice.about_payment(new.payload, policy)
            elif result.outcome is Outcome.EXISTS and (event := turn.event(queue, result.id)):
                result.warning = advice.about_existing(event)
    return Results(results)


def _after_a_new_order(restored: Event, replaced: Event) -> Event:
    """A gateway may look an id up by its party, and would then miss what was paid under the earlier order."""
    old, new = (read_order(views.text_of(event.payload)) for event in (restored, replaced))
    if all(
        getattr(old, name) == getattr(new, name) for name in ("party", "kind", "refunds", "refunds_event")
    ):
        return replaced
    return replace(replaced, gate=replace(once.gate_of(replaced), needs_proof=True))


async def cancel(turn: Turn, queue: str, request: requests.Cancel) -> Results:
    rule = once.cancel if turn.policy(queue).once else scheduling.cancel
    targets, cursor = await _select(turn, queue, request, (State.SCHEDULED, *HELD, *DOUBTFUL, State.DEAD))
    results = turn.apply(
        queue, targets, lambda stored, target: rule(stored, target.id, request.revision, turn.now)
    )
    return Results(_with_states(turn, queue, results), cursor is not None, cursor)


async def retry(turn: Turn, queue: str, request: requests.RetryDead, by: str) -> Results:
    targets, cursor = await _select(turn, queue, request, (State.DEAD,))
    results = turn.apply(queue, targets, lambda stored, _: scheduling.retry(stored, turn.now))
    if ids := [result.id for result in results if result.outcome is Outcome.OK]:
        audit.record(turn, queue, by, "retry", ids)
    return Results(results, cursor is not None, cursor)


async def reschedule(turn: Turn, queue: str, request: requests.Reschedule, by: str) -> Result:
    due_ms = read_due_time(request, turn.now.wall_ms)
    if turn.policy(queue).once and request.due_ms is not None:
        refuse_seconds(due_ms)
    results = turn.apply(queue, [request], lambda stored, _: scheduling.reschedule(stored, due_ms))
    if results[0].outcome is Outcome.OK:
        audit.record(turn, queue, by, "reschedule", [request.id])
    return _with_states(turn, queue, results)[0]


async def _select(
    turn: Turn, queue: str, request: requests.Cancel | requests.RetryDead, states: Sequence[State]
) -> tuple[list[_Id], str | None]:
    """The ids given; or else a page of the events in these states, and the cursor of the next."""
    if request.ids is not None:
        return list(map(_Id, request.ids)), None
    query = Query(states=states, tag=request.tag, start=read_cursor(request.cursor), limit=requests.MAX_ITEMS)
    events, following = await turn.store.query(queue, query)
    await turn.load(queue, [event.id for event in events])
    return [_Id(event.id) for event in events], write_cursor(following)


def _with_states(turn: Turn, queue: str, results: list[Result]) -> list[Result]:
    for result in results:
        if event := turn.event(queue, result.id):
            result.state = views.state_of(event)
    return results


async def ready(turn: Turn, queue: str, *, now_ms: int | None, limit: int) -> answers.ReadyEvents:
    now_ms = turn.now.wall_ms if now_ms is None else now_ms
    policy = turn.policy(queue)
    if policy.once:
        raise InvalidRequest(f"queue: {queue} is a once queue, and get-ready would skip its gate: use claim")
    await limits.hold(turn, queue)
    room = limits.room_in_rate(turn, queue)
    if turn.store.queues[queue].paused or not room:
        return answers.ReadyEvents([], False, now_ms)
    limit = min(limit, room)
    due = await take_due(turn, queue, now_ms=now_ms, limit=limit + 1)
    count = turn.fitting(due[:limit])
    turn.store.put_back(queue, due[count:])
    limits.spend(turn, queue, count)
    done = [scheduling.finish_without_ack(event, turn.now) for event in due[:count]]
    turn.replace(queue, due[:count], done)
    events = [views.view(queue, event, turn.now) for event in await turn.store.load_documents(done)]
    more = count < room and (count < len(due) or queue in turn.unfinished)
    return answers.ReadyEvents(events, more, now_ms)


async def ack(
    turn: Turn, queue: str, items: Sequence[requests.AckItem], results: Sequence[str | None]
) -> Results:
    now, texts = turn.now, iter(results)
    acknowledge = once.ack if turn.policy(queue).once else leasing.ack

    def rule(stored: Event | None, item: requests.AckItem) -> tuple[Event | None, Outcome]:
        result = next(texts)
        return acknowledge(stored, item.lease, result, now) if stored else _UNKNOWN

    return Results(turn.apply(queue, items, rule))


async def fail(turn: Turn, queue: str, items: Sequence[requests.FailItem]) -> Results:
    policy = turn.policy(queue)

    def rule(event: Event, item: requests.FailItem) -> tuple[Event, Outcome]:
        failure = leasing.Failure(item.error, item.retry_in_ms, item.permanent, turn.random.random())
        if policy.once:
            return once.fail(event, item.lease, failure, item.cause, turn.now, policy)
        return leasing.fail(event, item.lease, failure, turn.now, policy)

    refused = {item.id: turn.event(queue, item.id) for item in items if item.cause == "unauthorized"}
    answer = _settle(turn, queue, items, rule)
    # A repeat changes no event, and must not undo a resume that came in between.
    if policy.once and any(turn.event(queue, id) is not before for id, before in refused.items()):
        set_paused(turn, queue, paused=True, by="a refusal of the credentials")
    return answer


async def extend(turn: Turn, queue: str, items: Sequence[requests.ExtendItem]) -> Results:
    usual_ms = turn.policy(queue).lease_ms
    return _settle(
        turn, queue, items, lambda e, i: leasing.extend(e, i.lease, i.lease_ms or usual_ms, turn.now)
    )


async def release(turn: Turn, queue: str, items: Sequence[requests.ReleaseItem]) -> Results:
    rule = once.release if turn.policy(queue).once else leasing.release
    return _settle(turn, queue, items, lambda e, item: rule(e, item.lease, turn.now, delay_ms=item.delay_ms))


async def release_unseen(turn: Turn, subscriber: Subscriber) -> None:
    items = [requests.ReleaseItem(e.id, e.lease) for batch in subscriber.outbox for e in batch.events]
    await turn.load(subscriber.queue, [item.id for item in items])
    await release(turn, subscriber.queue, items)


def _settle(
    turn: Turn,
    queue: str,
    items: Sequence[HeldItem],
    rule: Callable[[Event, HeldItem], tuple[Event, Outcome]],
) -> Results:
    return Results(turn.apply(queue, items, lambda stored, item: rule(stored, item) if stored else _UNKNOWN))


def set_paused(turn: Turn, queue: str, *, paused: bool, by: str) -> None:
    settings = turn.store.queues[queue]
    if settings.paused != paused:
        turn.store.stage_queue(
            queue, replace(settings, paused=paused, paused_for_clock=False, paused_for_restore=False)
        )
        audit.record(turn, queue, by, "pause" if paused else "resume")
        turn.touched[queue] = None
