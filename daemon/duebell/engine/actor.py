"""The one task that owns all state. It decides the order of effects; the rules decide the effects."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from random import Random
from typing import TypeVar

import anyio

from duebell.config import Config
from duebell.engine import chores, commands, queries, setup
from duebell.engine.clock import Clock, LeaseClock
from duebell.engine.delivery import serve_queue
from duebell.engine.inbox import Command, Inbox, Lane
from duebell.engine.ledger import record_payments, refund_late_cancels
from duebell.engine.meters import Meters
from duebell.engine.notices import send_notices
from duebell.engine.recurring import carry_on
from duebell.engine.restoring import doubt_everything
from duebell.engine.subscribers import Subscriber, Subscribers
from duebell.engine.timers import Timers
from duebell.engine.turn import Turn
from duebell.errors import NoSuchQueue, Unavailable
from duebell.logs import log
from duebell_storage.protocol import Conflict, Store, StoreError
from duebell_storage.records import ClockReading, State

T = TypeVar("T")

_QUEUES_SERVED_PER_TURN = 256
_CONGESTED_WAIT_MS = 5
_PURGE_SLACK_MS = 1000
_RECOVERY_WAIT_S = 0.5
_MOST_CONFLICTS = 10


class Actor:
    def __init__(self, store: Store, config: Config, clock: Clock, random: Random) -> None:
        self.inbox = Inbox()
        self.subscribers = Subscribers()
        self.timers = Timers()
        self.clock = LeaseClock(clock, store.last_reading)
        self.config = config
        self.meters = Meters()
        self.beat_at = time.monotonic()
        self.on_beat: Callable[[], None] = lambda: None
        """Is called at least once a second, by the loop itself, for as long as that is not stuck."""
        self._store = store
        self._random = random
        self._stopping = False
        self._began_ms = 0
        self._last: tuple[ClockReading, int] | None = None
        """The clocks at the latest turn that was committed, and this machine's elapsed time then."""
        self._next_reload_at = -math.inf
        self._to_serve: dict[str, None] = {}
        """Queues that may have a batch to push, served in turn so that a backlog cannot starve the others."""
        self._to_release: list[Subscriber] = []
        """Subscribers that left with batches which they never saw."""

    async def start(self) -> None:
        """Create the queues that the config names, and set every timer."""
        if (shared := self._store.shared) is not None:
            shared.on_change = self.inbox.wake
            if shared.lost_commits:
                log.error(
                    "the database has lost commits; once queues are paused and in doubt, as after a restore"
                )
                await doubt_everything(self._store, self.clock.read())
                await shared.accept_history()
        while True:
            try:
                return await self._take_first_turn()
            except Conflict:
                await self._undo()

    async def _take_first_turn(self) -> None:
        turn = await self._begin_turn()
        self.timers = Timers()
        if not self._last:  # Later, another daemon may know of queues that this one does not.
            setup.check_against(self._store.queues, self.config)
        setup.create_queues(self._store, self.config)
        if self.config.start_paused and not self._last:
            for queue in await queries.queue_names(turn):
                commands.set_paused(turn, queue, paused=True, by="serve --paused")
        await self._commit(turn)
        for queue in self._store.queues:
            self.timers.update(turn, queue, deliverable=False)

    async def run(self) -> None:
        """Shielded, so that no cancellation can interrupt a commit. `stop` ends it."""
        with anyio.CancelScope(shield=True):
            try:
                while not self._stopping or self._to_release:
                    self._beat()
                    try:
                        await self._take_turn()
                        await anyio.lowlevel.checkpoint()  # Replies and batches go out before all else.
                        await self._store.prepare()
                    except StoreError as error:
                        await self._recover(error)
                    await self._sleep()
            finally:
                self.stop()

    def stop(self) -> None:
        self._stopping = True
        self.inbox.refuse("Duebell is stopping")
        self.subscribers.remove_all()

    async def ask(self, command: Command[T]) -> T:
        self.inbox.put(command)
        return await command.answer()

    async def reconfigure(self, turn: Turn, config: Config) -> None:
        """As a command. The config holds from here on, even if this turn's commit fails."""
        setup.check_against(self._store.queues, config)
        setup.create_queues(self._store, config)
        self.config, turn.policy = config, config.policy
        turn.touched.update(dict.fromkeys(self._store.queues))

    def offer(self, queue: str) -> None:
        """A subscriber of this queue has gained room."""
        self._to_serve[queue] = None
        self.inbox.wake()

    def dismiss(self, subscriber: Subscriber) -> None:
        """Its reader has gone: give back what it was leased and never saw."""
        subscriber.gone = True
        self.subscribers.remove(subscriber)
        if subscriber.outbox:
            self._to_release.append(subscriber)
        if self.subscribers.of(subscriber.queue):
            self._to_serve[subscriber.queue] = None
        self.inbox.wake()

    @property
    def has_work(self) -> bool:
        """Whether a turn would do something now."""
        congested = self._store.congested
        if self._to_serve or self._to_release or self.inbox.has_work(congested=congested):
            return True
        if self._store.shared is not None and self._store.shared.has_changes:
            return True
        now = self.clock.read()
        purge_ms = None if congested else self.timers.purges.first_ms()
        return self.timers.wait_ms(now) == 0 or (
            purge_ms is not None and purge_ms < now.wall_ms - _PURGE_SLACK_MS
        )

    async def _take_turn(self) -> None:
        taken: list[Command[object]] = []
        leaving, self._to_release = self._to_release, []
        turn = None
        try:
            turn = await self._begin_turn()
            await self._work(turn, leaving, taken)
            await self._commit(turn)
        except Conflict:
            self._to_release += leaving
            self._try_again(turn, taken)
            await self._undo()
            return
        except BaseException as error:
            for command in taken:
                command.reply(Unavailable(_refusal(error)))
            for subscriber, _ in turn.batches if turn else ():
                subscriber.push(None)
            raise
        for command in taken:
            command.reply()
        for subscriber in leaving:
            subscriber.outbox.clear()
        for subscriber, batch in turn.batches:
            subscriber.push(batch)
            self.meters.note_deliveries(subscriber.queue, batch.events, turn.now.wall_ms)
            if subscriber.gone:
                self._to_release.append(subscriber)

    async def _begin_turn(self) -> Turn:
        own, self._began_ms = self.clock.read(), self.clock.elapsed_ms()
        if (now := await self._store.begin(own)) is not own:
            self.clock.follow(now, asked_ms=self._began_ms)
        self.subscribers.begin_turn()
        turn = Turn(self._store, self.config, self.subscribers, self._random, now)
        last, elapsed_ms = (
            (self._last[0], self._began_ms - self._last[1])
            if self._last
            else (self._store.last_reading, None)
        )
        setup.hold_if_the_clock_leapt(turn, last, elapsed_ms)
        return turn

    async def _work(self, turn: Turn, leaving: list[Subscriber], taken: list[Command[object]]) -> None:
        congested = self._store.congested
        await chores.hear_of_others(turn)
        for subscriber in leaving:
            await commands.release_unseen(turn, subscriber)
        await chores.expire_leases(turn, self.timers)
        if not congested:
            await chores.purge(turn, self.timers)
        # Each stage has an allowance of its own, so that large answers in one cannot starve the next.
        for lane in [self.inbox.urgent] if congested else [self.inbox.adding, self.inbox.urgent]:
            turn.renew_allowance()
            await self._run_commands(turn, lane, taken)
        await carry_on(turn)
        await refund_late_cancels(turn)
        await send_notices(turn)
        turn.renew_allowance()
        await self._serve_queues(turn)
        await record_payments(turn)

    async def _commit(self, turn: Turn) -> None:
        started_at = time.perf_counter()
        if await self._store.commit(turn.now):
            self.meters.commits.add(1000 * (time.perf_counter() - started_at))
        self._last = turn.now, self._began_ms

    def _try_again(self, turn: Turn | None, taken: list[Command[object]]) -> None:
        for command in taken:
            command.conflicts += 1
            if command.conflicts >= _MOST_CONFLICTS:
                command.reply(Unavailable("other daemons keep changing the same events: try again"))
        self.inbox.put_back(taken)
        if self.inbox.refusal is not None:
            self.inbox.refuse(self.inbox.refusal)
        if turn is not None:
            self.subscribers.undo_turn(turn.batches)
            self._to_serve.update(turn.touched)

    async def _undo(self) -> None:
        assert self._store.shared is not None
        self.meters.conflicts += 1
        await self._store.shared.undo()

    async def _run_commands(self, turn: Turn, lane: Lane, taken: list[Command[object]]) -> None:
        """Adds to `taken` those that this turn must answer."""
        taken += (waiting := lane.take())
        named: defaultdict[str, list[str]] = defaultdict(list)
        for command in waiting:
            if command.queue is not None and self._admit(
                command.queue, create=command.creates_queue and not command.is_dry_run
            ):
                named[command.queue] += command.ids
        for queue, ids in named.items():
            if ids:
                await turn.load(queue, ids)
        for index, command in enumerate(waiting):
            if turn.is_full:
                lane.put_back(waiting[index:])
                del taken[index - len(waiting) :]
                break
            if (
                command.queue is not None
                and command.queue in named
                and turn.has_config_mismatch(command.queue)
            ):
                command.reply(
                    Unavailable(f"this daemon's config does not say what kind of queue {command.queue} is")
                )
            elif command.queue is None or command.queue in named or self._would_create(command):
                await command.execute(turn)
            else:
                why = ", and auto_create_queues is off: name it in the config" * command.creates_queue
                command.reply(NoSuchQueue(f"there is no queue named {command.queue}{why}"))

    def _would_create(self, command: Command[object]) -> bool:
        return command.is_dry_run and self.config.auto_create_queues

    def _admit(self, queue: str, *, create: bool) -> bool:
        if queue not in self._store.queues and create and self.config.auto_create_queues:
            self._store.stage_queue(queue, setup.settings_of(queue, self.config))
        return queue in self._store.queues

    async def _serve_queues(self, turn: Turn) -> None:
        due = self.timers.deliveries.pop_due(turn.now.wall_ms)
        self._to_serve.update(dict.fromkeys(due + self.timers.openings.pop_due(turn.now.lease_ms)))
        self._to_serve.update({queue: None for queue in turn.touched if self.subscribers.of(queue)})
        for _ in range(min(len(self._to_serve), _QUEUES_SERVED_PER_TURN)):
            if turn.is_full:
                break
            queue = next(iter(self._to_serve))
            del self._to_serve[queue]
            if queue not in self._store.queues:
                continue  # The turn that made it was undone.
            turn.touched[queue] = None
            if await serve_queue(turn, queue) and self._has_due_events(turn, queue):
                self._to_serve[queue] = None
        for queue in turn.touched:
            # Events that are due and were not taken wait for room, and room is announced: they need no timer.
            waiting = bool(self.subscribers.of(queue)) and not self._has_due_events(turn, queue)
            self.timers.update(turn, queue, deliverable=waiting)

    def _has_due_events(self, turn: Turn, queue: str) -> bool:
        first_ms = self._store.first_timer_ms(queue, State.SCHEDULED)
        return first_ms is not None and first_ms <= turn.now.wall_ms

    async def _sleep(self) -> None:
        if self._stopping or self.has_work:
            return
        wait_ms = self.timers.wait_ms(self.clock.read())
        if self._store.congested:
            wait_ms = min(wait_ms, _CONGESTED_WAIT_MS)
        await self.inbox.sleep(wait_ms / 1000)

    async def _recover(self, error: StoreError) -> None:
        """The commit may have landed, so refuse calls until memory is loaded from the disk again."""
        log.error("storage failed; refusing calls until it works again", cause=str(error))
        self.subscribers.remove_all()
        self.subscribers.forget_leases()
        while not self._stopping:
            self._beat()  # A restart would not mend the disk.
            self.inbox.refuse(_refusal(error))
            # A fault that reloading does not cure must not make this spin.
            await anyio.sleep_until(self._next_reload_at)
            self._next_reload_at = anyio.current_time() + _RECOVERY_WAIT_S
            try:
                await self._store.reload()
                await self.start()
            except StoreError as again:
                error = again
                continue
            if not self._stopping:
                self.inbox.refusal = None
            log.info("storage works again")
            break
        self._to_release.clear()
        self._to_serve.clear()

    def _beat(self) -> None:
        self.beat_at = time.monotonic()
        self.on_beat()


def _refusal(error: BaseException) -> str:
    return f"storage cannot be written: {error}" if isinstance(error, StoreError) else "Duebell has failed"
