"""Stored records, as callers see them."""

from msgspec import Raw

from duebell.wire import answers
from duebell_storage.records import ClockReading, Document, Event, State


def text_of(document: Document | None) -> str:
    if document is None:
        return "null"
    if not isinstance(document, str):
        raise TypeError("a stowed document must be fetched before it is shown")
    return document


def view(queue: str, event: Event, now: ClockReading) -> answers.Event:
    lease = event.lease if event.state is State.LEASED else None
    successor = event.next
    return answers.Event(
        id=event.id,
        queue=queue,
        state=event.state,
        due_ms=event.due_ms,
        payload_json=Raw(text_of(event.payload)),
        tags=event.tags,
        attempt=event.attempt,
        idempotency_key=event.key,
        revision=event.revision,
        lease_ends_ms=None if lease is None else now.wall_ms + lease.ends_ms - now.lease_ms,
        finished_ms=event.finished_ms,
        error=event.history[-1].error if event.history else None,
        attempts=[
            answers.Attempt(a.number, a.started_ms, a.ended_ms, a.ending, a.error) for a in event.history
        ],
        result_json=Raw(text_of(event.result)),
        next=None
        if successor is None
        else answers.Carrier(successor.due_ms, Raw(text_of(successor.payload)), successor.tags),
    )
