"""Deadlines. Each is a record in `QUEUE.deadlines`, and its reminders are ordinary events of the queue."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from duebell.engine import hidden
from duebell.engine.turn import Turn
from duebell.engine.views import text_of
from duebell.errors import InvalidRequest, NotFound, TooLarge
from duebell.localtime import LAST_DAY_MS, read_span, read_time_of_day, read_zone
from duebell.rules import reminders, scheduling
from duebell.rules.policy import Policy
from duebell.rules.spread import spread
from duebell.wire import derived, requests
from duebell.wire.answers import Outcome
from duebell.wire.derived import Deadline, DeadlineResult, NewDeadline, PlannedReminder
from duebell.wire.names import hidden_name
from duebell.wire.reading import in_field, read_event
from duebell_storage.records import Event, Reminder, State


class _Stored(Struct):
    """The payload of a deadline's record. This is part of the data format."""

    payload: Raw
    tags: tuple[str, ...]
    before: list[str]
    zone: str
    time_of_day: str | None
    times: dict[str, int] = {}
    """For each offset that counts, sent or not."""


_decode = msgspec.json.Decoder(_Stored).decode


@dataclass(frozen=True)
class Asked:
    id: str
    due_ms: int
    revision: int | None
    definition: _Stored
    reminders: dict[str, Event]


def read_deadlines(asked: Sequence[NewDeadline], where: str, policy: Policy, random: Random) -> list[Asked]:
    """In the caller's task. An error begins with `where`, formatted with the deadline's index."""
    if sum(len(new.before) for new in asked) > derived.MAX_REMINDERS:
        raise TooLarge(f"deadlines: over the limit of {derived.MAX_REMINDERS:,} reminders in a request")
    if sum(len(new.before) * len(new.payload) for new in asked) > derived.MAX_REMINDER_BYTES:
        raise TooLarge("deadlines: the reminders' payloads are over the limit of 32 MiB in a request")
    deadlines: list[Asked] = []
    try:
        deadlines.extend(_read(new, policy, random) for new in asked)
    except InvalidRequest as error:
        raise type(error)(where.format(len(deadlines)) + str(error)) from None
    return deadlines


