"""What producers and operators do to an event."""

from operator import attrgetter
from typing import Protocol

from msgspec.structs import replace

from duebell.rules.leasing import as_successor, close_attempt, due_again
from duebell.wire.answers import Outcome
from duebell.wire.names import is_id
from duebell_storage.records import ClockReading, Ending, Event, State

_content_of = attrgetter("payload", "tags", "max_attempts", "group")
_CREATED = Outcome.CREATED
"""Looked up once, since in Python 3.11 that takes as long as the rest of a schedule's rule."""


class Revised(Protocol):
    """An event, or another record that callers guard with a revision."""

    @property
    def revision(self) -> int | None: ...


def schedule(stored: Event | None, fresh: Event, *, if_absent: bool) -> tuple[Event, Outcome]:
    if stored is None:
        return fresh, _CREATED
    if if_absent:
        return stored, Outcome.EXISTS
    if is_stale(fresh.revision, stored):
        return stored, Outcome.STALE
    revision = latest_revision(fresh.revision, stored)
    if stored.state is State.LEASED:
        return replace(stored, next=as_successor(fresh), revision=revision), Outcome.REPLACED
    outcome = Outcome.REPLACED if stored.state is State.SCHEDULED else Outcome.CREATED
    return replace(fresh, revision=revision, lease=stored.lease, ending=stored.ending), outcome


def is_repeat(stored: Event, fresh: Event) -> bool:
    """For `if_changed`. Once it has gone out, only another time or revision makes it go out again.

    Both payloads must be text.
    """
    if fresh.revision is not None:
        return fresh.revision == stored.revision
    latest = stored.next or stored
    if (latest.due_ms if latest.asked_ms is None else latest.asked_ms) != fresh.first_due_ms:
        return False
    is_untried = stored.next is not None or (stored.state is State.SCHEDULED and not stored.attempt)
    return not is_untried or _content_of(latest) == _content_of(fresh)


def cancel(
    stored: Event | None, id: str, revision: int | None, now: ClockReading
) -> tuple[Event | None, Outcome]:
    if stored is None:
        if revision is None or not is_id(id):
            return None, Outcome.NOT_FOUND
        # The schedule that this cancel is meant for may still be on its way, and must find itself stale.
        marker = Event(
            id=id,
            state=State.CANCELLED,
            due_ms=now.wall_ms,
            key="",
            revision=revision,
            finished_ms=now.wall_ms,
        )
        return marker, Outcome.NOT_FOUND
    if is_stale(revision, stored):
        return stored, Outcome.STALE
    event = with_revision(stored, revision)
    if event.state is State.DONE:
        return event, Outcome.FINISHED
    event = mark_cancelled(event, now)
    return event, Outcome.CANCELLED_IN_FLIGHT if may_be_running(event, now) else Outcome.CANCELLED


def may_be_running(event: Event, now: ClockReading) -> bool:
    """Its lease was ended by a cancel, and would otherwise still run."""
    return event.ending is Ending.CANCELLED and event.lease is not None and now.lease_ms < event.lease.ends_ms


def mark_cancelled(event: Event, now: ClockReading) -> Event:
    if event.state is State.CANCELLED:
        return event
    if event.state is State.LEASED:
        history = close_attempt(event, Ending.CANCELLED, now)
        event = replace(event, ending=Ending.CANCELLED, history=history, next=None)
    return replace(event, state=State.CANCELLED, finished_ms=now.wall_ms)


def retry(stored: Event | None, now: ClockReading) -> tuple[Event | None, Outcome]:
    if stored is None:
        return None, Outcome.NOT_FOUND
    if stored.state is not State.DEAD:
        return stored, Outcome.WRONG_STATE
    return replace(due_again(stored, now.wall_ms), attempt=0, finished_ms=None), Outcome.OK


def reschedule(stored: Event | None, due_ms: int) -> tuple[Event | None, Outcome]:
    """Its key and attempts stay, and so does the time asked: a repeat of its schedule does not undo this."""
    if stored is None:
        return None, Outcome.NOT_FOUND
    # A postponement that a restore has lost must be repeated while the event is still in doubt.
    if State.SCHEDULED not in (stored.state, stored.gate and stored.gate.restored_from):
        return stored, Outcome.WRONG_STATE
    # A late reminder would be dropped, and a late occurrence would hold up its series. And a restore could
    # not know that a payment which was still to be derived had been made ahead of its time.
    if stored.origin and (due_ms > stored.due_ms or (stored.gate and due_ms < stored.first_due_ms)):
        return stored, Outcome.WRONG_STATE
    return replace(due_again(stored, due_ms), state=stored.state), Outcome.OK


def finish_without_ack(due: Event, now: ClockReading) -> Event:
    """Get-ready: the caller has it, and no ack will follow."""
    return replace(due, state=State.DONE, finished_ms=now.wall_ms)


def with_revision(stored: Event, revision: int | None) -> Event:
    return stored if revision in (None, stored.revision) else replace(stored, revision=revision)


def is_stale(revision: int | None, stored: Revised) -> bool:
    return revision is not None and stored.revision is not None and revision < stored.revision


def latest_revision(revision: int | None, stored: Revised) -> int | None:
    return stored.revision if revision is None else revision
