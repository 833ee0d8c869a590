"""Cancelling and retrying events: by id, by tag, or all of them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from duebell.engine.core.call import Call
from duebell.engine.core.turn import Turn
from duebell.engine.features import audit, events
from duebell.errors import InvalidRequest
from duebell.rules import once, scheduling
from duebell.wire import answers, requests
from duebell.wire.answers import Outcome, Result, Results
from duebell.wire.reading import BAD_CURSOR, read_cursor, write_cursor
from duebell_storage.protocol import Query
from duebell_storage.records import DOUBTFUL, HELD, Event, Position, State

_CANCELLABLE = (State.SCHEDULED, *HELD, *DOUBTFUL, State.DEAD)
_FEW = 100
_CURSOR = re.compile(r"([0-9]{1,19})~([0-9]{1,19})~(.+)")


class _Id(NamedTuple):
    id: str


class _Walk(NamedTuple):
    """How far a paged action has got. Its cursor carries this from one call to the next."""

    began_ms: int
    until_ms: int
    """The last due time when it began. Without this bound it could chase events that keep moving ahead."""
    start: Position


@dataclass(frozen=True)
class _Selection:
    ids: Sequence[str]
    matches: Callable[[Event, Turn], bool] | None = None
    """What was selected without a lock is checked again under it."""
    cursor: str | None = None

    @property
    def is_bulk(self) -> bool:
        return len(self.ids) > _FEW

    def targets(self, turn: Turn, queue: str, part: slice) -> list[_Id]:
        if (matches := self.matches) is None:
            return list(map(_Id, self.ids[part]))
        return [_Id(event.id) for event in turn.events(queue, self.ids[part]) if matches(event, turn)]


async def cancel(call: Call, request: requests.Cancel) -> Results:
    if (request.ids is None) == (request.tag is None):
        raise InvalidRequest("ids: give exactly one of `ids` and `tag`")
    if request.tag is not None and request.revision is not None:
        raise InvalidRequest("revision: goes with `ids`, not with `tag`")
    queue, selection = call.queue, await _select(call, request, _CANCELLABLE)

    async def step(turn: Turn, part: slice) -> list[Result]:
        rule = once.cancel if turn.policy(queue).once else scheduling.cancel
        targets = selection.targets(turn, queue, part)
        results = turn.apply(
            queue, targets, lambda old, target: rule(old, target.id, request.revision, turn.now)
        )
        return events.with_states(turn, queue, results)

    results = await call.run_each(
        selection.ids, step, creates_queue=True, cancels=True, can_wait=selection.is_bulk
    )
    return Results(results, selection.cursor is not None, selection.cursor)


async def delete(call: Call, request: requests.Delete) -> answers.Deleted:
    [result] = (await cancel(call, requests.Cancel([request.id], revision=request.revision))).results
    return answers.Deleted(result.outcome, result.state)


async def retry(call: Call, request: requests.RetryDead) -> Results:
    if (request.ids is not None) + (request.tag is not None) + request.all != 1:
        raise InvalidRequest("ids: give exactly one of `ids`, `tag` and `all`")
    queue, selection = call.queue, await _select(call, request, (State.DEAD,))

    async def step(turn: Turn, part: slice) -> list[Result]:
        targets = selection.targets(turn, queue, part)
        results = turn.apply(queue, targets, lambda stored, _: scheduling.retry(stored, turn.now))
        if ids := [result.id for result in results if result.outcome is Outcome.OK]:
            audit.record(turn, queue, call.by, "retry", ids)
        return results

    return Results(
        await call.run_each(selection.ids, step, can_wait=selection.is_bulk),
        selection.cursor is not None,
        selection.cursor,
    )


async def _select(
    call: Call, request: requests.Cancel | requests.RetryDead, states: Sequence[State]
) -> _Selection:
    """The ids that were given, or else the next 10,000 events that match."""
    if request.ids is not None:
        return _Selection(request.ids)
    tag, is_cancel = request.tag, isinstance(request, requests.Cancel)
    ids: dict[str, None] = {}

    async def step(walk: _Walk | None, turn: Turn) -> tuple[list[str], _Walk, Position | None]:
        if walk is None:
            walk = _Walk(turn.now.wall_ms, await turn.last_due_ms(call.queue, states, tag=tag) or 0, (0, ""))
        found: list[str] = []
        start: Position | None = walk.start
        while start is not None and not turn.is_full and (room := requests.MAX_ITEMS - len(ids) - len(found)):
            query = Query(states=states, tag=tag, start=start, until_ms=walk.until_ms, limit=room)
            page, start = await turn.query(call.queue, query)
            found += [event.id for event in page]
        return found, walk, start

    walk = _read_walk(request.cursor)
    while True:
        found, walk, start = await call.run(
            partial(step, walk), creates_queue=is_cancel, cancels=is_cancel, expected_rows=requests.MAX_ITEMS
        )
        ids.update(dict.fromkeys(found))
        if start is None or len(ids) == requests.MAX_ITEMS:
            break
        walk = walk._replace(start=start)

    def matches(event: Event, turn: Turn) -> bool:
        # An event that has died since a retry began may be one that this very retry revived.
        has_died_since = not is_cancel and walk.began_ms < (event.finished_ms or 0) <= turn.now.wall_ms
        return event.state in states and (tag is None or tag in event.all_tags()) and not has_died_since

    return _Selection(list(ids), matches, start and f"{walk.began_ms}~{walk.until_ms}~{write_cursor(start)}")


def _read_walk(cursor: str | None) -> _Walk | None:
    if not cursor:
        return None
    if (match := _CURSOR.fullmatch(cursor)) is None:
        raise InvalidRequest(BAD_CURSOR)
    return _Walk(int(match[1]), read_cursor(match[2])[0], read_cursor(match[3]))
