"""Stored records, as callers see them."""

from typing import Any

from msgspec import Raw
from msgspec.structs import asdict, replace

from duebell.wire import answers
from duebell_storage.records import HELD, ClockReading, Document, Event, Gate, Reminder, State

_NO_GATE = Gate(None)


def text_of(document: Document | None) -> str:
    if document is None:
        return "null"
    if not isinstance(document, str):
        raise TypeError("a document that is stored apart must be loaded before it is shown")
    return document


def state_of(event: Event) -> State:
    """For a tombstone, the state in which its event ended."""
    return (event.gate and event.gate.last_state) or event.state


def view(queue: str, event: Event, now: ClockReading) -> answers.Event:
    lease = event.lease if event.state in HELD else None
    gate = event.gate or _NO_GATE
    successor = event.next
    return answers.Event(
        id=event.id,
        queue=queue,
        state=state_of(event),
        due_ms=event.due_ms,
        payload_json=Raw(text_of(event.payload)),
        tags=event.tags,
        attempt=event.attempt,
        idempotency_key=event.key,
        revision=event.revision,
        lease_started_ms=None if lease is None else lease.started_ms,
        lease_ends_ms=None if lease is None else now.wall_ms + lease.ends_ms - now.lease_ms,
        finished_ms=event.finished_ms,
        error=event.history[-1].error if event.history else None,
        attempts=[answers.Attempt(**asdict(attempt)) for attempt in event.history],
        result_json=Raw(text_of(event.result)),
        next=None
        if successor is None
        else answers.Carrier(
            due_ms=successor.due_ms, payload_json=Raw(text_of(successor.payload)), tags=successor.tags
        ),
        dispatch=gate.dispatch,
        maybe_sent=gate.maybe_sent,
        cancel_requested=gate.cancel_requested,
        needs_proof=gate.needs_proof,
        restored=gate.restored_from is not None,
        first_sent_ms=None if gate.window_start is None else gate.window_start.wall_ms,
        asked_ms=event.first_due_ms,
        max_attempts=event.max_attempts,
        group=event.group or None,
        **_origin_of(event),
    )


def deliveries(queue: str, leased: list[Event], token: str) -> list[answers.Leased]:
    # This is the hottest loop of a delivery, and keywords would slow it.
    shown = [
        answers.Leased(e.due_ms, Raw(text_of(e.payload)), e.tags, e.id, queue, e.attempt, e.key, token)
        for e in leased
    ]
    for index in [index for index, event in enumerate(leased) if event.origin is not None]:
        shown[index] = replace(shown[index], **_origin_of(leased[index]))
    if leased and leased[0].group is not None:
        for each, event in zip(shown, leased, strict=True):
            each.group = event.group or None
    return shown


def _origin_of(event: Event) -> dict[str, Any]:
    """The fields that only a reminder or an occurrence has."""
    parent, _, rest = event.id.rpartition(".")
    if isinstance(event.origin, Reminder):
        return {"deadline_id": parent, "deadline_ms": event.origin.deadline_ms, "before": rest}
    return {"recurring_id": parent, "occurrence_ms": event.first_due_ms} if event.origin else {}
