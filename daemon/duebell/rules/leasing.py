"""What consumers do to an event, and what happens when they fall silent."""

from msgspec.structs import replace

from duebell.rules.policy import Policy
from duebell.wire.answers import Outcome
from duebell_storage.records import MAX_TIME_MS, Attempt, ClockReading, Ending, Event, Lease, State

KEPT_ATTEMPTS = 10
KEPT_ERROR_BYTES = 500


def new_lease(token: str, *, lease_ms: int, now: ClockReading) -> Lease:
    return Lease(token, now.wall_ms, now.lease_ms + lease_ms)


def grant(due: Event, lease: Lease) -> Event:
    return replace(due, state=State.LEASED, attempt=due.attempt + 1, lease=lease, ending=None)


def ack(event: Event, token: str, result: str | None, now: ClockReading) -> tuple[Event, Outcome]:
    if not _holds(event, token, now):
        return event, _answer_without_lease(event, token, Ending.ACKED)
    if event.next is not None:
        return _start_successor(event, Ending.ACKED), Outcome.OK
    history = close_attempt(event, Ending.ACKED, now)
    done = replace(
        event, state=State.DONE, ending=Ending.ACKED, history=history, finished_ms=now.wall_ms, result=result
    )
    return done, Outcome.OK


def fail(
    event: Event,
    token: str,
    now: ClockReading,
    policy: Policy,
    *,
    error: str | None,
    retry_in_ms: int | None,
    permanent: bool,
    chance: float,
) -> tuple[Event, Outcome]:
    if not _holds(event, token, now):
        return event, _answer_without_lease(event, token, Ending.FAILED)
    if retry_in_ms is None:
        retry_in_ms = policy.backoff.delay_ms(attempt=event.attempt, chance=chance)
    due_ms = None if permanent else min(now.wall_ms + retry_in_ms, MAX_TIME_MS)
    return _try_again(event, Ending.FAILED, now, policy, due_ms=due_ms, error=error), Outcome.OK


def extend(event: Event, token: str, lease_ms: int, now: ClockReading) -> tuple[Event, Outcome]:
    """The lease now ends `lease_ms` from now."""
    if event.lease is None or not _holds(event, token, now):
        return event, _answer_without_lease(event, token, None)
    return replace(event, lease=replace(event.lease, ends_ms=now.lease_ms + lease_ms)), Outcome.OK


def release(event: Event, token: str, now: ClockReading) -> tuple[Event, Outcome]:
    if not _holds(event, token, now):
        return event, _answer_without_lease(event, token, Ending.RELEASED)
    if event.next is not None:
        return _start_successor(event, Ending.RELEASED), Outcome.OK
    return replace(
        event, state=State.SCHEDULED, attempt=event.attempt - 1, ending=Ending.RELEASED
    ), Outcome.OK


def expire(leased: Event, now: ClockReading, policy: Policy) -> Event:
    return _try_again(leased, Ending.EXPIRED, now, policy, due_ms=leased.due_ms, error="the lease ended")


def travels_alone(due: Event) -> bool:
    """Its last holder fell silent, and it may be the reason."""
    return bool(due.history) and due.history[-1].ending is Ending.EXPIRED


def is_suspect(due: Event, policy: Policy) -> bool:
    """It has outlived two holders in a row, or one with a single attempt left.

    A subscriber holds one suspect at a time. Otherwise a poison event would take down those that are sent
    beside it, each in its own batch, until all were dead.
    """
    twice = len(due.history) > 1 and due.history[-2].ending is Ending.EXPIRED
    return travels_alone(due) and (twice or due.attempt + 1 >= policy.max_attempts)


def close_attempt(
    event: Event, ending: Ending, now: ClockReading, error: str | None = None
) -> tuple[Attempt, ...]:
    """The event's history, with its current attempt added."""
    if error is not None:
        error = error[:KEPT_ERROR_BYTES].encode()[:KEPT_ERROR_BYTES].decode(errors="ignore")
    started_ms = event.lease.started_ms if event.lease else now.wall_ms
    return (
        *event.history[1 - KEPT_ATTEMPTS :],
        Attempt(event.attempt, started_ms, now.wall_ms, ending, error),
    )


def _holds(event: Event, token: str, now: ClockReading) -> bool:
    lease = event.lease
    return (
        event.ending is None and lease is not None and lease.token == token and now.lease_ms < lease.ends_ms
    )


def _answer_without_lease(event: Event, token: str, asked: Ending | None) -> Outcome:
    if event.ending is None or event.lease is None or event.lease.token != token:
        return Outcome.LEASE_LOST
    if event.ending is Ending.CANCELLED:
        return Outcome.CANCELLED
    return Outcome.OK if event.ending is asked else Outcome.LEASE_LOST


def _try_again(
    event: Event, ending: Ending, now: ClockReading, policy: Policy, *, due_ms: int | None, error: str | None
) -> Event:
    if event.next is not None:
        return _start_successor(event, ending)
    event = replace(event, ending=ending, history=close_attempt(event, ending, now, error))
    if due_ms is None or event.attempt >= policy.max_attempts:
        return replace(event, state=State.DEAD, finished_ms=now.wall_ms)
    return replace(event, state=State.SCHEDULED, due_ms=due_ms)


def _start_successor(event: Event, ending: Ending) -> Event:
    successor = event.next
    assert successor is not None
    fresh = Event(
        event.id, State.SCHEDULED, successor.due_ms, successor.key, successor.payload, successor.tags
    )
    return replace(fresh, revision=event.revision, lease=event.lease, ending=ending)
