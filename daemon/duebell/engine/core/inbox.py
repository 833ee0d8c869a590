"""Commands that wait for the actor, and the order in which it takes them."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from heapq import heapify, heappop, heappush
from itertools import count
from typing import Any, Generic, TypeVar, cast

import anyio

from duebell.engine.core.turn import Turn
from duebell.errors import DuebellError, NotStarted
from duebell.wire.names import is_derived

T = TypeVar("T")

MAX_WAITING = 4096
MAX_WAITING_ITEMS = 100_000
_ITEMS_PER_TURN = 3000
_COMMAND_ROWS = 20
_UNKNOWN_ROWS = 1000


@dataclass(eq=False)
class Command(Generic[T]):
    """A step of work on one queue, for the actor to run inside a turn."""

    queue: str | None
    run: Callable[[Turn], Awaitable[T]]
    ids: Sequence[str] = ()
    """The events that it names, which the turn loads beforehand."""
    creates_queue: bool = False
    can_wait: bool = False
    """Schedules and bulk work give way while the store catches up, so that deliveries and acks need not."""
    cancels: bool = False
    answers_for_leases: bool = False
    """It need not wait for a queue that is changing, where the leases could end meanwhile."""
    is_dry_run: bool = False
    """It creates no queue, and runs on one that it would have created."""
    may_use_side: bool = False
    """It only adds or answers for the events of `ids`, so `SideWriter` may run it."""
    items: int = 0
    """How many events it carries beside those of `ids`."""
    expected_rows: int = 0
    """How many more it may touch. This only decides the order; the turn is charged for the real work."""
    continues: bool = False
    """An earlier step of its call has changed something."""

    abandoned: bool = False
    """Its caller has gone, or has been answered."""
    has_written: bool = False
    conflicts: int = 0
    cost: int = 0
    rank: tuple[float, int] = (0, 0)
    _answered: anyio.Event = field(default_factory=anyio.Event)
    _value: T | None = None
    _error: DuebellError | None = None

    @property
    def size(self) -> int:
        return len(self.ids) + self.items

    @cached_property
    def id_set(self) -> frozenset[str]:
        return frozenset(self.ids)

    def may_concern(self, other: "Command[object]") -> bool:
        """A cancel that names no ids goes by a tag. Another command that names none may derive events."""
        if self.ids and not other.ids:
            return any(map(is_derived, self.ids))
        return not (self.ids and self.id_set.isdisjoint(other.id_set))

    async def execute(self, turn: Turn) -> None:
        """The answer is kept until `reply`. If the turn is undone, this runs again."""
        staged = turn.rows_staged
        try:
            self._value, self._error = await self.run(turn), None
            await turn.react()
        except DuebellError as error:
            if turn.rows_staged > staged:
                raise  # A call that is refused must change nothing, so the turn has to be undone.
            self._error = error
        self.has_written = turn.rows_staged > staged

    def reply(self, error: DuebellError | None = None) -> None:
        if not self._answered.is_set():
            self._error = error or self._error
            self.abandoned = True
            self._answered.set()

    async def answer(self) -> T:
        try:
            await self._answered.wait()
        except BaseException:
            self.abandoned = True
            raise
        if self._error is not None:
            raise self._error
        return cast(T, self._value)


class Lane:
    """A weighted fair queue. Each queue's commands keep their order, and none waits for another's backlog.

    A command's rank is when it would end if all the queues that have commands were served at equal speed.
    Its cost is guessed from its request, and from what its queue's previous command really cost.
    """

    def __init__(self) -> None:
        self.waiting: list[tuple[tuple[float, int], Command[object]]] = []
        self.late: list[tuple[tuple[float, int], Command[object]]] | None = None
        """Unless it is None, commands gather here for the next turn."""
        self._held: defaultdict[str, list[Command[object]]] = defaultdict(list)
        self._unanswered: dict[str | None, dict[Command[object], None]] = {}
        self._last_costs: dict[str | None, int] = {}
        self._arrivals = count()
        self._virtual_time = 0.0
        self._count = self._items = self._sharers = 0

    @property
    def is_empty(self) -> bool:
        return not self._count

    def put(self, command: Command[object]) -> None:
        if not command.continues and (self._count >= MAX_WAITING or self._items >= MAX_WAITING_ITEMS):
            raise NotStarted("too many calls are waiting: send fewer at once, and try again")
        earlier = self._unanswered.setdefault(command.queue, {})
        start = max(self._virtual_time, next(reversed(earlier)).rank[0] if earlier else 0)
        command.cost = _COMMAND_ROWS + command.size + command.expected_rows
        command.cost += self._last_costs.get(command.queue, _UNKNOWN_ROWS)
        command.rank = start + command.cost, next(self._arrivals)
        earlier[command] = None
        self.put_back(command)

    def unanswered(self, queue: str | None) -> Iterable[Command[object]]:
        return self._unanswered.get(queue, ())

    def take(self, most: int) -> list[Command[object]]:
        """As many as one turn loads events for. Each must be passed to `put_back`, `hold` or `forget`."""
        taken: list[Command[object]] = []
        enough = self._items - _ITEMS_PER_TURN
        while self.waiting and self._items > enough and len(taken) < most:
            _, command = heappop(self.waiting)
            self._account(command, -1)
            if command.abandoned:
                self.forget(command)
            else:
                taken.append(command)
        return taken

    def put_back(self, command: Command[object]) -> None:
        heappush(self.waiting if self.late is None else self.late, (command.rank, command))
        self._account(command, 1)

    def remove(self, command: Command[object]) -> None:
        """As `take`, for this command."""
        for heap in (self.waiting, self.late or []):
            heap[:] = [entry for entry in heap if entry[1] is not command]
            heapify(heap)
        self._account(command, -1)

    def admit_late(self) -> None:
        for entry in self.late or ():
            heappush(self.waiting, entry)
        self.late = None

    def hold(self, queue: str, command: Command[object]) -> None:
        """Set it aside until `release`."""
        self._held[queue].append(command)
        self._account(command, 1)

    def release(self, is_free: Callable[[str], bool]) -> None:
        for queue in list(filter(is_free, self._held)):
            for command in self._held.pop(queue):
                heappush(self.waiting, (command.rank, command))

    def note_cost(self, command: Command[object], rows: int) -> None:
        self._last_costs[command.queue] = rows

    def forget(self, command: Command[object]) -> None:
        # A queue that has had its command early still has its share, so it counts until the lane is empty.
        self._sharers = max(self._sharers, len(self._unanswered))
        self._virtual_time += command.cost / self._sharers
        del (others := self._unanswered[command.queue])[command]
        if not others:
            del self._unanswered[command.queue]
        if not self._unanswered:
            self._sharers = 0

    def _account(self, command: Command[object], sign: int) -> None:
        self._count += sign
        self._items += sign * command.size


Taken = list[tuple[Lane, Command[object]]]
"""The commands that a turn must answer, each with the lane that it came from."""


class Inbox:
    def __init__(self) -> None:
        self.deferrable = Lane()
        self.urgent = Lane()
        self._wake = anyio.Event()
        self.refusal: str | None = None
        """Why no command is accepted, if none is."""

    def put(self, command: Command[Any]) -> None:
        if self.refusal is not None:
            raise NotStarted(self.refusal)
        # A cancel must not overtake a schedule that came before it.
        follows = command.cancels and any(map(command.may_concern, self.deferrable.unanswered(command.queue)))
        (self.deferrable if command.can_wait or follows else self.urgent).put(command)
        self._wake.set()

    def has_work(self, *, congested: bool) -> bool:
        if self.urgent.late or self.deferrable.late:
            return True
        return bool(self.urgent.waiting or (self.deferrable.waiting and not congested))

    def close_turn(self) -> None:
        """Commands that come from now on wait for `open_turn`."""
        for lane in (self.deferrable, self.urgent):
            lane.late = lane.late or []

    def open_turn(self) -> None:
        self.deferrable.admit_late()
        self.urgent.admit_late()

    def refuse(self, reason: str) -> None:
        """Fail all that wait, and all that come until `refusal` is cleared."""
        self.refusal = reason
        self.open_turn()
        for lane in (self.deferrable, self.urgent):
            lane.release(lambda _: True)
            while lane.waiting:
                for command in lane.take(MAX_WAITING):
                    command.reply(NotStarted(reason))
                    lane.forget(command)
        self._wake.set()

    def wake(self) -> None:
        self._wake.set()

    async def sleep(self, seconds: float) -> None:
        """Until a command or `wake` comes, or the time is up."""
        self._wake = anyio.Event()
        with anyio.move_on_after(seconds):
            await self._wake.wait()
