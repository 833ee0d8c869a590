"""Counting a queue's events: those of a tag or a group, and the dead ones by kind of error."""

from collections import Counter
from collections.abc import Mapping
from functools import partial

import anyio

from duebell.engine.core.call import Call
from duebell.engine.core.turn import Turn
from duebell.engine.features.scans import Stopwatch, scanning
from duebell.engine.features.selection import LISTED, Selection, latest_error, selection_to_read
from duebell.errors import InvalidRequest
from duebell.wire import surveys
from duebell.wire.reading import BAD_CURSOR, read_cursor, write_cursor
from duebell.wire.surveys import EXAMPLES, ErrorKind
from duebell_storage.records import MAX_TIME_MS, Event, Position, State

_ENOUGH_KINDS = 500
"""An answer ends with the read that reaches this many."""
_COUNTED_PER_TURN = 2000
_CLOCK_CHECKS = 3


async def errors(call: Call, request: surveys.ListErrors) -> surveys.ErrorPage:
    before_ms, start = request.before_ms, read_cursor(None)
    if request.cursor:
        time, separator, position = request.cursor.partition("~")
        if not (time and separator and position):
            raise InvalidRequest(BAD_CURSOR)
        start = read_cursor(position)
        before_ms = read_cursor(time)[0] if before_ms is None else before_ms
    if before_ms is None:
        before_ms = await _next_millisecond(call)
    kinds: dict[str, ErrorKind] = {}
    async with scanning(call, Selection(states=[State.DEAD], before_ms=before_ms), start) as scan:
        async for events in scan:
            for event, (kind, pattern) in zip(events, await scan.kinds.of(events), strict=True):
                if kind not in kinds:
                    kinds[kind] = ErrorKind(kind, pattern, 0, 0, [], [])
                _add(kinds[kind], event)
            if len(kinds) >= _ENOUGH_KINDS:
                break
    cursor = scan.following and f"{before_ms}~{write_cursor(scan.following)}"
    return surveys.ErrorPage(sorted(kinds.values(), key=lambda kind: -kind.count), before_ms, cursor)


async def count(call: Call, request: surveys.Count) -> surveys.CountPage:
    selection = selection_to_read(request)
    selection.check(call.policy)
    start = read_cursor(request.cursor)

    async def stored(turn: Turn) -> surveys.CountPage:
        await turn.refresh(call.queue)
        return _page(turn.store.counts(call.queue), None)

    if not (selection.is_narrowed or selection.is_filtered):
        return await call.run(stored)
    counts: Counter[State] = Counter()
    if not selection.is_filtered:
        following: Position | None = start
        stopwatch = Stopwatch()
        while following is not None:
            query = selection.query(start=following, until_ms=MAX_TIME_MS, limit=_COUNTED_PER_TURN)
            some, following = await call.run(partial(Turn.count, queue=call.queue, query=query))
            counts.update(some)
            if stopwatch.is_up:
                break
        return _page(counts, following)
    async with scanning(call, selection, start) as scan:
        async for events in scan:
            counts.update([event.state for event in events])
    return _page(counts, scan.following)


def _page(counts: Mapping[State, int], following: Position | None) -> surveys.CountPage:
    shown = {state.value: counts[state] for state in LISTED if counts.get(state)}
    return surveys.CountPage(shown, write_cursor(following))


def _add(kind: ErrorKind, event: Event) -> None:
    kind.count += 1
    kind.latest_ms = max(kind.latest_ms, event.finished_ms or 0)
    if len(kind.ids) < EXAMPLES:
        kind.ids.append(event.id)
    if len(kind.errors) < EXAMPLES and (error := latest_error(event)) and error not in kind.errors:
        kind.errors.append(error)


async def _next_millisecond(call: Call) -> int:
    """Wait for the next millisecond and return it. It divides the events that are dead from later deaths."""

    async def now_ms(turn: Turn) -> int:
        return turn.now.wall_ms

    next_ms = await call.run(now_ms) + 1
    for _ in range(_CLOCK_CHECKS):  # A test's clock may stand still.
        await anyio.sleep(0.001)
        if await call.run(now_ms) >= next_ms:
            break
    return next_ms
