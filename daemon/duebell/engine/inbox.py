"""Commands that wait for the actor."""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import anyio

from duebell.errors import DuebellError, NotStarted

if TYPE_CHECKING:
    from duebell.engine.turn import Turn

T = TypeVar("T")

MAX_WAITING = 4096
MAX_WAITING_IDS = 100_000
_IDS_PER_TURN = 5000
_COMMANDS_PER_TURN = 256


@dataclass(eq=False)
class Command(Generic[T]):
    """Work on one queue, for the actor to run inside a turn."""

    queue: str | None
    run: Callable[["Turn"], Awaitable[T]]
    ids: Sequence[str] = ()
    """The events that it names, which the turn loads beforehand."""
    creates_queue: bool = True
    adds_events: bool = False
    """Such commands give way while the store catches up, so that deliveries need not."""
    cancels: bool = False
    is_dry_run: bool = False
    """It creates no queue, and runs on one that it would have created."""
    weight: int = 0
    """For events that it handles beside those of `ids`."""
    abandoned: bool = False
    """Its caller has gone, or has been answered."""
    conflicts: int = 0
    answered: anyio.Event = field(default_factory=anyio.Event)
    _value: T | None = None
    _error: DuebellError | None = None

    @property
    def size(self) -> int:
        return len(self.ids) + self.weight

    @cached_property
    def id_set(self) -> frozenset[str]:
        return frozenset(self.ids)

    def concerns(self, other: "Command[object]") -> bool:
        """One that names no ids goes by a tag, and may concern any."""
        return self.queue == other.queue and not (self.ids and self.id_set.isdisjoint(other.id_set))

    async def execute(self, turn: "Turn") -> None:
        """Keep the answer back, until `reply`. It runs again if its turn does."""
        try:
            self._value, self._error = await self.run(turn), None
        except DuebellError as error:
            self._error = error

    def reply(self, error: DuebellError | None = None) -> None:
        self._error = error or self._error
        self.abandoned = True
        self.answered.set()

    async def answer(self) -> T:
        try:
            await self.answered.wait()
        except BaseException:
            self.abandoned = True
            raise
        if self._error is not None:
            raise self._error
        return cast(T, self._value)


class Lane:
    def __init__(self) -> None:
        self.commands: deque[Command[object]] = deque()
        self._ids = 0

    def put(self, command: Command[object]) -> None:
        if len(self.commands) >= MAX_WAITING or self._ids >= MAX_WAITING_IDS:
            raise NotStarted("too many calls are waiting: send fewer at once, and try again")
        self.commands.append(command)
        self._ids += command.size

    def put_back(self, commands: Sequence[Command[object]]) -> None:
        self.commands.extendleft(reversed(commands))
        self._ids += sum(command.size for command in commands)

    def take(self) -> list[Command[object]]:
        """One turn's worth, less those whose callers have gone."""
        taken: list[Command[object]] = []
        enough = self._ids - _IDS_PER_TURN
        while self.commands and self._ids > enough and len(taken) < _COMMANDS_PER_TURN:
            command = self.commands.popleft()
            self._ids -= command.size
            if not command.abandoned:
                taken.append(command)
        return taken


class Inbox:
    def __init__(self) -> None:
        self.adding = Lane()
        self.urgent = Lane()
        self._wake = anyio.Event()
        self.refusal: str | None = None
        """Why no command is accepted, if none is."""

    def put(self, command: Command[Any]) -> None:
        if self.refusal is not None:
            raise NotStarted(self.refusal)
        # A cancel must not overtake a schedule that came before it.
        slowed = command.adds_events or (command.cancels and any(map(command.concerns, self.adding.commands)))
        (self.adding if slowed else self.urgent).put(command)
        self._wake.set()

    def put_back(self, commands: Sequence[Command[object]]) -> None:
        """They ran in one turn, and so in the lane that runs first they keep their order."""
        self.adding.put_back(commands)

    def has_work(self, *, congested: bool) -> bool:
        return bool(self.urgent.commands or (self.adding.commands and not congested))

    def refuse(self, reason: str) -> None:
        """Fail all that wait, and all that come until `refusal` is cleared."""
        self.refusal = reason
        while self.has_work(congested=False):
            for command in self.adding.take() + self.urgent.take():
                command.reply(NotStarted(reason))
        self._wake.set()

    def wake(self) -> None:
        self._wake.set()

    async def sleep(self, seconds: float) -> None:
        """Until a command or `wake` comes, or the time is up."""
        self._wake = anyio.Event()
        with anyio.move_on_after(seconds):
            await self._wake.wait()
