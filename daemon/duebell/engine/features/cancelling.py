"""Cancelling and retrying events: by id, by tag, by group, or all of them."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from duebell.engine.core.actor import LONG_SELECTIONS
from duebell.engine.core.call import Call
from duebell.engine.core.turn import ROWS_PER_READ, Turn
from duebell.engine.features import audit, events
from duebell.engine.features.scans import Kinds
from duebell.engine.features.selection import Selection, latest_error
from duebell.errors import InvalidRequest
from duebell.rules import once, scheduling
from duebell.wire import answers, requests
from duebell.wire.answers import Outcome, Result, Results
from duebell.wire.reading import BAD_CURSOR, read_cursor, write_cursor
from duebell_storage.records import DOUBTFUL, HELD, Event, Occurrence, Position, State

_CANCELLABLE = (State.SCHEDULED, *HELD, *DOUBTFUL, State.DEAD)
_CANCEL_NOTED = (Outcome.CANCELLED, Outcome.CANCELLED_IN_FLIGHT, Outcome.TOO_LATE)
_FEW = 100
_CURSOR = re.compile(r"([cr])([0-9])~([0-9]{1,19})~([0-9]{1,19})~(.+)")
_START: Position = (0, "")
_MOST_PASSES = 5
"""A cancel walks again until a single read covers what is left. Only a busy producer keeps it from that."""


class _Id(NamedTuple):
    id: str


class _Walk(NamedTuple):
    """How far a paged action has got. Its cursor carries this from one call to the next."""

    passes: int = 0
    began_ms: int = 0
    until_ms: int = 0
    """The last due time when it began. Without this bound it could chase events that keep moving ahead."""
    start: Position = _START


class _Dead(NamedTuple):
    """These sort into the order that an ordered group had. Its arrival numbers restart when it is empty."""

    first_due_ms: int
    finished_ms: int
    arrival: int
    id: str


class _Found(NamedTuple):
    """What one read has found."""

    events: list[Event]
    rows: int
    """How many it read, including those that the filters left out."""
    is_sorted_later: bool
    """A retry in ordered groups must sort the events of all its reads."""
    walked: _Walk
    following: _Walk | None


_Errors = dict[str, str] | None
"""By id, the errors that were found to be of the kind asked for. None if any kind will do."""
Act = Callable[[Turn, list[_Id]], list[Result]]


async def cancel(call: Call, request: requests.Cancel) -> Results:
    selection = Selection(states=_CANCELLABLE, tag=request.tag, group=request.group)
    selection.check(call.policy)
    if (request.ids is not None) + selection.is_narrowed + request.all != 1:
        raise InvalidRequest("ids: give exactly one of `ids`, `tag`, `group` and `all`")
    if request.ids is None and request.revision is not None:
        raise InvalidRequest("revision: goes with `ids`, not with `tag`, `group` or `all`")

    def act(turn: Turn, targets: list[_Id]) -> list[Result]:
        rule = once.cancel if turn.policy(call.queue).once else scheduling.cancel
        results = turn.apply(
            call.queue,
            targets,
            lambda old, target: rule(old, target.id, request.revision, turn.now),
            dry_run=request.dry_run,
        )
        is_audited = request.ids is None and not request.dry_run
        if is_audited and (ids := [result.id for result in results if result.outcome in _CANCEL_NOTED]):
            audit.record(turn, call.queue, call.by, "cancel", ids, selection=str(selection))
        return events.with_states(turn, call.queue, results)

    creates_queue = not (request.all or request.dry_run)
    return await _Action(call, request, act, selection, creates_queue).run()


async def delete(call: Call, request: requests.Delete) -> answers.Deleted:
    [result] = (await cancel(call, requests.Cancel([request.id], revision=request.revision))).results
    return answers.Deleted(result.outcome, result.state)


async def retry(call: Call, request: requests.RetryDead) -> Results:
    selection = Selection(
        states=[State.DEAD],
        tag=request.tag,
        group=request.group,
        error=request.error,
        since_ms=request.since_ms,
        before_ms=request.before_ms,
        error_kind=request.error_kind,
    )
    selection.check(call.policy)
    if request.ids is not None and (request.error is not None or request.since_ms is not None):
        raise InvalidRequest("ids: `error` and `since_ms` go with `tag`, `group` or `all`, or by themselves")
    ways = (request.ids is not None) + selection.is_narrowed + request.all
    if ways > 1 or not (ways or selection.is_filtered):
        raise InvalidRequest("ids: give exactly one of `ids`, `tag`, `group` and `all`")
    described = str(selection) if request.ids is None or selection.is_filtered else None
    of_kind = await _named_of_kind(call, request.ids or [], request.error_kind)

    def rule(turn: Turn, stored: Event | None, _: _Id) -> tuple[Event | None, Outcome]:
        dead = [stored] if request.ids and stored is not None and stored.state is State.DEAD else []
        if dead and not _of_same_errors(selection.filter(turn, dead), of_kind):
            return stored, Outcome.STALE
        return scheduling.retry(stored, turn.now)

    def act(turn: Turn, targets: list[_Id]) -> list[Result]:
        results = turn.apply(call.queue, targets, partial(rule, turn), dry_run=request.dry_run)
        if not request.dry_run and (ids := [result.id for result in results if result.outcome is Outcome.OK]):
            audit.record(turn, call.queue, call.by, "retry", ids, selection=described)
        return results

    return await _Action(call, request, act, selection, creates_queue=False).run()


async def _named_of_kind(call: Call, ids: list[str], kind: str | None) -> _Errors:
    async def read(some: list[str], turn: Turn) -> list[Event]:
        return turn.events(call.queue, some)

    if kind is None:
        return None
    kinds = Kinds(call)
    errors: dict[str, str] = {}
    for start in range(0, len(ids), _FEW):
        some = ids[start : start + _FEW]
        found = await kinds.keep(await call.run(partial(read, some), some), kind)
        errors |= {event.id: latest_error(event) for event in found}
    return errors


def _of_same_errors(found: list[Event], errors: _Errors) -> list[Event]:
    return found if errors is None else [e for e in found if errors.get(e.id) == latest_error(e)]


@dataclass(frozen=True)
class _Action:
    call: Call
    request: requests.Cancel | requests.RetryDead
    act: Act
    selection: Selection
    """It applies when the request has no ids."""
    creates_queue: bool

    @property
    def is_cancel(self) -> bool:
        return isinstance(self.request, requests.Cancel)

    @property
    def is_real_cancel(self) -> bool:
        return self.is_cancel and not self.request.dry_run

    async def run(self) -> Results:
        if (ids := self.request.ids) is not None:
            return Results(await self._act_on(ids, lambda _, part: ids[part]))
        walk: _Walk | None = self._read_cursor(self.request.cursor)
        results: list[Result] = []
        to_revive: list[_Dead] = []
        room = requests.MAX_ITEMS
        kinds, kind = Kinds(self.call), self.selection.error_kind
        errors: _Errors = None if kind is None else {}
        async with AsyncExitStack() as slot:
            while walk is not None and room:
                found = await self._run(partial(self._find, walk, room))
                selected = await kinds.keep(found.events, kind)
                if errors is not None:
                    errors |= {event.id: latest_error(event) for event in selected}
                if found.is_sorted_later:
                    to_revive += [
                        _Dead(e.first_due_ms, e.finished_ms or 0, e.arrival or 0, e.id) for e in selected
                    ]
                else:
                    results += await self._act_if_matching([e.id for e in selected], found.walked, errors)
                if (walk := found.following) is not None and room == requests.MAX_ITEMS:
                    await slot.enter_async_context(self._place_in_line())
                room -= max(1, found.rows)
            if in_order := [each.id for each in sorted(to_revive)]:
                results += await self._act_if_matching(in_order, found.walked, errors)
        return Results(results) if walk is None else Results(results, True, self._write_cursor(walk))

    @asynccontextmanager
    async def _place_in_line(self) -> AsyncIterator[None]:
        """Queues take turns. A cancel races deliveries, so it has a line apart from retries and dry runs."""
        actor, line = self.call.actor, ("a long selection", self.call.queue, self.is_real_cancel)
        # A line may fill every place. With fewer, a crowd on one queue makes other queues' events later.
        async with actor.locks.hold(line, LONG_SELECTIONS), actor.long_selections:
            yield

    async def _run(self, step: Callable[[Turn], Awaitable[_Found]]) -> _Found:
        return await self.call.run(
            step, creates_queue=self.creates_queue, cancels=self.is_cancel, expected_rows=ROWS_PER_READ
        )

    async def _act_on(self, ids: list[str], chosen: Callable[[Turn, slice], list[str]]) -> list[Result]:
        async def step(turn: Turn, part: slice) -> list[Result]:
            return self.act(turn, list(map(_Id, chosen(turn, part))))

        return await self.call.run_each(
            ids, step, creates_queue=self.creates_queue, cancels=self.is_cancel, can_wait=len(ids) > _FEW
        )

    async def _act_if_matching(self, ids: list[str], walk: _Walk, errors: _Errors) -> list[Result]:
        return await self._act_on(ids, partial(self._still_matching, ids, walk, errors))

    async def _find(self, walk: _Walk, limit: int, turn: Turn) -> _Found:
        queue, is_first_read = self.call.queue, walk.start == _START
        if is_first_read:
            until_ms = await self.selection.last_due_ms(turn, queue) or 0
            walk = walk._replace(began_ms=turn.now.wall_ms, until_ms=until_ms)
        query = self.selection.query(start=walk.start, until_ms=walk.until_ms, limit=limit)
        page, following = await turn.query(queue, query)
        is_sorted_later = not self.is_cancel and turn.store.queues[queue].ordered
        found = _Found(self.selection.filter(turn, page), len(page), is_sorted_later, walk, None)
        if following is not None:
            return found._replace(following=walk._replace(start=following))
        # Between two reads, a fail or a reschedule can move an event past the bound or behind the walk.
        may_have_missed = self.is_real_cancel and not is_first_read and walk.passes + 1 < _MOST_PASSES
        return found._replace(following=_Walk(walk.passes + 1)) if may_have_missed else found

    def _still_matching(
        self, ids: list[str], walk: _Walk, errors: _Errors, turn: Turn, part: slice
    ) -> list[str]:
        """They were selected without a lock, so they are checked again under it."""
        found = turn.events(self.call.queue, ids[part])
        found = _of_same_errors(self.selection.recheck(turn, found), errors)
        if not self.is_cancel:
            # An event that has died since a retry began may be one that this very retry revived.
            return [e.id for e in found if not walk.began_ms < (e.finished_ms or 0) <= turn.now.wall_ms]
        if self.request.all:
            # Cancelling a series' next occurrence stores the one after it, which the walk would meet again.
            found = [
                e for e in found if not (isinstance(e.origin, Occurrence) and e.first_due_ms > walk.began_ms)
            ]
        return [event.id for event in found if not walk.passes or _may_have_escaped(event)]

    def _write_cursor(self, walk: _Walk) -> str:
        return f"{self._letter}{walk.passes}~{walk.began_ms}~{walk.until_ms}~{write_cursor(walk.start)}"

    def _read_cursor(self, cursor: str | None) -> _Walk:
        if not cursor:
            return _Walk()
        if (match := _CURSOR.fullmatch(cursor)) is None or match[1] != self._letter:
            raise InvalidRequest(BAD_CURSOR)
        return _Walk(int(match[2]), int(match[3]), read_cursor(match[4])[0], read_cursor(match[5]))

    @property
    def _letter(self) -> str:
        return "c" if self.is_cancel else "r"


def _may_have_escaped(event: Event) -> bool:
    """Whether it has moved since it was scheduled. One that has not must be newer than the cancel."""
    if event.gate is not None and event.gate.cancel_requested:
        return False
    return event.asked_ms is not None or bool(event.history) or bool(event.gate and event.gate.amends)
