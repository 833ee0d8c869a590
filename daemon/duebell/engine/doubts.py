"""The calls that only a once queue answers: passing the gate, and settling what is unknown."""

from collections import defaultdict
from collections.abc import Sequence

from duebell.engine import audit, recurring, views
from duebell.engine.turn import Turn
from duebell.rules import once
from duebell.rules.leasing import Failure
from duebell.wire import answers, requests
from duebell.wire.answers import Outcome, Results
from duebell_storage.records import DOUBTFUL, Event, Occurrence, State


async def begin(turn: Turn, queue: str, items: Sequence[requests.Held]) -> Results:
    policy = turn.policy(queue)

    def rule(stored: Event | None, item: requests.Held) -> tuple[Event | None, Outcome]:
        if not policy.once:
            return stored, Outcome.WRONG_STATE
        if stored is None:
            return None, Outcome.LEASE_LOST
        return once.begin(stored, item.lease, turn.random.randbytes(12).hex(), turn.now, policy)

    if policy.once:
        await _cancel_orphans(turn, queue, [turn.event(queue, item.id) for item in items])
    results = turn.apply(queue, items, rule)
    for result in results:
        if result.outcome is Outcome.OK and (event := turn.event(queue, result.id)):
            result.dispatch = once.gate_of(event).dispatch
    return Results(results)


async def _cancel_orphans(turn: Turn, queue: str, events: list[Event | None]) -> None:
    """An occurrence that was leased when its series was deleted must not pass the gate."""
    leased = [e for e in events if e and isinstance(e.origin, Occurrence) and e.state is State.LEASED]
    series = await recurring.load(turn, queue, list(map(recurring.series_id, leased)))
    orphans = [event for event in leased if recurring.is_orphan(event, series)]
    turn.apply(queue, orphans, lambda stored, orphan: once.cancel(stored, orphan.id, None, turn.now))


async def hand_out(turn: Turn, queue: str, limit: int) -> answers.Doubts:
    due = [e for s in DOUBTFUL for e in await turn.take(queue, s, until_ms=turn.now.wall_ms, limit=limit)]
    due.sort(key=lambda event: (once.gate_of(event).look_ms, event.id))
    count = turn.fitting(due[:limit])
    turn.store.put_back(queue, due[count:])
    looked = [once.schedule_lookup(event, turn.now, turn.policy(queue)) for event in due[:count]]
    turn.replace(queue, due[:count], looked)
    return answers.Doubts(
        [views.view(queue, event, turn.now) for event in await turn.store.load_documents(looked)]
    )


async def resolve(
    turn: Turn, queue: str, items: Sequence[requests.ResolveItem], results: Sequence[str | None], by: str
) -> Results:
    policy, texts = turn.policy(queue), iter(results)

    def rule(stored: Event | None, item: requests.ResolveItem) -> tuple[Event | None, Outcome]:
        result = next(texts)
        if not policy.once:
            return stored, Outcome.WRONG_STATE
        if stored is None:
            return None, Outcome.STALE
        failure = Failure(item.error, None, item.permanent, turn.random.random())
        return once.resolve(stored, item.dispatch, item.finding, result, failure, turn.now, policy)

    outcomes = turn.apply(queue, items, rule)
    resolved: defaultdict[str, list[str]] = defaultdict(list)
    for item, result in zip(items, outcomes, strict=True):
        if result.outcome is Outcome.OK:
            resolved[item.finding].append(item.id)
    for finding, ids in resolved.items():
        audit.record(turn, queue, by, "resolve", ids, finding)
    return Results(outcomes)
