"""Keeps large payloads and results out of their events, so that no record is large."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from duebell_storage.records import Document, Event, Stowed

INLINE_LIMIT = 1200
"""The longest document that stays in its event. A row of this size needs no overflow page."""


def maybe_large(events: Iterable[Event]) -> list[Event]:
    """A quick sieve that passes every event with a document that is stowed or should be."""
    return [e for e in events if len(e.payload) > INLINE_LIMIT or e.result is not None or e.next is not None]


def stowed_numbers(event: Event) -> Iterator[int]:
    for document in (event.payload, event.result, event.next.payload if event.next else None):
        if isinstance(document, Stowed):
            yield document.number


def map_documents(event: Event, convert: Callable[[Document], Document]) -> Event:
    return replace(
        event,
        payload=convert(event.payload),
        result=None if event.result is None else convert(event.result),
        next=None if event.next is None else replace(event.next, payload=convert(event.next.payload)),
    )
