"""The one task that owns all state. It decides the order of effects; the rules decide the effects."""

import math
import time
from collections.abc import Awaitable, Callable
from random import Random
from typing import TypeVar

import anyio

from duebell.config import Config
from duebell.engine.clock import Clock, LeaseClock, has_jumped
from duebell.engine.core import chores, setup
from duebell.engine.core.commands import run_commands
from duebell.engine.core.faults import Faults
from duebell.engine.core.inbox import Command, Inbox, Taken
from duebell.engine.core.locks import KeyedLocks
from duebell.engine.core.reaction_types import OnProgress, Reactions
from duebell.engine.core.rotation import Rotation
from duebell.engine.core.side import SideWriter
from duebell.engine.core.streaks import Streaks
from duebell.engine.core.subscribers import Subscriber, Subscribers
from duebell.engine.core.tickets import Tickets
from duebell.engine.core.turn import Turn
from duebell.engine.meters import Meters
from duebell.errors import DuebellError, Unavailable
from duebell.logs import log, log_fault
from duebell_storage.protocol import Conflict, Damaged, History, Store, StoreError
from duebell_storage.records import ClockReading

T = TypeVar("T")

LONG_SELECTIONS = 4

_COMMANDS_PER_STAGE = 256
_QUEUES_PER_CHORE = 32
_CONGESTED_WAIT_MS = 5
_PURGE_SLACK_MS = 1000
_RECOVERY_WAIT_S = 0.5
_MOST_CONFLICTS = 10
_SCANS = 4
_PAUSE_FOR_CALLERS_S = 0.002


