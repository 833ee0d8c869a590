"""The engine, as the server and the embedded client see it."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, suppress
from itertools import filterfalse
from pathlib import Path
from random import Random, SystemRandom
from typing import TypeVar

import anyio

from duebell.config import Config
from duebell.engine import exporting
from duebell.engine.calls import handler_of
from duebell.engine.clock import Clock, SystemClock
from duebell.engine.core.actor import Actor
from duebell.engine.core.call import Call
from duebell.engine.core.inbox import Command
from duebell.engine.core.reaction_types import OnProgress
from duebell.engine.core.subscribers import Subscriber
from duebell.engine.core.turn import Turn
from duebell.engine.features import consuming, queues, reconciliations
from duebell.engine.features.groups import calls as groups
from duebell.engine.reactions import REACTIONS
from duebell.engine.stores import address_of, open_store
from duebell.errors import DuebellError, InvalidRequest, Unavailable
from duebell.wire import answers, requests
from duebell.wire.names import check_queue_name, is_hidden
from duebell.wire.operations import Operation
from duebell_storage.protocol import Busy, Snapshot, Store, StoreError, Unsupported
from duebell_storage.records import State
from duebell_storage.tasks import task_group

R = TypeVar("R")
A = TypeVar("A")

_STUCK_AFTER_S = 15
_RECONNECT_S = 0.5


@asynccontextmanager
async def open_engine(
    folder: Path,
    config: Config,
    *,
    clock: Clock | None = None,
    random: Random | None = None,
    on_progress: OnProgress = lambda _: anyio.lowlevel.checkpoint(),
) -> AsyncIterator["Engine"]:
    opening = open_store(folder, config, keeps_time=clock is None, on_wait=on_progress)
    try:
        async with opening as store, task_group() as tasks:
            actor = Actor(store, config, REACTIONS, clock or SystemClock(), random or SystemRandom())
            await _start(actor, store, on_progress)
            tasks.start_soon(actor.run)
            if actor.side:
                tasks.start_soon(actor.side.run)
            try:
                yield Engine(actor, store)
            finally:
                actor.stop()
    except StoreError as error:
        raise Unavailable(str(error)) from error


async def _start(actor: Actor, store: Store, on_progress: OnProgress) -> None:
    """A recovery can be long, so a database that goes away during it is waited for."""
    must_reload = False
    while True:
        try:
            with anyio.CancelScope(shield=True):
                if must_reload:
                    await store.reload()
                await actor.start(on_progress)
            return
        except Busy as busy:
            must_reload = True
            await on_progress(str(busy))
            await anyio.sleep(_RECONNECT_S)


class Engine:
    def __init__(self, actor: Actor, store: Store) -> None:
        self._actor = actor
        self._store = store
        self.meters = actor.meters

    async def call(
        self,
        operation: Operation[R, A],
        queue: str,
        request: R,
        by: str,
        sees: Callable[[str], bool] | None = None,
    ) -> A:
        """`by` and `sees` describe the caller, as in `Call`."""
        return await handler_of(operation)(Call(self._actor, queue, by, sees), request)

    def stream(self, queue: str, request: requests.Stream) -> AbstractAsyncContextManager[Subscriber]:
        """Read the subscriber's batches with `next_batch`."""
        return consuming.stream(Call(self._actor, queue, ""), request)

    async def next_batch(self, subscriber: Subscriber) -> answers.Leases | None:
        """None once the stream has ended."""
        return await consuming.next_batch(self._actor, subscriber)

    @asynccontextmanager
    async def backup(self) -> AsyncIterator[Snapshot]:
        """Holds all that was answered before this call."""
        await self.in_a_turn(queues.names)  # This raises if the store cannot be used.
        try:
            async with self._store.snapshot(self._actor.inbox.wake) as snapshot:
                yield snapshot
        except Unsupported as error:
            raise InvalidRequest(str(error)) from None
        except StoreError as error:
            raise Unavailable(str(error)) from error

    def export(self, request: requests.Export) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        """Holds all that was answered before its first chunk is asked for."""
        names = [check_queue_name(name) for name in request.queues.split(",")] if request.queues else []
        if url := address_of(self.config):
            return aclosing(exporting.from_database(url, names))
        return aclosing(exporting.from_backup(self.backup(), names))

    async def in_a_turn(self, step: Callable[[Turn], Awaitable[A]]) -> A:
        """For work that belongs to no one queue."""
        return await self._actor.ask(Command(None, step))

    async def reconfigure(self, config: Config) -> None:
        earlier = self.config
        await self.in_a_turn(lambda turn: self._actor.reconfigure(turn, config))
        for queue in filterfalse(is_hidden, list(self._store.queues)):
            old, new = earlier.policy(queue).groups, config.policy(queue).groups
            if old and new and old.rate_limit not in (None, new.rate_limit):
                # The config is in force, so the reload must not look rejected. The groups' timers still fire.
                with suppress(DuebellError):
                    await groups.apply_new_rate(Call(self._actor, queue, ""))

    async def totals(self, *states: State) -> Counter[State]:
        return await self.in_a_turn(lambda turn: queues.totals(turn, states))

    async def fail_reconciliation(self, queue: str, error: str) -> None:
        """Only the daemon's own timer reports this, so it has no route."""
        await reconciliations.put_failure(Call(self._actor, queue, ""), error)

    def set_webhook_state(self, queue: str, state: str | None) -> None:
        """What `blocked_by` says while the queue's webhook is not subscribed. None if it has none."""
        if state is None:
            self._actor.subscribers.webhook_states.pop(queue, None)
        else:
            self._actor.subscribers.webhook_states[queue] = state

    def on_heartbeat(self, callback: Callable[[], None]) -> None:
        """It is called at least once a second, for as long as the actor is not stuck."""
        self._actor.on_beat = callback

    def end_subscriptions(self) -> None:
        """End every stream, and every claim or read that waits."""
        self._actor.subscribers.remove_all()

    def drain(self) -> None:
        """End the subscriptions, and start no more. Other calls still work."""
        self._actor.draining = True
        self.end_subscriptions()

    def refuse_calls(self) -> None:
        """End every call at its next step. Leases that no subscriber has seen are still given back."""
        self._actor.inbox.refuse("Duebell is stopping")

    @property
    def draining(self) -> bool:
        return self._actor.draining

    @property
    def config(self) -> Config:
        return self._actor.config

    @property
    def has_work(self) -> bool:
        return self._actor.has_work

    @property
    def daemons(self) -> int | None:
        """How many daemons share the store. None if it is one that cannot be shared."""
        return None if self._store.shared is None else self._store.shared.daemons

    @property
    def backlog_bytes(self) -> int:
        return self._store.backlog_bytes

    @property
    def is_damaged(self) -> bool:
        return self._store.is_damaged

    @property
    def trouble(self) -> str | None:
        """Why calls are refused or go unanswered, if they do."""
        return self._actor.inbox.refusal or self.stuck

    @property
    def stuck(self) -> str | None:
        """The only trouble that a restart would cure. An actor that waits for its store has none."""
        silent_s = time.monotonic() - self._actor.beat_at
        if silent_s <= _STUCK_AFTER_S or self._actor.inbox.refusal:
            return None
        return f"the scheduler has been stuck for {silent_s:.0f} s"
