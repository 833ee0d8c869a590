"""What consumers do to an event, and what happens when they fall silent."""

from typing import NamedTuple

from msgspec.structs import asdict, replace

from duebell.rules.policy import Policy
from duebell.wire.answers import Outcome
from duebell_storage.records import (
    MAX_TIME_MS,
    Attempt,
    ClockReading,
    Document,
    Ending,
    Event,
    Lease,
    State,
    Successor,
)

KEPT_ATTEMPTS = 10
KEPT_ERROR_BYTES = 500
KEPT_TRACEBACKS = 3
KEPT_TRACEBACK_BYTES = 8 * 2**10
LEASE_ENDED = "the lease ended"

# In Python 3.11, looking up a member of an enum takes as long as a call. Every event passes these.
_LEASED, _DONE, _ACKED, _OK = State.LEASED, State.DONE, Ending.ACKED, Outcome.OK


class Failure(NamedTuple):
    error: str | None
    retry_in_ms: int | None
    permanent: bool
    chance: float
    """From 0 to 1, for the jitter."""
    traceback: str | None = None


def new_lease(token: str, *, lease_ms: int, now: ClockReading) -> Lease:
    return Lease(token=token, started_ms=now.wall_ms, ends_ms=now.lease_ms + lease_ms)


def grant(due: Event, lease: Lease) -> Event:
    return replace(due, state=_LEASED, attempt=due.attempt + 1, lease=lease, ending=None)


def ack(event: Event, token: str, result: Document | None, now: ClockReading) -> tuple[Event, Outcome]:
    if not holds(event, token, now):
        return event, answer_without_lease(event, token, Ending.ACKED)
    if event.next is not None:
        return _start_successor(event, Ending.ACKED), Outcome.OK
    history = close_attempt(event, _ACKED, now)
    done = replace(event, state=_DONE, ending=_ACKED, history=history, finished_ms=now.wall_ms, result=result)
    return done, _OK


def fail(
    event: Event, token: str, failure: Failure, now: ClockReading, policy: Policy
) -> tuple[Event, Outcome]:
    if not holds(event, token, now):
        return event, answer_without_lease(event, token, Ending.FAILED)
    if event.next is not None:
        return _start_successor(event, Ending.FAILED), Outcome.OK
    history = close_attempt(event, Ending.FAILED, now, failure.error, failure.traceback)
    event = replace(event, ending=Ending.FAILED, history=history)
    return after_failure(event, failure, now, policy), Outcome.OK


def after_failure(event: Event, failure: Failure, now: ClockReading, policy: Policy) -> Event:
    wait_ms = failure.retry_in_ms
    if wait_ms is None:
        wait_ms = policy.backoff.delay_ms(attempt=event.attempt, chance=failure.chance)
    due_ms = None if failure.permanent else min(now.wall_ms + wait_ms, MAX_TIME_MS)
    return _try_again(event, now, policy, due_ms=due_ms)


def extend(event: Event, token: str, lease_ms: int, now: ClockReading) -> tuple[Event, Outcome]:
    """The lease now ends `lease_ms` from now."""
    if event.lease is None or not holds(event, token, now):
        return event, answer_without_lease(event, token, None)
    return replace(event, lease=replace(event.lease, ends_ms=now.lease_ms + lease_ms)), Outcome.OK


def release(
    event: Event, token: str, now: ClockReading, ending: Ending = Ending.RELEASED, *, delay_ms: int = 0
) -> tuple[Event, Outcome]:
    if not holds(event, token, now):
        return event, answer_without_lease(event, token, ending)
    if event.next is not None:
        return _start_successor(event, ending), Outcome.OK
    if delay_ms:
        event = due_again(event, min(now.wall_ms + delay_ms, MAX_TIME_MS))
    return replace(event, state=State.SCHEDULED, attempt=event.attempt - 1, ending=ending), Outcome.OK


def expire(leased: Event, now: ClockReading, policy: Policy) -> Event:
    if leased.next is not None:
        return _start_successor(leased, Ending.EXPIRED)
    history = close_attempt(leased, Ending.EXPIRED, now, LEASE_ENDED)
    return _try_again(
        replace(leased, ending=Ending.EXPIRED, history=history), now, policy, due_ms=leased.due_ms
    )


