"""The calls that change events, each as it runs inside a turn."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from duebell.engine import views
from duebell.engine.subscribers import Subscriber
from duebell.engine.turn import Turn
from duebell.rules import leasing, scheduling
from duebell.wire import answers, requests
from duebell.wire.answers import Outcome, Results
from duebell_storage.protocol import Query
from duebell_storage.records import Event, State

HeldItem = TypeVar("HeldItem", bound=requests.Held)

_UNKNOWN = (None, Outcome.LEASE_LOST)


class _Id(NamedTuple):
    id: str


async def schedule(turn: Turn, queue: str, events: Sequence[Event], if_absent: Sequence[bool]) -> Results:
    flags = iter(if_absent)
    return Results(
        turn.apply(
            queue, events, lambda stored, fresh: scheduling.schedule(stored, fresh, if_absent=next(flags))
        )
    )


async def cancel(turn: Turn, queue: str, request: requests.Cancel) -> Results:
    unfinished = (State.SCHEDULED, State.LEASED, State.DEAD)
    targets, more = await _select(turn, queue, request.ids, request.tag, unfinished)
    results = turn.apply(
        queue,
        targets,
        lambda stored, target: scheduling.cancel(stored, target.id, request.revision, turn.now),
    )
    for result in results:
        event = turn.event(queue, result.id)
        result.state = None if event is None else event.state
    return Results(results, more)


async def retry(turn: Turn, queue: str, request: requests.RetryDead) -> Results:
    targets, more = await _select(turn, queue, request.ids, request.tag, (State.DEAD,))
    return Results(turn.apply(queue, targets, lambda stored, _: scheduling.retry(stored, turn.now)), more)


async def _select(
    turn: Turn, queue: str, ids: Sequence[str] | None, tag: str | None, states: Sequence[State]
) -> tuple[list[_Id], bool]:
    """The ids given; or else as many in these states, with this tag if there is one, as fit in an answer."""
    if ids is not None:
        return list(map(_Id, ids)), False
    events, following = await turn.store.query(queue, Query(states=states, tag=tag, limit=requests.MAX_ITEMS))
    turn.know(queue, events)
    return [_Id(event.id) for event in events], following is not None


async def ready(turn: Turn, queue: str, *, now_ms: int | None, limit: int) -> answers.ReadyEvents:
    now_ms = turn.now.wall_ms if now_ms is None else now_ms
    if turn.store.queues[queue].paused:
        return answers.ReadyEvents([], False, now_ms)
    due = await turn.take(queue, State.SCHEDULED, until_ms=now_ms, limit=limit + 1)
    count = turn.fitting(due[:limit])
    turn.store.put_back(queue, due[count:])
    done = [scheduling.hand_over(event, turn.now) for event in due[:count]]
    turn.replace(queue, due[:count], done)
    events = [views.view(queue, event, turn.now) for event in await turn.store.unstow(done)]
    return answers.ReadyEvents(events, count < len(due), now_ms)


async def ack(
    turn: Turn, queue: str, items: Sequence[requests.AckItem], results: Sequence[str | None]
) -> Results:
    now, texts = turn.now, iter(results)

    def rule(stored: Event | None, item: requests.AckItem) -> tuple[Event | None, Outcome]:
        result = next(texts)
        return leasing.ack(stored, item.lease, result, now) if stored else _UNKNOWN

    return Results(turn.apply(queue, items, rule))


async def fail(turn: Turn, queue: str, items: Sequence[requests.FailItem]) -> Results:
    def rule(event: Event, item: requests.FailItem) -> tuple[Event, Outcome]:
        return leasing.fail(
            event,
            item.lease,
            turn.now,
            turn.policy(queue),
            error=item.error,
            retry_in_ms=item.retry_in_ms,
            permanent=item.permanent,
            chance=turn.random.random(),
        )

    return _settle(turn, queue, items, rule)


async def extend(turn: Turn, queue: str, items: Sequence[requests.ExtendItem]) -> Results:
    usual_ms = turn.policy(queue).lease_ms
    return _settle(
        turn, queue, items, lambda e, i: leasing.extend(e, i.lease, i.lease_ms or usual_ms, turn.now)
    )


async def release(turn: Turn, queue: str, items: Sequence[requests.Held]) -> Results:
    return _settle(turn, queue, items, lambda event, item: leasing.release(event, item.lease, turn.now))


async def release_unseen(turn: Turn, subscriber: Subscriber) -> None:
    items = [requests.Held(event.id, event.lease) for batch in subscriber.outbox for event in batch.events]
    subscriber.outbox.clear()
    await turn.load(subscriber.queue, [item.id for item in items])
    await release(turn, subscriber.queue, items)


def _settle(
    turn: Turn,
    queue: str,
    items: Sequence[HeldItem],
    rule: Callable[[Event, HeldItem], tuple[Event, Outcome]],
) -> Results:
    return Results(turn.apply(queue, items, lambda stored, item: rule(stored, item) if stored else _UNKNOWN))


def set_paused(turn: Turn, queue: str, *, paused: bool) -> None:
    settings = turn.store.queues[queue]
    if settings.paused != paused:
        turn.store.stage_queue(queue, replace(settings, paused=paused))
        turn.touched[queue] = None
