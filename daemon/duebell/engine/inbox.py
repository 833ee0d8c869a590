"""Commands that wait for the actor."""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, TypeVar, cast

import anyio

from duebell.errors import DuebellError, Unavailable

if TYPE_CHECKING:
    from duebell.engine.turn import Turn

T = TypeVar("T")

MAX_WAITING = 4096
MAX_WAITING_IDS = 100_000
_IDS_PER_TURN = 5000
_COMMANDS_PER_TURN = 256


@dataclass(eq=False, slots=True)
class Command(Generic[T]):
    """Work on one queue, for the actor to run inside a turn."""

    queue: str | None
    run: Callable[["Turn"], Awaitable[T]]
    ids: Sequence[str] = ()
    """The events that it names, which the turn loads beforehand."""
    creates_queue: bool = True
    adds_events: bool = False
    """Such commands give way while the store catches up, so that deliveries need not."""
    abandoned: bool = False
    answered: anyio.Event = field(default_factory=anyio.Event)
    _value: T | None = None
    _error: DuebellError | None = None

    async def execute(self, turn: "Turn") -> None:
        """Keep the answer back, until `reply`."""
        try:
            self._value = await self.run(turn)
        except DuebellError as error:
            self._error = error

    def reply(self, error: DuebellError | None = None) -> None:
        self._error = error or self._error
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


class Inbox:
    def __init__(self) -> None:
        self._urgent: deque[Command[object]] = deque()
        self._adding: deque[Command[object]] = deque()
        self._wake = anyio.Event()
        self._waiting_ids = {False: 0, True: 0}
        self.refusal: str | None = None
        """Why no command is accepted, if none is."""

    def put(self, command: Command[T]) -> None:
        if self.refusal is not None:
            raise Unavailable(self.refusal)
        lane = self._adding if command.adds_events else self._urgent
        if len(lane) >= MAX_WAITING or self._waiting_ids[command.adds_events] >= MAX_WAITING_IDS:
            raise Unavailable("too many calls are waiting: send fewer at once, and try again")
        lane.append(cast(Command[object], command))
        self._waiting_ids[command.adds_events] += len(command.ids)
        self._wake.set()

    def has_work(self, *, congested: bool) -> bool:
        return bool(self._urgent or (self._adding and not congested))

    def take(self, *, congested: bool) -> list[Command[object]]:
        """One turn's worth from each lane, less those whose callers have gone."""
        return self._take(self._urgent) if congested else self._take(self._urgent) + self._take(self._adding)

    def put_back(self, commands: Sequence[Command[object]]) -> None:
        for command in reversed(commands):
            (self._adding if command.adds_events else self._urgent).appendleft(command)
            self._waiting_ids[command.adds_events] += len(command.ids)

    def refuse(self, reason: str) -> None:
        """Fail all that wait, and all that come until `refusal` is cleared."""
        self.refusal = reason
        while self._urgent or self._adding:
            for command in self.take(congested=False):
                command.reply(Unavailable(reason))
        self._wake.set()

    def wake(self) -> None:
        self._wake.set()

    async def sleep(self, seconds: float) -> None:
        """Until a command or `wake` comes, or the time is up."""
        self._wake = anyio.Event()
        with anyio.move_on_after(seconds):
            await self._wake.wait()

    def _take(self, lane: deque[Command[object]]) -> list[Command[object]]:
        taken: list[Command[object]] = []
        ids = 0
        while lane and ids < _IDS_PER_TURN and len(taken) < _COMMANDS_PER_TURN:
            command = lane.popleft()
            self._waiting_ids[command.adds_events] -= len(command.ids)
            if not command.abandoned:
                taken.append(command)
                ids += len(command.ids)
        return taken
