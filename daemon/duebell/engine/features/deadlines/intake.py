"""What a request for a deadline asks for. This runs in the caller's task."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from msgspec import Raw, Struct
from msgspec.structs import replace

from duebell.engine.core.views import text_of
from duebell.errors import InvalidRequest, TooLarge
from duebell.localtime import LAST_DAY_MS, read_span, read_time_of_day, read_zone
from duebell.rules import reminders
from duebell.rules.policy import Policy
from duebell.rules.spread import spread
from duebell.wire import derived, requests
from duebell.wire.derived import NewDeadline
from duebell.wire.reading import in_field, read_event
from duebell_storage.records import Event, Reminder


class Definition(Struct):
    """The value of a deadline's record. This is part of the data format."""

    payload: Raw
    tags: tuple[str, ...]
    before: list[str]
    zone: str
    time_of_day: str | None
    times: dict[str, int] = {}
    """The time of each offset that has a reminder, whether that has been sent or not."""


@dataclass(frozen=True)
class Asked:
    id: str
    due_ms: int
    revision: int | None
    definition: Definition
    reminders: dict[str, Event]


def check_limits(asked: Sequence[NewDeadline]) -> None:
    if sum(len(new.before) for new in asked) > derived.MAX_REMINDERS:
        raise TooLarge(f"deadlines: over the limit of {derived.MAX_REMINDERS:,} reminders in a request")
    if sum(map(reminder_bytes, asked)) > derived.MAX_REMINDER_BYTES:
        raise TooLarge("deadlines: the reminders' payloads are over the limit of 32 MiB in a request")


def reminder_bytes(new: NewDeadline) -> int:
    return len(new.before) * len(new.payload)


def read_deadline(new: NewDeadline, policy: Policy, random: Random) -> Asked:
    if (new.due_ms is None) == (new.at is None):
        raise InvalidRequest("due_ms: give exactly one of `due_ms` and `at`")
    request = requests.NewEvent(id=new.id, due_ms=new.due_ms, at=new.at, payload=new.payload, tags=new.tags)
    base = read_event(request, "", 0)
    if base.due_ms >= LAST_DAY_MS:
        raise InvalidRequest("due_ms: a deadline must be before the year 9999")
    offsets = [in_field("before", read_span, text) for text in new.before]
    zone = in_field("zone", read_zone, new.zone)
    at = None if new.time_of_day is None else in_field("time_of_day", read_time_of_day, new.time_of_day)
    plan, events = reminders.plan(base.due_ms, offsets, zone, at), {}
    for name, place in plan.items():
        if place is not None:
            due_ms, last_ms = place
            key, origin = random.randbytes(16).hex(), Reminder(base.due_ms, last_ms)
            fresh = replace(base, id=f"{new.id}.{name}", due_ms=due_ms, key=key, origin=origin)
            events[name] = spread(fresh, min(policy.spread_ms, (last_ms - due_ms) // 2))
    definition = Definition(
        Raw(text_of(base.payload).encode()), base.tags, list(plan), str(zone), new.time_of_day
    )
    return Asked(new.id, base.due_ms, new.revision, definition, events)
