"""Reading groups, and putting each in the line where it belongs."""

from collections.abc import Iterable, Mapping

from duebell.engine.core.turn import Turn
from duebell.engine.core.views import text_of
from duebell.rules import groups as rules
from duebell.rules.policy import GroupPolicy
from duebell_storage.groups import READY, Group, as_record, decode_group, groups_of, name_in, record_id
from duebell_storage.records import Event


def policy_of(turn: Turn, queue: str) -> GroupPolicy:
    """A daemon whose config is out of date delivers nothing from the queue, but may change its events."""
    policy, ordered = turn.policy(queue).groups, turn.store.queues[queue].ordered
    return policy if policy is not None and policy.ordered == ordered else GroupPolicy(ordered=ordered)


async def load(turn: Turn, queue: str, names: Iterable[str]) -> dict[str, Group]:
    """Lock these groups, and return them in the order given. One that has no record is empty."""
    hidden, ids = groups_of(queue), {record_id(name): name for name in names}
    await turn.load(hidden, [id for id in ids if turn.event(hidden, id) is None])
    found = await decoded(turn, turn.events(hidden, ids))
    return {name: found.get(name) or Group() for name in ids.values()}


async def awaited_in(turn: Turn, queue: str, name: str) -> list[Event]:
    """The event whose retry this ordered group waits for, if there is one. It is loaded."""
    await turn.update_groups()
    group = (await load(turn, queue, [name]))[name]
    if group.current is None or group.held:
        return []
    await turn.load(queue, ids := [group.current[1]])
    return turn.events(queue, ids)


async def decoded(turn: Turn, records: list[Event]) -> dict[str, Group]:
    whole = await turn.load_documents(records)
    return {name_in(record): decode_group(text_of(record.payload)) for record in whole}


async def find_firsts(turn: Turn, queue: str, groups: Mapping[str, Group]) -> None:
    if starts := {name: g.first for name, g in groups.items() if not g.is_first_known and g.first}:
        for name, places in (await turn.first_in_groups(queue, starts, limit=1)).items():
            groups[name].first, groups[name].is_first_known = places[0] if places else None, True


async def save(
    turn: Turn, queue: str, groups: Mapping[str, Group], *, until_ms: int, were_served: bool = False
) -> None:
    """Each was loaded or taken. One that is ready keeps its place in line, unless it has had its turn."""
    await find_firsts(turn, queue, groups)
    hidden, policy, now = groups_of(queue), policy_of(turn, queue), turn.now
    changed: dict[str, Event | None] = {}
    for (name, group), ticket in zip(groups.items(), turn.tickets.issue(now, len(groups)), strict=True):
        old = turn.event(hidden, id := record_id(name))
        if (place := rules.line_of(group, rules.limits_of(group, policy), now, until_ms)) is None:
            if old is not None:
                changed[id] = None
            continue
        line, timer = place
        if line is READY:
            keeps_place = not were_served and old is not None and old.state is READY
            timer = (old and old.finished_ms) or 0 if keeps_place else ticket
        changed[id] = as_record(name, group, line, timer)
    turn.put(hidden, changed)
    turn.touched[queue] = None