class Actor:
    def __init__(
        self, store: Store, config: Config, reactions: Reactions, clock: Clock, random: Random
    ) -> None:
        self.inbox = Inbox()
        self.subscribers = Subscribers()
        self.clock = LeaseClock(clock, store.last_reading)
        self.config = config
        self.meters = Meters()
        self.streaks = Streaks()
        self.random = random
        self.locks = KeyedLocks()
        self.pacing = anyio.Lock()
        self.long_selections = anyio.Semaphore(LONG_SELECTIONS)
        """A cancel or retry by tag holds thousands of ids and results, so only a few run at once."""
        self.scans = anyio.Semaphore(_SCANS)
        """The same goes for a read that keeps megabytes of events from one turn to the next."""
        self.draining = False
        """Whether new streams and waiting claims are turned away."""
        self.beat_at = time.monotonic()
        self.on_beat: Callable[[], None] = lambda: None
        """Is called at least once a second, by the loop itself, for as long as that is not stuck."""
        self._store = store
        self._reactions = reactions
        self._rotation = Rotation()
        self._tickets = Tickets()
        self._faults = Faults(self._rotation, self.meters)
        shared = store.shared
        self.side: SideWriter | None = None
        if shared is not None:
            self.side = SideWriter(shared.side, self.inbox, self.clock, self.meters, self.streaks)
        self._side_reads = anyio.Lock()
        self._stopping = False
        self._began_ms = 0
        self._last: tuple[ClockReading, int] | None = None
        """The clocks at the latest turn that was committed, and this machine's elapsed time then."""
        self._next_reload_at = -math.inf
        self._to_release: list[Subscriber] = []
        """Subscribers that left with batches which they never saw."""

    async def start(self, on_progress: OnProgress) -> None:
        """Create the queues that the config names, and set every timer."""
        if (shared := self._store.shared) is not None:
            shared.on_change = self.inbox.wake
            if shared.history is History.LOST:
                await self._reactions.on_lost_commits(self._store, self.clock.read(), on_progress)
                await shared.accept_history()
        while True:
            try:
                await self._take_first_turn()
                break
            except Conflict:
                self.meters.conflicts += 1
                await self._store.undo()
        if shared is not None and shared.history is History.UNKNOWN:
            await shared.accept_history()  # The first turn has stored the hold on the once queues.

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
                    except Exception as error:
                        await self._recover(self._as_store_error(error))
                    await self._sleep()
            finally:
                self.stop()

    def stop(self) -> None:
        self._stopping = True
        self.inbox.refuse("Duebell is stopping")
        self.subscribers.remove_all()
        if self.side:
            self.side.stop()

    async def ask(self, command: Command[T]) -> T:
        if self.side:
            self.side.note_arrival(command)
        self.inbox.put(command)
        return await command.answer()

    async def read_beside(self, read: Callable[[Store], Awaitable[T]]) -> T:
        """For a long read that another task may make, so that no turn waits. One runs at a time."""
        async with self._side_reads:
            try:
                return await read(self._store)
            except StoreError as error:
                raise Unavailable(str(error)) from error

    async def reconfigure(self, turn: Turn, config: Config) -> None:
        """Run this as a step. The config holds from here on, even if this turn's commit fails."""
        setup.check_against(self._store.queues, config)
        await setup.change_groups(self._store, config)
        setup.create_queues(self._store, config)
        self.config, turn.config, turn.policy = config, config, config.policy
        turn.touched.update(dict.fromkeys(self._store.queues))

    def offer(self, queue: str) -> None:
        """A subscriber of this queue has gained room."""
        self._rotation.add([queue])
        self.inbox.wake()

    def dismiss(self, subscriber: Subscriber) -> None:
        """Remove a subscriber whose reader has gone, and give back the leased events that it never saw."""
        subscriber.gone = True
        self.subscribers.remove(subscriber)
        if subscriber.outbox:
            self._to_release.append(subscriber)
        if self.subscribers.of(subscriber.queue):
            self._rotation.add([subscriber.queue])
        self.inbox.wake()

    @property
    def has_work(self) -> bool:
        """Whether a turn would do something now."""
        congested, timers = self._store.congested, self._rotation.timers
        if self._to_release or self._rotation.has_work(congested=congested):
            return True
        if self.inbox.has_work(congested=congested):
            return True
        if self._store.shared is not None and self._store.shared.has_changes:
            return True
        now = self.clock.read()
        purge_ms = None if congested else timers.purges.first_ms()
        return timers.wait_ms(now) == 0 or (purge_ms is not None and purge_ms < now.wall_ms - _PURGE_SLACK_MS)

    async def _take_first_turn(self) -> None:
        turn = await self._begin_turn()
        if not self._last:  # Later, another daemon may know of queues that this one does not.
            setup.check_against(self._store.queues, self.config)
            await setup.change_groups(self._store, self.config)
        setup.create_queues(self._store, self.config)
        if not self._last:
            self._reactions.on_first_turn(turn)
        self._reactions.on_connect(turn)
        await self._commit(turn)
        self._rotation.reset(turn)

    async def _take_turn(self) -> None:
        if self.side is None:
            return await self._run_turn()
        await self.side.before_turn()
        try:
            await self._run_turn()
        finally:
            self.side.actors_turn = None

    async def _run_turn(self) -> None:
        taken: Taken = []
        leaving, self._to_release = self._to_release, []
        turn, is_committing = None, False
        try:
            turn = await self._begin_turn()
            if self.side:
                self.side.actors_turn = turn
            released = await self._work(turn, leaving, taken)
            is_committing = True
            await self._commit(turn)
        except Conflict:
            self._count_conflict(taken)
            await self._undo(turn, leaving, taken)
            return
        except Exception as error:
            if is_committing or (isinstance(error, StoreError) and not isinstance(error, Damaged)):
                cause = self._as_store_error(error)
                _answer(taken, Unavailable(_refusal(cause)))
                for subscriber, _ in turn.batches if turn else ():
                    subscriber.push(None)
                raise cause from None
            pause_s = self._faults.blame(error, turn and turn.working_on, [command for _, command in taken])
            # The leases of a queue that is at fault are left to end by themselves.
            await self._undo(turn, [s for s in leaving if s.queue not in self._rotation.suspended], taken)
            await anyio.sleep(pause_s)
            return
        _answer(taken, None)
        self.streaks.note_commit(turn)
        self.meters.note_failures(turn.attempts)
        for (queue, id), event in turn.awaited.items():
            self.subscribers.waiters.wake(queue, id, event)
        self._faults.note_success()
        for subscriber in leaving[:released]:
            subscriber.outbox.clear()
        self._to_release += leaving[released:]
        for subscriber, batch in turn.batches:
            subscriber.push(batch)
            self.meters.note_deliveries(subscriber.queue, batch.events, turn.now.wall_ms)
            if subscriber.gone:
                self._to_release.append(subscriber)
        for queue in turn.deleted:
            self.subscribers.remove_queue(queue)
            self.meters.forget(queue)
        if turn.was_full and not turn.rows_staged:
            await anyio.sleep(_PAUSE_FOR_CALLERS_S)  # Without a commit to wait for, no call could be read.

    async def _begin_turn(self) -> Turn:
        own, self._began_ms = self.clock.read(), self.clock.elapsed_ms()
        self.subscribers.begin_turn()
        if (now := await self._store.begin(own)) is not own:
            self.clock.follow(now, asked_ms=self._began_ms)
        turn = Turn(
            self._store, self.config, self._reactions, self.subscribers, self._tickets, self.random, now
        )
        last = self._last[0] if self._last else self._store.last_reading
        elapsed_ms = self._began_ms - self._last[1] if self._last else None
        if last is not None and has_jumped(moved_ms := now.wall_ms - last.wall_ms, elapsed_ms):
            self._reactions.on_clock_jump(turn, moved_ms)
        return turn

    async def _work(self, turn: Turn, leaving: list[Subscriber], taken: Taken) -> int:
        """Each stage has its own allowance, so that none can starve the next.

        Returns how many of the subscribers in `leaving` it has dealt with.
        """
        congested, rotation = self._store.congested, self._rotation
        # Most turns serve one small call, so a stage with nothing to do is not even entered.
        shared = self._store.shared
        changed = () if shared is None else await chores.note_other_daemons_changes(turn, shared)
        released = await chores.release_unseen(turn, leaving) if leaving else 0
        if due := rotation.timers.expiries.pop_due(turn.now.lease_ms, _QUEUES_PER_CHORE):
            await chores.expire_leases(turn, due)
        if not congested and (due := rotation.timers.purges.pop_due(turn.now.wall_ms, _QUEUES_PER_CHORE)):
            await chores.purge(turn, due)
        if not congested and rotation.changing:
            await rotation.continue_changes(turn)
        lanes = [self.inbox.urgent] if congested else [self.inbox.deferrable, self.inbox.urgent]
        isolated = self._faults.isolated_turns
        for lane in reversed(lanes) if isolated % 2 else lanes:
            if not lane.is_empty:
                await run_commands(
                    turn,
                    lane,
                    taken,
                    rotation.suspended,
                    most=1 - len(taken) if isolated else _COMMANDS_PER_STAGE,
                )
        if self.side and self.inbox.has_work(congested=False):
            self.side.offer()
        if turn.regrouped:
            turn.working_on = None if taken else min(turn.regrouped)
            await turn.update_groups()
        await rotation.serve(turn)
        turn.working_on = None
        if shared is not None and self.subscribers.waiters.by_queue:
            await chores.find_finishes(turn, shared, changed)
        await turn.finish()
        await self.streaks.stage(turn)
        return released

    async def _commit(self, turn: Turn) -> None:
        started_at = time.perf_counter()
        if await self._store.commit(turn.now):
            self.meters.commits.add(1000 * (time.perf_counter() - started_at))
        self._last = turn.now, self._began_ms

    def _count_conflict(self, taken: Taken) -> None:
        self.meters.conflicts += 1
        for _, command in taken:
            command.conflicts += 1
            if command.conflicts >= _MOST_CONFLICTS:
                command.reply(Unavailable("other daemons keep changing the same events: try again"))

    async def _undo(self, turn: Turn | None, leaving: list[Subscriber], taken: Taken) -> None:
        """The commands that have not been answered run again in a later turn."""
        self._to_release += leaving
        for lane, command in taken:
            lane.put_back(command)
        if self.inbox.refusal is not None:
            self.inbox.refuse(self.inbox.refusal)
        if turn is not None:
            self.subscribers.undo_turn(turn.batches)
            self._rotation.add(turn.touched)
        await self._store.undo()

    async def _sleep(self) -> None:
        if self._stopping or self.has_work:
            return
        wait_ms = self._rotation.timers.wait_ms(self.clock.read())
        if self._store.congested:
            wait_ms = min(wait_ms, _CONGESTED_WAIT_MS)
        await self.inbox.sleep(wait_ms / 1000)

    def _as_store_error(self, error: Exception) -> StoreError:
        """An exception in the store's own code leaves its state unknown, as a failed write does."""
        if isinstance(error, StoreError):
            return error
        self.meters.faults += 1
        log_fault("the store met a fault of its own", error)
        return StoreError(f"the store met a fault of its own, {type(error).__name__}")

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
                if self.side:
                    await self.side.wait_until_idle()  # The reload must know of its last commit.
                await self._store.reload()
                await self.start(self._note_progress)
            except Exception as again:
                error = self._as_store_error(again)
                continue
            if not self._stopping:
                self.inbox.refusal = None
            log.info("storage works again")
            break
        self._to_release.clear()

    async def _note_progress(self, doing: str) -> None:
        if self._stopping:
            raise StoreError("the recovery was stopped, and goes on at the next start")
        self._beat()
        self.inbox.refuse(doing)

    def _beat(self) -> None:
        self.beat_at = time.monotonic()
        self.on_beat()


def _answer(taken: Taken, error: DuebellError | None) -> None:
    for lane, command in taken:
        command.reply(error and type(error)(str(error)))
        lane.forget(command)


def _refusal(error: StoreError) -> str:
    return f"storage cannot be written: {error}"
