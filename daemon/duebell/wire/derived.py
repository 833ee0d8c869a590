"""The requests and answers for deadlines and recurring events."""

from functools import cached_property
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct, field

from duebell.wire.answers import Carrier, Outcome, Plain
from duebell.wire.names import Id, Tag, UncheckedTag
from duebell.wire.requests import (
    NULL_BY_DEFAULT,
    CatchUp,
    Instant,
    MaxAttempts,
    Period,
    Request,
    Revision,
    Rfc3339,
)
from duebell_storage.records import State

MAX_OFFSETS = 32
MAX_REMINDERS = 50_000
MAX_REMINDER_BYTES = 32 * 2**20
"""Both for one request. Each reminder has a copy of the payload."""

_Duration = Annotated[str, Meta(max_length=60, examples=["2h"])]


class PutDeadline(Request, kw_only=True):
    due_ms: Instant | None = None
    at: Rfc3339 | None = None
    before: Annotated[list[str], Meta(min_length=1, max_length=MAX_OFFSETS, examples=[["3d", "1h"]])]
    zone: str = "UTC"
    time_of_day: str | None = None
    payload: Raw = NULL_BY_DEFAULT
    tags: tuple[UncheckedTag, ...] = ()
    revision: Revision | None = None
    quiet: Annotated[str, Meta(max_length=30, examples=["22:00-08:00"])] | None = None
    resend_if_moved: _Duration | None = None
    group: Tag | None = None


class NewDeadline(PutDeadline, kw_only=True):
    id: Id


class SetDeadlines(Request):
    deadlines: list[NewDeadline]
    dry_run: bool = False


class Named(Request):
    id: Id


class DeleteDeadline(Named):
    revision: Revision | None = None


class ListDeadlines(Period):
    tag: Tag | None = None


class MoveDeadlines(Request):
    tag: Tag
    due_ms: Instant | None = None
    at: Rfc3339 | None = None
    resend_if_moved: _Duration | None = None
    revision: Revision | None = None
    cursor: str | None = None


class DeleteDeadlines(Request):
    ids: list[Id] | None = None
    tag: Tag | None = None
    revision: Revision | None = None
    cursor: str | None = None


class PutRecurring(Request):
    cron: Annotated[str, Meta(max_length=500, examples=["0 9 * * mon-fri"])] | None = None
    every: str | None = None
    zone: str = "UTC"
    start: Rfc3339 | None = None
    payload: Raw = NULL_BY_DEFAULT
    catch_up: CatchUp = "latest"
    max_attempts: MaxAttempts | None = None
    overlap: bool = True
    group: Tag | None = None


class NewRecurring(PutRecurring, kw_only=True):
    id: Id


class PlannedReminder(Struct, Plain, frozen=True):
    id: str
    before: str
    due_ms: int
    state: State | None = None
    """None once its event has finished and been purged, unless a caller cancelled it."""


class DeadlineResult(Struct, Plain, omit_defaults=True):
    """`reminders` has those that were sent too. `skipped` has the offsets that get none."""

    id: str
    outcome: Outcome
    reminders: list[PlannedReminder]
    skipped: list[str]
    warning: str | None = None


class DeadlineResults(Struct):
    results: list[DeadlineResult]


class Deadline(Carrier):
    id: str
    before: list[str]
    zone: str
    time_of_day: str | None
    revision: int | None
    reminders: list[PlannedReminder]
    skipped: list[str]
    quiet: str | None = None
    resend_if_moved: str | None = None
    group: str | None = None


class DeadlinePage(Struct, Plain):
    deadlines: list[Deadline]
    cursor: str | None


class RecurringResult(Struct, Plain, omit_defaults=True):
    outcome: Outcome
    next_due_ms: int | None
    warning: str | None = None


class LatestOccurrence(Struct, Plain, frozen=True):
    """`id` names its event. `state` is None once that has been purged."""

    id: str
    due_ms: int
    state: State | None


class Recurring(Struct, Plain, dict=True):
    id: str
    cron: str | None
    every: str | None
    zone: str
    start_ms: int
    catch_up: CatchUp
    payload_json: Raw = field(name="payload")
    next_due_ms: int | None
    max_attempts: int | None = None
    overlap: bool = True
    latest: LatestOccurrence | None = None
    group: str | None = None

    @cached_property
    def payload(self) -> Any:
        return msgspec.json.decode(self.payload_json)


class RecurringPage(Struct, Plain):
    recurring: list[Recurring]
    cursor: str | None


class Removed(Struct):
    outcome: Outcome
