"""Reading deadlines or series together with the states of the events that they have made."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from duebell.engine.core.call import Call
from duebell.engine.core.turn import ROWS_PER_READ, Turn
from duebell.engine.core.views import state_of
from duebell_storage.records import State

T = TypeVar("T")

_LONG_READS = "long reads of states"


async def read_with_states(
    call: Call, read: Callable[[Turn], Awaitable[tuple[T, list[str]]]], *, expected_rows: int = 0
) -> tuple[T, dict[str, State]]:
    """`read` gives a value and the ids of events. Those that its own turn has no room for are read later."""

    async def load(ids: list[str], done: int, turn: Turn) -> tuple[int, dict[str, State]]:
        found: dict[str, State] = {}
        while done < len(ids):
            await turn.load(call.queue, part := ids[done : done + ROWS_PER_READ])
            found.update((event.id, state_of(event)) for event in turn.events(call.queue, part))
            done += len(part)
            if turn.is_full:
                break
        return done, found

    async def read_if_short(turn: Turn) -> tuple[T, dict[str, State]] | None:
        value, ids = await read(turn)
        return (value, (await load(ids, 0, turn))[1]) if len(ids) <= ROWS_PER_READ else None

    async def begin(turn: Turn) -> tuple[T, list[str], int, dict[str, State]]:
        value, ids = await read(turn)
        done, found = await load(ids, 0, turn)
        return value, ids, done, found

    if short := await call.run(read_if_short, expected_rows=expected_rows):
        return short
    # A long read holds up to 30 MB from one turn to the next, so only one is under way at a time.
    # The first lock leaves each queue one place in the line, so that queues take turns.
    async with call.actor.locks.hold((_LONG_READS, call.queue)), call.actor.locks.hold(_LONG_READS):
        value, ids, done, states = await call.run(begin, expected_rows=expected_rows)
        while done < len(ids):
            done, more = await call.run(partial(load, ids, done), expected_rows=ROWS_PER_READ)
            states |= more
    return value, states