def _read(new: NewDeadline, policy: Policy, random: Random) -> Asked:
    if (new.due_ms is None) == (new.at is None):
        raise InvalidRequest("due_ms: give exactly one of `due_ms` and `at`")
    base = read_event(requests.NewEvent(new.due_ms, new.at, None, new.payload, new.tags, id=new.id), "", 0)
    if base.due_ms >= LAST_DAY_MS:
        raise InvalidRequest("due_ms: a deadline must be before the year 9999")
    offsets = [in_field("before", read_span, text) for text in new.before]
    zone = in_field("zone", read_zone, new.zone)
    at = None if new.time_of_day is None else in_field("time_of_day", read_time_of_day, new.time_of_day)
    plan, events = reminders.plan(base.due_ms, offsets, zone, at), {}
    for name, place in plan.items():
        if place is not None:
            due_ms, last_ms = place
            id, key, origin = f"{new.id}.{name}", random.randbytes(16).hex(), Reminder(base.due_ms, last_ms)
            fresh = Event(id, State.SCHEDULED, due_ms, key, base.payload, base.tags, origin=origin)
            events[name] = spread(fresh, min(policy.spread_ms, (last_ms - due_ms) // 2))
    definition = _Stored(
        Raw(text_of(base.payload).encode()), base.tags, list(plan), new.zone, new.time_of_day
    )
    return Asked(new.id, base.due_ms, new.revision, definition, events)


async def set_all(turn: Turn, queue: str, asked: Sequence[Asked], *, dry_run: bool) -> list[DeadlineResult]:
    if turn.policy(queue).once:
        raise InvalidRequest(f"queue: {queue} is a once queue, where an id cannot be armed again")
    deadlines = hidden_name(queue, "deadlines")
    records = await hidden.load(turn, deadlines, [deadline.id for deadline in asked])
    ids = [event.id for deadline in asked for event in deadline.reminders.values()]
    ids += [f"{id}.{name}" for id, record in records.items() for name in _times(record)]
    if queue in turn.store.queues:
        await turn.load(queue, ids)
    changed: dict[str, Event | None] = {}
    written: dict[str, Event | None] = {}
    results = []
    for deadline in asked:
        old = records.get(deadline.id)
        record, outcome = _set(turn, queue, old, deadline, changed)
        if record is not old:
            records[deadline.id] = written[deadline.id] = record
        results.append(DeadlineResult(deadline.id, outcome, *_plan_of(record)))
    if not dry_run:
        hidden.put(turn, deadlines, written)
        turn.put(queue, changed)
    return results


def _set(
    turn: Turn, queue: str, old: Event | None, new: Asked, changed: dict[str, Event | None]
) -> tuple[Event, Outcome]:
    """The record to keep. The reminders that change are added to `changed`."""
    if old is not None and scheduling.is_stale(new.revision, old):
        return old, Outcome.STALE
    is_set, old_times = old is not None and old.state is State.DONE, _times(old)
    as_it_was = new.due_ms, replace(new.definition, times=old_times)
    if old is not None and is_set and (old.due_ms, _decode(text_of(old.payload))) == as_it_was:
        return scheduling.with_revision(old, new.revision), Outcome.EXISTS
    olds = (turn.event(queue, f"{new.id}.{name}") for name in old_times)
    times, owed = {}, {event.first_due_ms for event in olds if event and reminders.is_untried(event)}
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
    text = msgspec.json.encode(replace(new.definition, times=times)).decode()
    revision = old.revision if old is not None and new.revision is None else new.revision
    until_ms = max(new.due_ms, turn.now.wall_ms)
    record = Event(new.id, State.DONE, new.due_ms, "", text, revision=revision, finished_ms=until_ms)
    return record, Outcome.REPLACED if is_set else Outcome.CREATED


async def delete(turn: Turn, queue: str, request: derived.DeleteDeadline) -> derived.Removed:
    id, now = request.id, turn.now
    old = (await hidden.load(turn, hidden_name(queue, "deadlines"), [id])).get(id)
    if old is None and request.revision is None:
        return derived.Removed(Outcome.NOT_FOUND)
    if old is not None and scheduling.is_stale(request.revision, old):
        return derived.Removed(Outcome.STALE)
    await turn.load(queue, ids := [f"{id}.{name}" for name in _times(old)])
    stored = [event for id in ids if (event := turn.event(queue, id))]
    turn.replace(queue, stored, ended := [reminders.disarm(event, now) for event in stored])
    # It stays for the retention, so that a PUT which this delete overtook finds itself stale.
    marker = Event(
        id, State.CANCELLED, now.wall_ms, "", revision=old.revision if old else None, finished_ms=now.wall_ms
    )
    hidden.put(
        turn, hidden_name(queue, "deadlines"), {id: scheduling.with_revision(marker, request.revision)}
    )
    if any(event and scheduling.may_be_running(event, now) for event in ended):
        return derived.Removed(Outcome.CANCELLED_IN_FLIGHT)
    return derived.Removed(Outcome.NOT_FOUND if old is None else Outcome.CANCELLED)


async def get(turn: Turn, queue: str, id: str) -> Deadline:
    record = (await hidden.load(turn, hidden_name(queue, "deadlines"), [id])).get(id)
    if record is None or record.state is not State.DONE:
        raise NotFound(f"queue {queue} has no deadline {id}")
    return _view(record)


async def page(turn: Turn, queue: str, request: requests.Period) -> derived.DeadlinePage:
    records, cursor = await hidden.page(turn, hidden_name(queue, "deadlines"), request)
    return derived.DeadlinePage([_view(record) for record in records], cursor)


def _times(record: Event | None) -> dict[str, int]:
    return _decode(text_of(record.payload)).times if record and record.state is State.DONE else {}


def _plan_of(record: Event) -> tuple[list[PlannedReminder], list[str]]:
    if record.state is not State.DONE:
        return [], []
    stored = _decode(text_of(record.payload))
    times = sorted(stored.times.items(), key=lambda pair: pair[1])
    planned = [PlannedReminder(f"{record.id}.{name}", name, due_ms) for name, due_ms in times]
    return planned, [name for name in stored.before if name not in stored.times]


def _view(record: Event) -> Deadline:
    stored = _decode(text_of(record.payload))
    carried = record.due_ms, stored.payload, stored.tags
    settings = stored.before, stored.zone, stored.time_of_day
    return Deadline(*carried, record.id, *settings, record.revision, *_plan_of(record))
