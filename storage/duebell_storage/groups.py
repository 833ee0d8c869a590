"""The record that each group has, as it is stored. This is part of the data format.

A queue's groups are the events of a hidden queue, `QUEUE.groups`. Such a record's state says which of three
lines the group stands in, and its timer says where. So the stores order, cache and lock groups just as they
do events. Its due time is that of the group's first scheduled event, which is how groups are listed.
"""

import msgspec
from msgspec import Struct

from duebell_storage.records import HELD, MAX_TIME_MS, Event, Position, State, Window, just_after

READY = State.DONE
"""It can deliver. Its timer is a ticket: the lowest goes next."""
WAITING = State.DEAD
"""Its timer is the wall time when its next event falls due; or `NEVER`, if only a change can free it."""
THROTTLED = State.CANCELLED
"""Its timer is when its rate limit next allows an event, on the lease clock."""
LINES = (READY, WAITING, THROTTLED)
NEVER = MAX_TIME_MS + 1

LAST_WITH_WORK_MS, LAST_OVERRIDDEN_MS = MAX_TIME_MS - 2, MAX_TIME_MS - 1
"""The due times of records that have no scheduled event. An empty one that has no override comes last."""

_SUFFIX = ".groups"
_ID_PREFIX = "g"
"""The unnamed group needs an id too."""


class Override(Struct, frozen=True, array_like=True, gc=False):
    max_in_flight: int | None
    rate_limit: tuple[int, int] | None
    paused: bool


class Group(Struct, array_like=True, gc=False):
    """Each read makes a new one, which may be changed in place."""

    scheduled: int = 0
    held: int = 0
    doubtful: int = 0
    first: Position | None = None
    """The `place_in_group` of its first scheduled event."""
    is_first_known: bool = True
    """Otherwise `first` is only a place that no scheduled event precedes."""
    window: Window = ()
    arrivals: int = 0
    """The highest arrival number that it has given."""
    current: Position | None = None
    """In an ordered group, the due time and id of the event that has gone out and is not finished."""
    override: Override | None = None

    @property
    def pending(self) -> int:
        return self.scheduled + self.held + self.doubtful

    def add(self, pending: Event) -> None:
        if pending.state is State.SCHEDULED:
            self.scheduled += 1
            place = pending.place_in_group()
            if self.first is None or place <= self.first:
                self.first, self.is_first_known = place, True
        elif pending.state in HELD:
            self.held += 1
        else:
            self.doubtful += 1

    def remove(self, pending: Event) -> None:
        if pending.state is State.SCHEDULED:
            self.scheduled -= 1
            if self.scheduled <= 0:
                self.first, self.is_first_known = None, True
            elif pending.place_in_group() == self.first:
                self.pass_over(self.first)
        elif pending.state in HELD:
            self.held -= 1
        else:
            self.doubtful -= 1

    def pass_over(self, place: Position) -> None:
        self.first, self.is_first_known = just_after(place), False


decode_group = msgspec.json.Decoder(Group).decode
_encode = msgspec.json.Encoder().encode


def groups_of(queue: str) -> str:
    """The name of the hidden queue."""
    return queue + _SUFFIX


def holds_groups(name: str) -> bool:
    return name.endswith(_SUFFIX)


def record_id(group: str) -> str:
    return _ID_PREFIX + group


def name_in(record: Event) -> str:
    return record.id[len(_ID_PREFIX) :]


def as_record(name: str, group: Group, line: State, timer: int) -> Event:
    if group.first is not None and group.first[0] < LAST_WITH_WORK_MS:
        due_ms = group.first[0]
    else:
        due_ms = LAST_WITH_WORK_MS if group.pending else LAST_OVERRIDDEN_MS if group.override else MAX_TIME_MS
    return Event(_ID_PREFIX + name, line, due_ms, "", _encode(group).decode(), finished_ms=timer)


def as_unchecked_record(name: str, group: Group) -> Event:
    """For a writer that knows no limits. The engine checks those when the record's time comes."""
    return as_record(name, group, WAITING, NEVER if group.first is None else group.first[0])
