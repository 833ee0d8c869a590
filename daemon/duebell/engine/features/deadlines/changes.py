"""Changing deadlines together with their reminders, inside one turn."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from duebell.engine.core.records import Record, Table
from duebell.engine.core.turn import Obstacle, Turn
from duebell.engine.features.deadlines.intake import Asked, Definition
from duebell.errors import InvalidRequest
from duebell.rules import once, reminders, scheduling
from duebell.wire import derived
from duebell.wire.answers import Outcome
from duebell.wire.derived import DeadlineResult, PlannedReminder
from duebell_storage.records import Event, Reminder

Stored = Record[Definition | None]
DEADLINES: Table[Definition | None] = Table("deadlines", Definition | None)


def refuse_once_queue(turn: Turn, queue: str) -> None:
    if turn.policy(queue).once:
        raise InvalidRequest(f"queue: {queue} is a once queue, where an id cannot be armed again")


def reminder_ids(asked: Sequence[Asked], stored: dict[str, Stored]) -> list[str]:
    """Of the reminders that these deadlines have, and of those that they are to have."""
    ids = [event.id for deadline in asked for event in deadline.reminders.values()]
    ids += [f"{id}.{name}" for id, record in stored.items() for name in _times(record)]
    return list(dict.fromkeys(ids))


async def set_all(
    turn: Turn, queue: str, asked: Sequence[Asked], stored: dict[str, Stored], *, dry_run: bool
) -> list[DeadlineResult]:
    """`stored` has the records of these deadlines, as loaded in this turn."""
    if queue in turn.store.queues:
        await turn.load(queue, reminder_ids(asked, stored))
    changed: dict[str, Event | None] = {}
    written: dict[str, Stored] = {}
    results = []
    for deadline in asked:
        old = written.get(deadline.id) or stored.get(deadline.id)
        record, outcome = _set(turn, queue, old, deadline, changed)
        if record is not old:
            written[deadline.id] = record
        results.append(DeadlineResult(deadline.id, outcome, *plan_of(record)))
    if not dry_run:
        DEADLINES.put(turn, queue, written.values())
        turn.put(queue, changed)
    return results


async def delete(turn: Turn, queue: str, request: derived.DeleteDeadline) -> Outcome:
    id, now = request.id, turn.now
    old = await DEADLINES.get(turn, queue, id)
    if old is None and request.revision is None:
        return Outcome.NOT_FOUND
    if old is not None and scheduling.is_stale(request.revision, old):
        return Outcome.STALE
    await turn.load(queue, ids := [f"{id}.{name}" for name in _times(old)])
    stored = turn.events(queue, ids)
    turn.replace(queue, stored, ended := [reminders.disarm(event, now) for event in stored])
    # It stays for the retention, so that a PUT which this delete overtook finds itself stale.
    revision = request.revision if old is None else scheduling.latest_revision(request.revision, old)
    DEADLINES.put(turn, queue, [Record(id, now.wall_ms, None, keep_until_ms=now.wall_ms, revision=revision)])
    if any(event and scheduling.may_be_running(event, now) for event in ended):
        return Outcome.CANCELLED_IN_FLIGHT
    return Outcome.NOT_FOUND if old is None else Outcome.CANCELLED


async def missed_reminders(turn: Turn, queue: str, due: list[Event], now_ms: int) -> list[Obstacle]:
    async def skip(event: Event, why: str) -> None:
        turn.put(queue, {event.id: once.skip(event, why, turn.now)})

    return [
        Obstacle(event, partial(skip, event, why))
        for event in due
        if isinstance(event.origin, Reminder) and (why := reminders.why_too_late(event.origin, now_ms))
    ]


def plan_of(record: Stored) -> tuple[list[PlannedReminder], list[str]]:
    """Its reminders by time, and the offsets that have none."""
    if (definition := record.value) is None:
        return [], []
    times = sorted(definition.times.items(), key=lambda pair: pair[1])
    planned = [PlannedReminder(f"{record.id}.{name}", name, due_ms) for name, due_ms in times]
    return planned, [name for name in definition.before if name not in definition.times]


def _set(
    turn: Turn, queue: str, old: Stored | None, new: Asked, changed: dict[str, Event | None]
) -> tuple[Stored, Outcome]:
    """The record to keep. The reminders that change are added to `changed`."""
    if old is not None and scheduling.is_stale(new.revision, old):
        return old, Outcome.STALE
    old_times = _times(old)
    revision = new.revision if old is None else scheduling.latest_revision(new.revision, old)
    if old is not None and (old.time_ms, old.value) == (new.due_ms, replace(new.definition, times=old_times)):
        return old if revision == old.revision else replace(old, revision=revision), Outcome.EXISTS
    olds = turn.events(queue, [f"{new.id}.{name}" for name in old_times])
    times, owed = {}, {event.first_due_ms for event in olds if reminders.is_untried(event)}
    for name in {**old_times, **new.reminders}:
        id = f"{new.id}.{name}"
        stored = changed[id] if id in changed else turn.event(queue, id)
        if fresh := new.reminders.get(name):
            was_planned = old_times.get(name) == fresh.first_due_ms
            event, counts = reminders.arm(
                stored, fresh, was_planned=was_planned, is_owed=fresh.first_due_ms in owed, now=turn.now
            )
            if counts:
                times[name] = fresh.first_due_ms
        else:
            event = reminders.disarm(stored, turn.now)
        if event is not stored:
            changed[id] = event
    definition, until_ms = replace(new.definition, times=times), max(new.due_ms, turn.now.wall_ms)
    record: Stored = Record(new.id, new.due_ms, definition, keep_until_ms=until_ms, revision=revision)
    return record, Outcome.CREATED if old is None or old.value is None else Outcome.REPLACED


def _times(record: Stored | None) -> dict[str, int]:
    return {} if record is None or record.value is None else record.value.times
