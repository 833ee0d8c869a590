"""Keeping groups true where events are written without a turn: in a restore and in a repair."""

from collections.abc import Iterable

from duebell.engine.core.views import text_of
from duebell_storage.groups import Group, as_unchecked_record, decode_group, groups_of, name_in, record_id
from duebell_storage.protocol import Store
from duebell_storage.records import HELD, PENDING, Ending, Event, State


async def recount(store: Store, queue: str, removed: Iterable[Event], added: Iterable[Event]) -> None:
    if not store.queues[queue].has_groups:
        return
    old, new = ([event for event in events if event.state in PENDING] for events in (removed, added))
    if not (names := {event.group or "" for event in (*old, *new)}):
        return
    stored = await store.load(hidden := groups_of(queue), list(map(record_id, names)))
    groups = {name: Group() for name in names}
    for record in await store.load_documents(list(stored.values())):
        groups[name_in(record)] = decode_group(text_of(record.payload))
    for event in old:
        groups[event.group or ""].remove(event)
    for event in new:
        (group := groups[event.group or ""]).add(event)
        if event.arrival is not None:
            group.arrivals = max(group.arrivals, event.arrival)
            if group.current is None and _has_gone_out(event):
                group.current = event.due_ms, event.id
    changed = (as_unchecked_record(name, group) for name, group in groups.items())
    store.stage(hidden, stored, {record.id: record for record in changed})


def without_events(record: Event) -> Event | None:
    """What `recount` cannot learn from a group's events. None if there is nothing."""
    old = decode_group(text_of(record.payload))
    if old.override is None:
        return None
    return as_unchecked_record(name_in(record), Group(override=old.override))


def _has_gone_out(pending: Event) -> bool:
    if pending.gate is not None and pending.gate.restored_from is State.DEAD:
        return False
    # A snooze uses no attempt, but it moves the due time.
    is_snoozed = pending.ending is Ending.RELEASED and pending.asked_ms is not None
    return pending.state in HELD or pending.attempt > 0 or is_snoozed