def due_again(event: Event, due_ms: int) -> Event:
    asked_ms = None if due_ms == event.first_due_ms else event.first_due_ms
    return replace(event, state=State.SCHEDULED, due_ms=due_ms, asked_ms=asked_ms)


def needs_own_batch(due: Event) -> bool:
    """Its last lease expired, and this event may be what stopped that consumer."""
    return bool(due.history) and due.history[-1].ending is Ending.EXPIRED


def is_suspect(due: Event, policy: Policy) -> bool:
    """It has outlived two holders in a row, or one with a single attempt left.

    A subscriber holds one suspect at a time. Otherwise a poison event would take down those that are sent
    beside it, each in its own batch, until all were dead.
    """
    twice = len(due.history) > 1 and due.history[-2].ending is Ending.EXPIRED
    return needs_own_batch(due) and (twice or is_on_last_attempt(due, policy))


def is_on_last_attempt(due: Event, policy: Policy) -> bool:
    return due.attempt + 1 >= _max_attempts(due, policy)


def close_attempt(
    event: Event, ending: Ending, now: ClockReading, error: str | None = None, traceback: str | None = None
) -> tuple[Attempt, ...]:
    """The event's history, with its current attempt added."""
    if error is not None:
        error = kept_error(error)
    started_ms = event.lease.started_ms if event.lease else now.wall_ms
    closed = Attempt(event.attempt, started_ms, now.wall_ms, ending, error)
    if traceback:
        closed = replace(closed, traceback=_kept_traceback(traceback))
    if not event.history:
        return (closed,)
    history = (*event.history[1 - KEPT_ATTEMPTS :], closed)
    if len(history) > KEPT_TRACEBACKS and (old := history[-1 - KEPT_TRACEBACKS]).traceback is not None:
        return (*history[: -1 - KEPT_TRACEBACKS], replace(old, traceback=None), *history[-KEPT_TRACEBACKS:])
    return history


def _kept_traceback(traceback: str) -> str:
    """Its end, where Python puts the innermost call and the exception."""
    return traceback[-KEPT_TRACEBACK_BYTES:].encode()[-KEPT_TRACEBACK_BYTES:].decode(errors="ignore")


def kept_error(error: str) -> str:
    return error[:KEPT_ERROR_BYTES].encode()[:KEPT_ERROR_BYTES].decode(errors="ignore")


def holds(event: Event, token: str, now: ClockReading) -> bool:
    lease = event.lease
    return (
        event.ending is None and lease is not None and lease.token == token and now.lease_ms < lease.ends_ms
    )


def answer_without_lease(event: Event, token: str, asked: Ending | None) -> Outcome:
    if event.ending is None or event.lease is None or event.lease.token != token:
        return Outcome.LEASE_LOST
    if event.ending is Ending.CANCELLED:
        return Outcome.CANCELLED
    return Outcome.OK if event.ending is asked else Outcome.LEASE_LOST


def _max_attempts(event: Event, policy: Policy) -> int:
    return event.max_attempts or policy.max_attempts


def _try_again(event: Event, now: ClockReading, policy: Policy, *, due_ms: int | None) -> Event:
    if due_ms is None or event.attempt >= _max_attempts(event, policy):
        return replace(event, state=State.DEAD, finished_ms=now.wall_ms)
    return due_again(event, due_ms)


def as_successor(fresh: Event) -> Successor:
    """What is kept of a schedule that must wait for a lease to end. `_start_successor` is its inverse."""
    return Successor(
        due_ms=fresh.due_ms,
        key=fresh.key,
        payload=fresh.payload,
        tags=fresh.tags,
        asked_ms=fresh.asked_ms,
        max_attempts=fresh.max_attempts,
        group=fresh.group,
    )


def _start_successor(event: Event, ending: Ending) -> Event:
    """The old lease and its ending stay, so that a repeated call gets its first answer."""
    successor = event.next
    assert successor is not None
    return Event(
        id=event.id,
        state=State.SCHEDULED,
        revision=event.revision,
        lease=event.lease,
        ending=ending,
        **asdict(successor),
    )
