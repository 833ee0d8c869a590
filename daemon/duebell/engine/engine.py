"""The engine's calls. Each checks its request in the caller's task, then asks the actor."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from random import Random, SystemRandom
from typing import TypeVar

import anyio

from duebell.config import Config
from duebell.engine import amending, audit, commands, delivery, doubts, ledger, queries, reconciliations
from duebell.engine.actor import Actor
from duebell.engine.clock import Clock, SystemClock
from duebell.engine.derived_calls import DerivedCalls
from duebell.engine.forecasts import Forecasts
from duebell.engine.inbox import Command
from duebell.engine.intake import read_events, read_results
from duebell.engine.stores import open_store
from duebell.engine.subscribers import Subscriber
from duebell.engine.turn import Turn
from duebell.errors import InvalidRequest, Unavailable
from duebell.logs import log
from duebell.wire import answers, requests
from duebell.wire.operations import Operation
from duebell.wire.payments import FailedReconciliation, LedgerPage, Reconciliation, Report
from duebell.wire.reading import read_cursor, read_instant
from duebell_storage.protocol import Query, Snapshot, Store, StoreError, Unsupported
from duebell_storage.records import Event, State
from duebell_storage.tasks import task_group

T = TypeVar("T")

_STUCK_AFTER_S = 15


@asynccontextmanager
async def open_engine(
    folder: Path, config: Config, *, clock: Clock | None = None, random: Random | None = None
) -> AsyncIterator["Engine"]:
    has_clock = clock is not None
    clock, random = clock or SystemClock(), random or SystemRandom()
    try:
        async with open_store(folder, config, keeps_time=not has_clock) as store, task_group() as tasks:
            actor = Actor(store, config, clock, random)
            with anyio.CancelScope(shield=True):
                await actor.start()
            tasks.start_soon(actor.run)
            try:
                yield Engine(actor, store, random)
            finally:
                actor.stop()
    except StoreError as error:
        raise Unavailable(str(error)) from error


class Engine:
    def __init__(self, actor: Actor, store: Store, random: Random) -> None:
        self.actor = actor
        self.store = store
        self._random = random
        self._derived = DerivedCalls(actor, random)
        self.forecast = Forecasts(actor, store).answer
        self.draining = False

    async def call(self, operation: Operation, queue: str, request: object, by: str) -> object:
        method: Callable[..., Awaitable[object]] = getattr(self, operation.name, None) or getattr(
            self._derived, operation.name
        )
        return await (method(queue, request, by) if operation.audited else method(queue, request))

    @property
    def config(self) -> Config:
        return self.actor.config

    @property
    def trouble(self) -> str | None:
        """Why calls are refused or go unanswered, if they do."""
        silent_s = time.monotonic() - self.actor.beat_at
        stuck = f"the scheduler has been stuck for {silent_s:.0f} s" if silent_s > _STUCK_AFTER_S else None
        return self.actor.inbox.refusal or stuck

    async def reconfigure(self, config: Config) -> None:
        await self.actor.ask(Command(None, lambda turn: self.actor.reconfigure(turn, config)))

    async def totals(self, *states: State) -> Counter[State]:
        return await self.actor.ask(Command(None, lambda turn: queries.totals(turn, states)))

    @asynccontextmanager
    async def backup(self) -> AsyncIterator[Snapshot]:
        """Holds all that was answered before this call."""
        await self.actor.ask(Command(None, queries.queue_names))  # Raises if the store cannot be used.
        try:
            async with self.store.snapshot(self.actor.inbox.wake) as snapshot:
                yield snapshot
        except Unsupported as error:
            raise InvalidRequest(str(error)) from None
        except StoreError as error:
            raise Unavailable(str(error)) from error

    def drain(self) -> None:
        """End every stream and waiting claim, and start no more. Other calls still work."""
        self.draining = True
        self.actor.subscribers.remove_all()

    async def schedule(self, queue: str, request: requests.Schedule) -> answers.Results:
        events = self._read_events(queue, request.events, "events[{}].")
        run = partial(
            commands.schedule, queue=queue, events=events, asked=request.events, dry_run=request.dry_run
        )
        ids = [event.id for event in events]
        return await self.actor.ask(Command(queue, run, ids, adds_events=True, is_dry_run=request.dry_run))

    async def put(self, queue: str, request: requests.NewEvent) -> answers.Stored:
        events = self._read_events(queue, [request], "")

        async def run(turn: Turn) -> answers.Stored:
            [result] = (await commands.schedule(turn, queue, events, [request])).results
            event = await queries.get(turn, queue, request.id, even_a_tombstone=True)
            return answers.Stored(result.outcome, event, result.warning)

        return await self.actor.ask(Command(queue, run, [request.id], adds_events=True))

    async def cancel(self, queue: str, request: requests.Cancel) -> answers.Results:
        if (request.ids is None) == (request.tag is None):
            raise InvalidRequest("ids: give exactly one of `ids` and `tag`")
        if request.tag is not None and request.revision is not None:
            raise InvalidRequest("revision: goes with `ids`, not with `tag`")
        return await self.actor.ask(
            Command(
                queue, lambda turn: commands.cancel(turn, queue, request), request.ids or (), cancels=True
            )
        )

    async def delete(self, queue: str, request: requests.Delete) -> answers.Deleted:
        [result] = (
            await self.cancel(queue, requests.Cancel([request.id], revision=request.revision))
        ).results
        return answers.Deleted(result.outcome, result.state)

    async def retry(self, queue: str, request: requests.RetryDead, by: str) -> answers.Results:
        if (request.ids is not None) + (request.tag is not None) + request.all != 1:
            raise InvalidRequest("ids: give exactly one of `ids`, `tag` and `all`")
        return await self.actor.ask(
            Command(
                queue, lambda t: commands.retry(t, queue, request, by), request.ids or (), creates_queue=False
            )
        )

    async def reschedule(self, queue: str, request: requests.Reschedule, by: str) -> answers.Result:
        run = partial(commands.reschedule, queue=queue, request=request, by=by)
        return await self.actor.ask(Command(queue, run, [request.id], creates_queue=False))

    async def amend(self, queue: str, request: requests.Amend, by: str) -> answers.Result:
        change = amending.read_change(request, self.config.policy(queue))
        run = partial(amending.amend, queue=queue, change=change, by=by)
        return await self.actor.ask(Command(queue, run, [request.id], creates_queue=False))

    async def ready(self, queue: str, request: requests.Ready) -> answers.ReadyEvents:
        now_ms = None if request.now_ms is None else read_instant(request.now_ms, "now_ms")
        run = partial(commands.ready, queue=queue, now_ms=now_ms, limit=_capped(request.limit))
        ready = await self.actor.ask(Command(queue, run))
        self.actor.meters.note_deliveries(queue, ready.events, self.actor.clock.now_ms())
        return ready

    async def claim(self, queue: str, request: requests.Claim) -> answers.Leases:
        claimant = self._new_subscriber(queue, _capped(request.limit), requests.MAX_ITEMS, request.lease_ms)
        claimant.is_claim = True

        async def run(turn: Turn) -> bool:
            is_served = await delivery.serve(turn, claimant)
            if not is_served and queue in turn.unfinished:
                return False
            if is_served or not request.wait_ms:
                claimant.close()
            else:
                self._enrol(turn, claimant)
            return True

        try:
            while not await self.actor.ask(Command(queue, run)):
                pass
            with anyio.move_on_after(request.wait_ms / 1000):
                await claimant.wait()
            return claimant.outbox.popleft() if claimant.outbox else answers.Leases([], claimant.lease_ms)
        finally:
            self.actor.dismiss(claimant)

    @asynccontextmanager
    async def stream(self, queue: str, request: requests.Stream) -> AsyncIterator[Subscriber]:
        """Read the subscriber's batches with `next_batch`."""
        if self.draining:
            raise Unavailable("Duebell is stopping")
        max_in_flight = request.max_in_flight or 2 * request.batch_size
        subscriber = self._new_subscriber(queue, request.batch_size, max_in_flight, request.lease_ms)

        async def run(turn: Turn) -> None:
            self._enrol(turn, subscriber)

        try:
            await self.actor.ask(Command(queue, run))
            yield subscriber
        finally:
            self.actor.dismiss(subscriber)

    async def next_batch(self, subscriber: Subscriber) -> answers.Leases | None:
        """None once the stream has ended."""
        while True:
            await subscriber.wait()
            if not subscriber.outbox:
                return None
            had_room = subscriber.room
            batch = subscriber.outbox.popleft()
            if subscriber.room and not had_room:
                self.actor.offer(subscriber.queue)
            if not self.actor.subscribers.has_ended(batch.events[0].lease):
                return batch

    async def unsubscribe(self, queue: str, request: requests.Unsubscribe) -> answers.Empty:
        if subscriber := self.actor.subscribers.of(queue).get(request.subscription):
            self.actor.subscribers.remove(subscriber)
        return answers.Empty()

    async def ack(self, queue: str, request: requests.Ack) -> answers.Results:
        items, results = request.items, read_results(request.items)
        return await self._settle(queue, items, lambda turn: commands.ack(turn, queue, items, results))

    async def fail(self, queue: str, request: requests.Fail) -> answers.Results:
        return await self._settle(
            queue, request.items, lambda turn: commands.fail(turn, queue, request.items)
        )

    async def extend(self, queue: str, request: requests.Extend) -> answers.Results:
        return await self._settle(
            queue, request.items, lambda turn: commands.extend(turn, queue, request.items)
        )

    async def release(self, queue: str, request: requests.Release) -> answers.Results:
        return await self._settle(
            queue, request.items, lambda turn: commands.release(turn, queue, request.items)
        )

    async def begin(self, queue: str, request: requests.Begin) -> answers.Results:
        return await self._settle(queue, request.items, lambda turn: doubts.begin(turn, queue, request.items))

    async def doubts(self, queue: str, request: requests.Doubts) -> answers.Doubts:
        limit = _capped(request.limit)
        return await self._on_known(queue, lambda turn: doubts.hand_out(turn, queue, limit))

    async def resolve(self, queue: str, request: requests.Resolve, by: str) -> answers.Results:
        items, results = request.items, read_results(request.items)
        return await self._settle(queue, items, lambda turn: doubts.resolve(turn, queue, items, results, by))

    async def ledger(self, queue: str, request: requests.Period) -> LedgerPage:
        return await self._on_known(queue, lambda turn: ledger.page(turn, queue, request))

    async def set_reconciliation(self, queue: str, request: Report, by: str) -> Reconciliation:
        return await self._on_known(queue, lambda turn: reconciliations.put(turn, queue, request, by))

    async def fail_reconciliation(self, queue: str, request: FailedReconciliation) -> answers.Empty:
        """Only the daemon's own timer says this, so it has no route."""
        return await self._on_known(queue, lambda turn: reconciliations.put_failure(turn, queue, request))

    async def get_reconciliation(self, queue: str, _: requests.Nothing) -> Reconciliation:
        return await self._on_known(queue, lambda turn: reconciliations.get(turn, queue))

    async def audit(self, queue: str, request: requests.Period) -> answers.AuditPage:
        return await self._on_known(queue, lambda turn: audit.page(turn, queue, request))

    async def pause(self, queue: str, _: requests.Nothing, by: str) -> answers.QueueStatus:
        return await self._set_paused(queue, paused=True, by=by)

    async def resume(self, queue: str, _: requests.Nothing, by: str) -> answers.QueueStatus:
        return await self._set_paused(queue, paused=False, by=by)

    async def get(self, queue: str, request: requests.Get) -> answers.Event:
        return await self.actor.ask(
            Command(
                queue, lambda turn: queries.get(turn, queue, request.id), [request.id], creates_queue=False
            )
        )

    async def page(self, queue: str, request: requests.List) -> answers.Page:
        start = max((request.from_ms, ""), read_cursor(request.cursor))
        states = (
            [request.state] if request.state else [state for state in State if state is not State.TOMBSTONE]
        )
        query = Query(
            states=states, tag=request.tag, start=start, until_ms=request.to_ms, limit=_capped(request.limit)
        )
        return await self._on_known(queue, lambda turn: queries.page(turn, queue, query))

    async def status(self, queue: str, _: requests.Nothing) -> answers.QueueStatus:
        return await self._on_known(queue, lambda turn: queries.status(turn, queue, self.actor.meters))

    async def queues(self, _: str, request: requests.Nothing) -> answers.Queues:
        # A turn for each queue, so that deliveries go on between them.
        names = await self.actor.ask(Command(None, queries.queue_names))
        return answers.Queues([await self.status(name, request) for name in names])

    async def _on_known(self, queue: str, run: Callable[[Turn], Awaitable[T]]) -> T:
        return await self.actor.ask(Command(queue, run, creates_queue=False))

    def _read_events(self, queue: str, asked: Sequence[requests.NewEvent], where: str) -> list[Event]:
        policy = self.config.policy(queue)
        return read_events(asked, where, policy, now_ms=self.actor.clock.now_ms(), random=self._random)

    def _new_subscriber(
        self, queue: str, batch_size: int, max_in_flight: int, lease_ms: int | None
    ) -> Subscriber:
        return Subscriber(
            id=self._random.randbytes(12).hex(),
            queue=queue,
            batch_size=batch_size,
            max_in_flight=max_in_flight,
            lease_ms=lease_ms or self.config.policy(queue).lease_ms,
        )

    def _enrol(self, turn: Turn, subscriber: Subscriber) -> None:
        if self.draining or self.actor.inbox.refusal:
            subscriber.close()
        turn.subscribers.add(subscriber)
        turn.touched[subscriber.queue] = None

    async def _settle(
        self,
        queue: str,
        items: Sequence[requests.Held | requests.ResolveItem],
        run: Callable[[Turn], Awaitable[answers.Results]],
    ) -> answers.Results:
        return await self.actor.ask(Command(queue, run, [item.id for item in items], creates_queue=False))

    async def _set_paused(self, queue: str, *, paused: bool, by: str) -> answers.QueueStatus:
        async def run(turn: Turn) -> answers.QueueStatus:
            commands.set_paused(turn, queue, paused=paused, by=by)
            return await queries.status(turn, queue, self.actor.meters)

        status = await self.actor.ask(Command(queue, run))
        log.info("queue paused" if paused else "queue resumed", queue=queue, by=by)
        return status


def _capped(limit: int) -> int:
    return min(limit, requests.MAX_ITEMS)
