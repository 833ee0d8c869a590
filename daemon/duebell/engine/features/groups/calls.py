"""The calls that read groups and override their limits."""

from functools import partial

from duebell.engine.core.call import Call
from duebell.engine.core.turn import ROWS_PER_READ, Turn
from duebell.engine.features import audit
from duebell.engine.features.groups import records
from duebell.engine.features.intake import NO_GROUPS
from duebell.errors import InvalidRequest
from duebell.rules import groups as rules
from duebell.rules import rates
from duebell.times import read_rate, show_rate
from duebell.wire import groups as wire
from duebell.wire import requests
from duebell.wire.reading import in_field, read_cursor, write_cursor
from duebell_storage.groups import (
    LAST_OVERRIDDEN_MS,
    LAST_WITH_WORK_MS,
    LINES,
    THROTTLED,
    Group,
    Override,
    groups_of,
    name_in,
    record_id,
)
from duebell_storage.protocol import Query
from duebell_storage.records import Event, Position

_NO_OVERRIDE = Override(None, None, paused=False)


async def page(call: Call, request: wire.ListGroups) -> wire.GroupPage:
    query = Query(
        states=LINES,
        start=read_cursor(request.cursor),
        until_ms=LAST_OVERRIDDEN_MS if request.idle else LAST_WITH_WORK_MS,
        limit=requests.capped(request.limit),
    )

    async def step(turn: Turn) -> wire.GroupPage:
        await _prepare(turn, call.queue)
        found, following = await turn.page(groups_of(call.queue), query)
        groups = (await records.decoded(turn, found)).items()
        shown = [_view(turn, call.queue, *pair, record) for pair, record in zip(groups, found, strict=True)]
        return wire.GroupPage(shown, write_cursor(following))

    return await call.run(step, expected_rows=query.limit)


async def get(call: Call, request: wire.NamedGroup) -> wire.Group:
    async def step(turn: Turn) -> wire.Group:
        await _prepare(turn, call.queue)
        groups = await records.load(turn, call.queue, [request.id])
        return _view_of_loaded(turn, call.queue, request.id, groups[request.id])

    return await call.run(step)


async def put(call: Call, request: wire.SetGroup) -> wire.Group:
    rate = None if request.rate_limit is None else in_field("rate_limit", read_rate, request.rate_limit)
    override = Override(request.max_in_flight, rate and (rate.events, rate.period_ms), request.paused)
    return await _override(call, request.id, override, keeps_limits=request.keep_limits)


async def reset(call: Call, request: wire.NamedGroup) -> wire.Group:
    return await _override(call, request.id, _NO_OVERRIDE, keeps_limits=False)


async def apply_new_rate(call: Call) -> None:
    """After a reload: a throttled group's timer was set by the old rate, and may be hours away."""
    queue = call.queue

    async def step(turn: Turn, start: Position) -> Position | None:
        if not turn.store.queues[queue].has_groups:
            return None
        await turn.update_groups()
        query = Query(states=[THROTTLED], start=start, until_ms=LAST_WITH_WORK_MS, limit=ROWS_PER_READ)
        found, following = await turn.query(groups_of(queue), query)
        groups = await records.load(turn, queue, map(name_in, found))
        await records.save(turn, queue, groups, until_ms=turn.now.wall_ms)
        return following

    start: Position | None = (0, "")
    while start is not None:
        start = await call.run(partial(step, start=start), can_wait=True, expected_rows=ROWS_PER_READ)


async def _override(call: Call, name: str, asked: Override, *, keeps_limits: bool) -> wire.Group:
    queue = call.queue

    async def step(turn: Turn) -> wire.Group:
        await _prepare(turn, queue)
        if asked.max_in_flight not in (None, 1) and turn.store.queues[queue].ordered:
            raise InvalidRequest("max_in_flight: an ordered group has one event out at a time")
        groups = await records.load(turn, queue, [name])
        old = groups[name].override or _NO_OVERRIDE
        kept = old if keeps_limits else _NO_OVERRIDE
        new = Override(
            asked.max_in_flight or kept.max_in_flight, asked.rate_limit or kept.rate_limit, asked.paused
        )
        groups[name].override = None if new == _NO_OVERRIDE else new
        # Also if nothing has changed, since the group may still be waiting at a limit of an earlier config.
        await records.save(turn, queue, groups, until_ms=turn.now.wall_ms)
        if new != old:
            action = "pause_group" if new.paused else "set_group"
            if asked == _NO_OVERRIDE:
                action = "resume_group" if keeps_limits else "reset_group"
            audit.record(turn, queue, call.by, action, selection=f"group={name}")
        return _view_of_loaded(turn, queue, name, groups[name])

    return await call.run(step)


async def _prepare(turn: Turn, queue: str) -> None:
    if not turn.store.queues[queue].has_groups:
        raise InvalidRequest(NO_GROUPS)
    await turn.update_groups()


def _view_of_loaded(turn: Turn, queue: str, name: str, group: Group) -> wire.Group:
    return _view(turn, queue, name, group, turn.event(groups_of(queue), record_id(name)))


def _view(turn: Turn, queue: str, name: str, group: Group, record: Event | None) -> wire.Group:
    limits, now = rules.limits_of(group, records.policy_of(turn, queue)), turn.now
    due_ms = group.first and group.first[0]
    blocked_by = rules.blocked_by(group, limits)
    if blocked_by is None and group.current is not None and group.current[0] > now.wall_ms:
        blocked_by = "order"
    if (
        blocked_by is None
        and limits.rate_limit
        and not rates.room(group.window, limits.rate_limit, now.lease_ms)
    ):
        blocked_by = "rate_limit"
    if record is not None and record.state is THROTTLED and (record.finished_ms or 0) > now.lease_ms:
        blocked_by = blocked_by or "rate_limit"  # It may be the rate from before a restart.
    return wire.Group(
        group=name or None,
        scheduled=group.scheduled,
        in_flight=group.held,
        in_doubt=group.doubtful,
        next_due_ms=due_ms,
        lag_ms=0 if due_ms is None else max(0, now.wall_ms - due_ms),
        blocked_by=blocked_by if due_ms is not None and due_ms <= now.wall_ms else None,
        current=group.current and group.current[1],
        max_in_flight=1 if limits.ordered else limits.max_in_flight,
        rate_limit=limits.rate_limit and show_rate(limits.rate_limit),
        paused=group.override is not None and group.override.paused,
        overridden=group.override is not None,
    )
