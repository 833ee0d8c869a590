"""The calls with which consumers get events and answer for them."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio

from duebell.engine.core import delivery, limits
from duebell.engine.core.actor import Actor
from duebell.engine.core.call import Call
from duebell.engine.core.due import deliver, first_ms, take_due
from duebell.engine.core.subscribers import Subscriber
from duebell.engine.core.turn import ALLOWANCE_ROWS, Turn
from duebell.engine.features import events
from duebell.engine.features.intake import read_results
from duebell.engine.features.queues import set_paused
from duebell.errors import InvalidRequest, Unavailable
from duebell.rules import leasing, once, scheduling, streaks
from duebell.wire import answers, requests
from duebell.wire.answers import Outcome, Result, Results
from duebell.wire.reading import read_instant
from duebell_storage.records import Event

HeldItem = TypeVar("HeldItem", bound=requests.Held)

_UNKNOWN = (None, Outcome.LEASE_LOST)


async def ready(call: Call, request: requests.Ready) -> answers.ReadyEvents:
    queue, asked_ms = call.queue, None if request.now_ms is None else read_instant(request.now_ms, "now_ms")

    async def step(turn: Turn) -> answers.ReadyEvents:
        now_ms = turn.now.wall_ms if asked_ms is None else asked_ms
        if turn.policy(queue).once:
            raise InvalidRequest(
                f"queue: {queue} is a once queue, and get-ready would skip `begin`: use claim"
            )
        await limits.lock(turn, queue)
        room = limits.room_in_rate(turn, queue)
        if turn.store.queues[queue].paused or not room:
            return answers.ReadyEvents([], False, now_ms)
        limit = min(requests.capped(request.limit), room)
        due = await take_due(turn, queue, now_ms=now_ms, limit=limit + 1)
        count = turn.fitting(due[:limit])
        limits.spend(turn, queue, count)
        done = [scheduling.finish_without_ack(event, turn.now) for event in due[:count]]
        await deliver(turn, queue, due, done)
        if done:
            turn.attempts[queue].succeed()
        _end_stage_if_groups_are_locked(turn, queue)
        more = count < len(due) or queue in turn.unfinished
        if count and turn.store.queues[queue].has_groups:  # An ordered group gives one event to each call.
            more |= (next_ms := first_ms(turn, queue)) is not None and next_ms <= now_ms
        more &= count < room
        return answers.ReadyEvents(await events.shown(turn, queue, done), more, now_ms)

    answer = await call.run(step, creates_queue=True, expected_rows=requests.capped(request.limit))
    call.actor.meters.note_deliveries(queue, answer.events, call.actor.clock.now_ms())
    return answer


async def claim(call: Call, request: requests.Claim) -> answers.Leases:
    claimant = _new_subscriber(call, requests.capped(request.limit), requests.MAX_ITEMS, request.lease_ms)
    claimant.is_claim = True

    async def step(turn: Turn) -> bool:
        """False if it must be run again, because obstacles are still in the way of the first due event."""
        is_served = await delivery.serve(turn, claimant)
        _end_stage_if_groups_are_locked(turn, call.queue)
        if not is_served and call.queue in turn.unfinished:
            return False
        if is_served or not request.wait_ms:
            claimant.close()
        else:
            _add_subscriber(call.actor, turn, claimant)
        return True

    try:
        while not await call.run(step, creates_queue=True, expected_rows=claimant.batch_size):
            pass
        with anyio.move_on_after(request.wait_ms / 1000):
            await claimant.wait()
        return claimant.outbox.popleft() if claimant.outbox else answers.Leases([], claimant.lease_ms)
    finally:
        call.actor.dismiss(claimant)


@asynccontextmanager
async def stream(call: Call, request: requests.Stream) -> AsyncIterator[Subscriber]:
    if call.actor.draining:
        raise Unavailable("Duebell is stopping")
    max_in_flight = request.max_in_flight or 2 * request.batch_size
    subscriber = _new_subscriber(call, request.batch_size, max_in_flight, request.lease_ms)

    async def step(turn: Turn) -> None:
        _add_subscriber(call.actor, turn, subscriber)

    try:
        await call.run(step, creates_queue=True)
        yield subscriber
    finally:
        call.actor.dismiss(subscriber)


async def next_batch(actor: Actor, subscriber: Subscriber) -> answers.Leases | None:
    while True:
        await subscriber.wait()
        await anyio.lowlevel.checkpoint_if_cancelled()  # Only a batch that stays in the outbox is given back.
        if not subscriber.outbox:
            return None
        had_room = subscriber.room
        batch = subscriber.outbox.popleft()
        if subscriber.room and not had_room:
            actor.offer(subscriber.queue)
        if not actor.subscribers.has_ended(batch.events[0].lease):
            return batch


async def unsubscribe(call: Call, request: requests.Unsubscribe) -> answers.Empty:
    if subscriber := call.actor.subscribers.of(call.queue).get(request.subscription):
        call.actor.subscribers.remove(subscriber)
    return answers.Empty()


async def resize(call: Call, request: requests.Resize) -> answers.Empty:
    subscriber = call.actor.subscribers.of(call.queue).get(request.subscription)
    if subscriber is not None and not subscriber.is_claim:
        subscriber.max_in_flight, subscriber.ahead = request.max_in_flight, request.ahead
        call.actor.offer(call.queue)
    return answers.Empty()


async def ack(call: Call, request: requests.Ack) -> Results:
    documents = await read_results(call, request.items)

    async def step(turn: Turn, part: slice) -> list[Result]:
        now, texts = turn.now, iter(documents[part])
        acknowledge = once.ack if turn.policy(call.queue).once else leasing.ack

        def rule(stored: Event | None, item: requests.AckItem) -> tuple[Event | None, Outcome]:
            result = next(texts)
            return acknowledge(stored, item.lease, result, now) if stored else _UNKNOWN

        staged = turn.rows_staged
        results = turn.apply(call.queue, request.items[part], rule)
        if turn.rows_staged > staged:  # A repeat changes no event, and says nothing new.
            turn.attempts[call.queue].succeed()
        return results

    ids = [item.id for item in request.items]
    return Results(await call.run_each(ids, step, answers_for_leases=True, may_use_side=True))


async def fail(call: Call, request: requests.Fail) -> Results:
    queue = call.queue

    def rule(turn: Turn, event: Event, item: requests.FailItem) -> tuple[Event, Outcome]:
        policy = turn.policy(queue)
        failure = leasing.Failure(
            item.error, item.retry_in_ms, item.permanent, turn.random.random(), item.traceback
        )
        if policy.once:
            failed, outcome = once.fail(event, item.lease, failure, item.cause, turn.now, policy)
        else:
            failed, outcome = leasing.fail(event, item.lease, failure, turn.now, policy)
        # A repeat changes no event. It must neither count, nor undo a resume that came in between.
        if failed is not event:
            _note_failure(turn, queue, item)
        return failed, outcome

    return await _answer_for(call, request.items, rule)


def _note_failure(turn: Turn, queue: str, item: requests.FailItem) -> None:
    cause = item.cause if turn.policy(queue).once else None
    if cause in ("declined", "pending"):  # The delivery worked, and this is its answer.
        turn.attempts[queue].succeed()
        return
    if cause == "unauthorized":
        set_paused(turn, queue, paused=True, by="a refusal of the credentials")
    words = streaks.webhook_cause(item.error) if queue in turn.config.webhooks else None
    turn.attempts[queue].fail([item.id], words, turn.now.wall_ms)


async def extend(call: Call, request: requests.Extend) -> Results:
    def rule(turn: Turn, event: Event, item: requests.ExtendItem) -> tuple[Event, Outcome]:
        return leasing.extend(event, item.lease, item.lease_ms or turn.policy(call.queue).lease_ms, turn.now)

    return await _answer_for(call, request.items, rule)


async def release(call: Call, request: requests.Release) -> Results:
    def rule(turn: Turn, event: Event, item: requests.ReleaseItem) -> tuple[Event, Outcome]:
        give_back = leasing.release if event.gate is None else once.release
        return give_back(event, item.lease, turn.now, delay_ms=item.delay_ms)

    return await _answer_for(call, request.items, rule)


async def _answer_for(
    call: Call, items: Sequence[HeldItem], rule: Callable[[Turn, Event, HeldItem], tuple[Event, Outcome]]
) -> Results:
    async def step(turn: Turn, part: slice) -> list[Result]:
        return turn.apply(
            call.queue, items[part], lambda old, item: rule(turn, old, item) if old else _UNKNOWN
        )

    return Results(await call.run_each([item.id for item in items], step, answers_for_leases=True))


def _end_stage_if_groups_are_locked(turn: Turn, queue: str) -> None:
    """A later call could wait for a group or an event whose holder waits for one of these groups."""
    if turn.store.shared is not None and turn.store.queues[queue].has_groups:
        turn.charge(ALLOWANCE_ROWS)


def _new_subscriber(call: Call, batch_size: int, max_in_flight: int, lease_ms: int | None) -> Subscriber:
    return Subscriber(
        id=call.actor.random.randbytes(12).hex(),
        queue=call.queue,
        batch_size=batch_size,
        max_in_flight=max_in_flight,
        lease_ms=lease_ms or call.policy.lease_ms,
    )


def _add_subscriber(actor: Actor, turn: Turn, subscriber: Subscriber) -> None:
    if actor.draining or actor.inbox.refusal:
        subscriber.close()
    turn.subscribers.add(subscriber)
    turn.touched[subscriber.queue] = None
