"""Keeps large payloads and results out of their events, so that no record is large."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec.structs import replace

from duebell_storage.records import Document, DocumentRef, Event

INLINE_LIMIT = 1200
"""The longest document that stays in its event. A row of this size needs no overflow page."""


def document_bytes(event: Event) -> int:
    return len(event.payload) + len(event.result or "") + (len(event.next.payload) if event.next else 0)


def total_bytes(events: Iterable[Event], *, with_documents: bool = False) -> int:
    """About how much text these records hold. Documents that are stored apart count only if asked for."""
    total = 0
    for event in events:
        if type(event.payload) is str or with_documents:
            total += len(event.payload)
        if event.tags:
            total += len("".join(event.tags))
        for attempt in event.history:
            if attempt.error is not None:
                total += len(attempt.error)
            if attempt.traceback is not None:
                total += len(attempt.traceback)
        if event.result is not None or event.next is not None:
            others = (event.result or "", event.next.payload if event.next else "")
            total += sum(len(other) for other in others if type(other) is str or with_documents)
            total += len("".join(event.next.tags)) if event.next else 0
    return total


def maybe_large(events: Iterable[Event]) -> list[Event]:
    """A quick filter that keeps every event with a document that is stored apart or should be."""
    return [e for e in events if len(e.payload) > INLINE_LIMIT or e.result is not None or e.next is not None]


def referenced_numbers(event: Event) -> Iterator[int]:
    """The numbers of the event's documents that are stored apart."""
    for document in (event.payload, event.result, event.next.payload if event.next else None):
        if isinstance(document, DocumentRef):
            yield document.number


def map_documents(event: Event, convert: Callable[[Document], Document]) -> Event:
    return replace(
        event,
        payload=convert(event.payload),
        result=None if event.result is None else convert(event.result),
        next=None if event.next is None else replace(event.next, payload=convert(event.next.payload)),
    )


def store_apart(
    old: list[Event],
    after: dict[str, Event | None],
    documents: dict[int, str | None],
    number: Callable[[], int],
) -> None:
    """Move the large documents of `after` into `documents`, and leave references in their place.

    A document that only `old` refers to is set to None in `documents`, which deletes it.
    """

    def to_reference(document: Document) -> Document:
        if isinstance(document, DocumentRef) or len(document) <= INLINE_LIMIT:
            return document
        reference = DocumentRef(number=number(), size=len(document))
        documents[reference.number] = document
        return reference

    dropped = referenced_by(old)
    for event in maybe_large(filter(None, after.values())):
        after[event.id] = kept = map_documents(event, to_reference)
        dropped.difference_update(referenced_numbers(kept))
    documents.update(dict.fromkeys(dropped))


def referenced_by(events: Iterable[Event]) -> set[int]:
    return {number for event in maybe_large(events) for number in referenced_numbers(event)}


def with_texts(events: Iterable[Event], texts: Mapping[int, str]) -> list[Event]:
    def as_text(document: Document) -> Document:
        return texts[document.number] if isinstance(document, DocumentRef) else document

    return [map_documents(event, as_text) for event in events]
