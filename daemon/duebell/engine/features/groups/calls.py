"""The calls that read groups and override their limits."""

from duebell.engine.core.call import Call
from duebell.engine.core.turn import Turn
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
from duebell_storage.groups import LAST_OVERRIDDEN_MS, LAST_WITH_WORK_MS, LINES, Group, Override, groups_of
from duebell_storage.protocol import Query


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
        groups = await records.decoded(turn, found)
        shown = [_view(turn, call.queue, name, group) for name, group in groups.items()]
        return wire.GroupPage(shown, write_cursor(following))

    return await call.run(step, expected_rows=query.limit)


async def get(call: Call, request: wire.NamedGroup) -> wire.Group:
    async def step(turn: Turn) -> wire.Group:
        await _prepare(turn, call.queue)
        groups = await records.load(turn, call.queue, [request.id])
        return _view(turn, call.queue, request.id, groups[request.id])

    return await call.run(step)


async def put(call: Call, request: wire.SetGroup) -> wire.Group:
    rate = None if request.rate_limit is None else in_field("rate_limit", read_rate, request.rate_limit)
    is_empty = request.max_in_flight is None and rate is None and not request.paused
    override = Override(request.max_in_flight, rate and (rate.events, rate.period_ms), request.paused)
    return await _override(call, request.id, None if is_empty else override)


async def reset(call: Call, request: wire.NamedGroup) -> wire.Group:
    return await _override(call, request.id, None)


async def _override(call: Call, name: str, override: Override | None) -> wire.Group:
    queue = call.queue

    async def step(turn: Turn) -> wire.Group:
        await _prepare(turn, queue)
        if override and override.max_in_flight not in (None, 1) and turn.store.queues[queue].ordered:
            raise InvalidRequest("max_in_flight: an ordered group has one event out at a time")
        groups = await records.load(turn, queue, [name])
        if groups[name].override != override:
            groups[name].override = override
            await records.save(turn, queue, groups, until_ms=turn.now.wall_ms)
            action = "reset_group" if override is None else "pause_group" if override.paused else "set_group"
            audit.record(turn, queue, call.by, action, selection=f"group={name}")
        return _view(turn, queue, name, groups[name])

    return await call.run(step)


async def _prepare(turn: Turn, queue: str) -> None:
    if not turn.store.queues[queue].has_groups:
        raise InvalidRequest(NO_GROUPS)
    await turn.update_groups()


def _view(turn: Turn, queue: str, name: str, group: Group) -> wire.Group:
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
