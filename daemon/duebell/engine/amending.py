"""Changing a once event that is known to have had no effect, such as a charge whose card was declined."""

from dataclasses import dataclass

from msgspec import Raw

from duebell.engine import audit, intake, views
from duebell.engine.advice import about_payment
from duebell.engine.turn import Turn
from duebell.errors import InvalidRequest
from duebell.rules import once
from duebell.rules.policy import Policy
from duebell.rules.spread import delay_ms
from duebell.wire import requests
from duebell.wire.answers import Outcome, Result
from duebell.wire.payments import read_order
from duebell.wire.reading import read_document, read_due_time
from duebell_storage.records import MAX_TIME_MS


@dataclass(frozen=True)
class Change:
    id: str
    key: str
    payload: str
    canonical_payload: Raw
    due_ms: int | None


def read_change(request: requests.Amend, policy: Policy) -> Change:
    """This runs in the caller's task."""
    if request.due_ms is not None and request.at is not None:
        raise InvalidRequest("due_ms: give at most one of `due_ms` and `at`")
    due_ms = None
    if request.due_ms is not None or request.at is not None:
        due_ms = read_due_time(requests.Reschedule(request.id, request.due_ms, request.at), now_ms=0)
        if request.due_ms is not None:
            intake.refuse_seconds(due_ms)
    payload = read_document(request.payload, "payload")
    if policy.payments:
        read_order(payload)
    return Change(request.id, request.idempotency_key, payload, intake.canonical(request.payload), due_ms)


async def amend(turn: Turn, queue: str, change: Change, by: str) -> Result:
    policy, stored = turn.policy(queue), turn.event(queue, change.id)
    if stored is None:
        return Result(change.id, Outcome.NOT_FOUND)
    if not policy.once:
        return Result(change.id, Outcome.WRONG_STATE, stored.state)
    asked_ms, due_ms = stored.first_due_ms, None
    if change.due_ms is not None:
        asked_ms = change.due_ms
        due_ms = min(asked_ms + delay_ms(change.id, policy.spread_ms), MAX_TIME_MS)
    fingerprint = intake.fingerprint(asked_ms, stored.tags, change.canonical_payload)
    amendment = once.Amendment(change.key, change.payload, fingerprint, due_ms)
    event, outcome = once.amend(stored, amendment, turn.now, policy)
    if outcome is not Outcome.OK:
        return Result(change.id, outcome, views.state_of(event))
    if turn.store.queues[queue].paused_for_restore:
        event = once.restored(event)  # This may repeat an amend that the restore lost, and that was paid.
    turn.put(queue, {event.id: event})
    audit.record(turn, queue, by, "amend", [event.id])
    return Result(change.id, outcome, event.state, warning=about_payment(change.payload, policy))
