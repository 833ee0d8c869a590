"""Cancelling and retrying events: by id, by tag, or all of them."""

import re
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from duebell.engine.core.call import Call
from duebell.engine.core.turn import ROWS_PER_READ, Turn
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


Act = Callable[[Turn, list[_Id]], list[Result]]


async def cancel(call: Call, request: requests.Cancel) -> Results:
    if (request.ids is None) == (request.tag is None):
        raise InvalidRequest("ids: give exactly one of `ids` and `tag`")
    if request.tag is not None and request.revision is not None:
        raise InvalidRequest("revision: goes with `ids`, not with `tag`")

    def act(turn: Turn, targets: list[_Id]) -> list[Result]:
        rule = once.cancel if turn.policy(call.queue).once else scheduling.cancel
        results = turn.apply(
            call.queue, targets, lambda old, target: rule(old, target.id, request.revision, turn.now)
        )
        return events.with_states(turn, call.queue, results)

    return await _Action(call, act, _CANCELLABLE, is_cancel=True).run(request)


async def delete(call: Call, request: requests.Delete) -> answers.Deleted:
    [result] = (await cancel(call, requests.Cancel([request.id], revision=request.revision))).results
    return answers.Deleted(result.outcome, result.state)


async def retry(call: Call, request: requests.RetryDead) -> Results:
    if (request.ids is not None) + (request.tag is not None) + request.all != 1:
        raise InvalidRequest("ids: give exactly one of `ids`, `tag` and `all`")

    def act(turn: Turn, targets: list[_Id]) -> list[Result]:
        results = turn.apply(call.queue, targets, lambda stored, _: scheduling.retry(stored, turn.now))
        if ids := [result.id for result in results if result.outcome is Outcome.OK]:
            audit.record(turn, call.queue, call.by, "retry", ids)
        return results

    return await _Action(call, act, (State.DEAD,), is_cancel=False).run(request)


@dataclass(frozen=True)
class _Action:
    call: Call
    act: Act
    states: Sequence[State]
    """Of the events that it selects when it is given no ids."""
    is_cancel: bool

    async def run(self, request: requests.Cancel | requests.RetryDead) -> Results:
        if (ids := request.ids) is not None:
            return Results(await self._act_on(ids, lambda _, part: ids[part]))
        async with AsyncExitStack() as slot:
            selected, walk, following = await self._select(request.tag, _read_walk(request.cursor), slot)

            def still_matching(turn: Turn, part: slice) -> list[str]:
                """They were selected without a lock, so they are checked again under it."""
                found = turn.events(self.call.queue, selected[part])
                return [event.id for event in found if self._matches(event, request.tag, walk, turn)]

            results = await self._act_on(selected, still_matching)
        if following is None:
            return Results(results)
        return Results(results, True, f"{walk.began_ms}~{walk.until_ms}~{write_cursor(following)}")

    async def _act_on(self, ids: list[str], chosen: Callable[[Turn, slice], list[str]]) -> list[Result]:
        async def step(turn: Turn, part: slice) -> list[Result]:
            return self.act(turn, list(map(_Id, chosen(turn, part))))

        is_cancel = self.is_cancel
        return await self.call.run_each(
            ids, step, creates_queue=is_cancel, cancels=is_cancel, can_wait=len(ids) > _FEW
        )

    async def _select(
        self, tag: str | None, walk: _Walk | None, slot: AsyncExitStack
    ) -> tuple[list[str], _Walk, Position | None]:
        """The next 10,000 events that match, and where the rest start."""
        ids: dict[str, None] = {}
        is_long = False
        while True:
            found, walk, start = await self.call.run(
                partial(self._find, tag, walk, requests.MAX_ITEMS - len(ids)),
                creates_queue=self.is_cancel,
                cancels=self.is_cancel,
                expected_rows=ROWS_PER_READ,
            )
            ids.update(dict.fromkeys(found))
            if start is None or len(ids) == requests.MAX_ITEMS:
                return list(ids), walk, start
            walk = walk._replace(start=start)
            if not is_long:
                is_long = True
                await slot.enter_async_context(self.call.actor.long_selections)

    async def _find(
        self, tag: str | None, walk: _Walk | None, limit: int, turn: Turn
    ) -> tuple[list[str], _Walk, Position | None]:
        queue = self.call.queue
        if walk is None:
            walk = _Walk(turn.now.wall_ms, await turn.last_due_ms(queue, self.states, tag=tag) or 0, (0, ""))
        query = Query(states=self.states, tag=tag, start=walk.start, until_ms=walk.until_ms, limit=limit)
        page, following = await turn.query(queue, query)
        return [event.id for event in page], walk, following

    def _matches(self, event: Event, tag: str | None, walk: _Walk, turn: Turn) -> bool:
        # An event that has died since a retry began may be one that this very retry revived.
        has_died_since = not self.is_cancel and walk.began_ms < (event.finished_ms or 0) <= turn.now.wall_ms
        return event.state in self.states and (tag is None or tag in event.all_tags()) and not has_died_since


def _read_walk(cursor: str | None) -> _Walk | None:
    if not cursor:
        return None
    if (match := _CURSOR.fullmatch(cursor)) is None:
        raise InvalidRequest(BAD_CURSOR)
    return _Walk(int(match[1]), read_cursor(match[2])[0], read_cursor(match[3]))
