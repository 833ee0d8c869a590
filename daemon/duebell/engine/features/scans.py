"""Reading through many events in short turns, for as long as one call should take."""

import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial

from duebell.engine.core.call import Call
from duebell.engine.core.turn import Turn
from duebell.engine.features.selection import Selection, latest_error
from duebell.rules.error_kinds import kind_of, pattern_of, without_id
from duebell_storage.documents import total_bytes
from duebell_storage.records import MAX_TIME_MS, Event, Position

CALL_S = 0.5
"""After this long a call answers with what it has, and a cursor."""

_FEWEST_ROWS, _MOST_ROWS = 100, 500
_BYTES_PER_READ = 2**20
_MOST_REMEMBERED = 10_000
_WORK_S = 0.004
_PLACES_PER_QUEUE = 2
"""A queue that is busy or changing cannot take every place, and one slow scan does not hold up its queue."""


class Stopwatch:
    def __init__(self, seconds: float | None = None) -> None:
        """By default it runs for as long as one call should take."""
        self._ends_at = time.monotonic() + (CALL_S if seconds is None else seconds)

    @property
    def is_up(self) -> bool:
        return time.monotonic() >= self._ends_at


class Kinds:
    """Finds the kind of each event's error. That can be slow, so it runs outside turns, with pauses."""

    def __init__(self, call: Call) -> None:
        self._pacer = call.pacer()
        self._known: dict[str, tuple[str, str]] = {}

    async def of(self, events: Iterable[Event]) -> list[tuple[str, str]]:
        """Each event's kind and pattern."""
        if len(known := self._known) > _MOST_REMEMBERED:
            known.clear()
        found, stopwatch = [], Stopwatch(_WORK_S)
        for event in events:
            if (text := without_id(latest_error(event), event.id)) not in known:
                known[text] = kind_of(pattern := pattern_of(text)), pattern
            found.append(known[text])
            if stopwatch.is_up:
                await self._pacer.pause()
                stopwatch = Stopwatch(_WORK_S)
        return found

    async def keep(self, events: list[Event], kind: str | None) -> list[Event]:
        if kind is None:
            return events
        return [event for event, (own, _) in zip(events, await self.of(events), strict=True) if own == kind]


class Scan:
    """Yields the selected events of each read, without their documents. They are not locked."""

    def __init__(self, call: Call, selection: Selection, start: Position, until_ms: int) -> None:
        self.following: Position | None = start
        self.kinds = Kinds(call)
        self._call = call
        self._selection = selection
        self._until_ms = until_ms
        self._stopwatch = Stopwatch()
        self._rows = _FEWEST_ROWS
        self._has_read = False

    def __aiter__(self) -> AsyncIterator[list[Event]]:
        return self

    async def __anext__(self) -> list[Event]:
        if self.following is None or (self._has_read and self._stopwatch.is_up):
            raise StopAsyncIteration
        step = partial(self._read, self.following)
        events, self.following, self._rows = await self._call.run(step, expected_rows=self._rows)
        self._has_read = True
        return await self.kinds.keep(events, self._selection.error_kind)

    async def _read(self, start: Position, turn: Turn) -> tuple[list[Event], Position | None, int]:
        """Also returns how many to read next: tracebacks can make each event a hundred times as large."""
        query = self._selection.query(start=start, until_ms=self._until_ms, limit=self._rows)
        events, following = await turn.query(self._call.queue, query)
        fitting = _BYTES_PER_READ * len(events) // max(total_bytes(events), 1)
        rows = min(max(fitting, _FEWEST_ROWS), _MOST_ROWS)
        return self._selection.filter(turn, events), following, rows


@asynccontextmanager
async def scanning(
    call: Call, selection: Selection, start: Position, until_ms: int = MAX_TIME_MS
) -> AsyncIterator[Scan]:
    """Waits until few enough scans are under way. The wait does not count as the call's time."""
    async with call.actor.locks.hold(("a scan of", call.queue), _PLACES_PER_QUEUE), call.actor.scans:
        yield Scan(call, selection, start, until_ms)
