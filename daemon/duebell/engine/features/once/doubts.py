"""The calls that only a once queue answers: passing the gate, and settling what is unknown."""

from collections import defaultdict

from duebell.engine.core.call import Call
from duebell.engine.core.turn import Turn
from duebell.engine.features import audit, events
from duebell.engine.features.intake import read_results
from duebell.engine.features.recurring import series
from duebell.rules import once
from duebell.rules.leasing import Failure
from duebell.wire import answers, requests
from duebell.wire.answers import Outcome, Result, Results
from duebell_storage.records import DOUBTFUL, Event, State


async def begin(call: Call, request: requests.Begin) -> Results:
    queue, ids = call.queue, [item.id for item in request.items]

    async def step(turn: Turn, part: slice) -> list[Result]:
        policy = turn.policy(queue)

        def rule(stored: Event | None, item: requests.Held) -> tuple[Event | None, Outcome]:
            if not policy.once:
                return stored, Outcome.WRONG_STATE
            if stored is None:
                return None, Outcome.LEASE_LOST
            return once.begin(stored, item.lease, turn.random.randbytes(12).hex(), turn.now, policy)

        if policy.once:
            # An occurrence that was leased when its series was deleted must not pass the gate.
            leased = [event for event in turn.events(queue, ids[part]) if event.state is State.LEASED]
            orphans = await series.of_deleted_series(turn, queue, leased)
            turn.apply(queue, orphans, lambda stored, orphan: once.cancel(stored, orphan.id, None, turn.now))
        results = turn.apply(queue, request.items[part], rule)
        for result in results:
            if result.outcome is Outcome.OK and (event := turn.event(queue, result.id)):
                result.dispatch = once.gate_of(event).dispatch
        return results

    return Results(await call.run_each(ids, step))


async def doubts(call: Call, request: requests.Doubts) -> answers.Doubts:
    queue, limit = call.queue, requests.capped(request.limit)

    async def step(turn: Turn) -> answers.Doubts:
        due = [
            e
            for s in DOUBTFUL
            for e in await turn.take_fitting(queue, s, until_ms=turn.now.wall_ms, limit=limit)
        ]
        due.sort(key=lambda event: (once.gate_of(event).look_ms, event.id))
        count = turn.fitting(due[:limit])
        turn.store.put_back(queue, due[count:])
        given = [once.schedule_lookup(event, turn.now, turn.policy(queue)) for event in due[:count]]
        turn.replace(queue, due[:count], given)
        return answers.Doubts(await events.shown(turn, queue, given))

    return await call.run(step, expected_rows=limit)


async def resolve(call: Call, request: requests.Resolve) -> Results:
    queue, documents = call.queue, await read_results(call, request.items)

    async def step(turn: Turn, part: slice) -> list[Result]:
        policy, items, texts = turn.policy(queue), request.items[part], iter(documents[part])

        def rule(stored: Event | None, item: requests.ResolveItem) -> tuple[Event | None, Outcome]:
            result = next(texts)
            if not policy.once:
                return stored, Outcome.WRONG_STATE
            if stored is None:
                return None, Outcome.STALE
            failure = Failure(item.error, None, item.permanent, turn.random.random())
            return once.resolve(stored, item.dispatch, item.finding, result, failure, turn.now, policy)

        results = turn.apply(queue, items, rule)
        resolved: defaultdict[str, list[str]] = defaultdict(list)
        for item, result in zip(items, results, strict=True):
            if result.outcome is Outcome.OK:
                resolved[item.finding].append(item.id)
        for finding, ids in resolved.items():
            audit.record(turn, queue, call.by, "resolve", ids, finding)
        return results

    return Results(await call.run_each([item.id for item in request.items], step))
