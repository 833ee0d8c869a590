"""The calls that read events, and what other handlers need to show or compare them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

import anyio

from duebell.engine.core import views
from duebell.engine.core.call import Call
from duebell.engine.core.turn import ANSWER_BYTES, ROWS_PER_READ, Turn
from duebell.engine.features.scans import Scan, scanning
from duebell.engine.features.selection import selection_to_read
from duebell.errors import NoSuchQueue, NotFound
from duebell.wire import answers, requests
from duebell.wire.answers import Result
from duebell.wire.reading import read_cursor, write_cursor
from duebell_storage.documents import map_documents, total_bytes
from duebell_storage.records import DocumentRef, Event, State


async def get(call: Call, request: requests.Get) -> answers.Event:
    async def step(turn: Turn) -> answers.Event:
        event = turn.event(call.queue, request.id)
        if event is None or event.state is State.TOMBSTONE:
            raise NotFound(f"queue {call.queue} has no event {request.id}")
        return (await shown(turn, call.queue, [event]))[0]

    if request.wait_ms and (finished := await _wait_for_finish(call, request.id, request.wait_ms)):
        return finished
    return await call.run(step, [request.id])


async def _wait_for_finish(call: Call, id: str, wait_ms: int) -> answers.Event | None:
    """None if the wait ended in any other way."""

    async def check(turn: Turn) -> None:
        shared = turn.store.shared
        if shared is None or await shared.finished_among(call.queue, [id]):
            await turn.load(call.queue, [id])
            turn.note_finishes(call.queue, [id])

    if call.actor.draining:
        return None
    # It waits from before the check, so that no finish can fall between the two.
    with call.actor.subscribers.waiters.waiting_for(call.queue, id) as waiter:
        with suppress(NoSuchQueue):
            await call.run(check)
        with anyio.move_on_after(wait_ms / 1000):
            await waiter.woken.wait()
    return waiter.event


async def page(call: Call, request: requests.List) -> answers.Page:
    selection = selection_to_read(request, request.state)
    selection.check(call.policy)
    start = max((request.from_ms, ""), read_cursor(request.cursor))
    if selection.is_filtered:
        async with scanning(call, selection, start, request.to_ms) as scan:
            return await _filtered_page(call, scan, min(request.limit, ROWS_PER_READ))
    query = selection.query(start=start, until_ms=request.to_ms, limit=requests.capped(request.limit))

    async def step(turn: Turn) -> answers.Page:
        events, following = await turn.page(call.queue, query)
        return answers.Page(await shown(turn, call.queue, events), write_cursor(following))

    return await call.run(step, expected_rows=query.limit)


async def _filtered_page(call: Call, scan: Scan, limit: int) -> answers.Page:
    """Where few events match, a page may be short or empty and still have a cursor."""
    found: list[Event] = []
    async for events in scan:
        found += events
        if len(found) >= limit or total_bytes(found, with_documents=True) >= ANSWER_BYTES:
            break
    ids = [event.id for event in found[:limit]]

    async def step(turn: Turn) -> answers.Page:
        # They are read again, since one that has changed may have lost its documents.
        count = turn.fitting(found[:limit])
        same = [event for event in found[:count] if _is_same_death(event, turn.event(call.queue, event.id))]
        following = (found[count].due_ms, found[count].id) if count < len(found) else scan.following
        current = turn.events(call.queue, [event.id for event in same])
        return answers.Page(await shown(turn, call.queue, current), write_cursor(following))

    return await call.run(step, ids)


def _is_same_death(seen: Event, stored: Event | None) -> bool:
    return stored is not None and stored.state is State.DEAD and stored.history == seen.history


async def shown(turn: Turn, queue: str, events: list[Event]) -> list[answers.Event]:
    return [views.view(queue, event, turn.now) for event in await turn.load_documents(events)]


def with_states(turn: Turn, queue: str, results: list[Result]) -> list[Result]:
    for result in results:
        if event := turn.event(queue, result.id):
            result.state = views.state_of(event)
    return results


async def load_payloads(turn: Turn, references: Iterable[DocumentRef]) -> dict[DocumentRef, str]:
    """These documents alone, without the results and other payloads of their events."""
    if not (unique := list(dict.fromkeys(references))):
        return {}
    loaded = await turn.load_documents([Event("", State.DONE, 0, "", payload=each) for each in unique])
    return {reference: views.text_of(event.payload) for reference, event in zip(unique, loaded, strict=True)}


def with_payload(event: Event, texts: Mapping[DocumentRef, str]) -> Event:
    """The event with those of its documents as text that `load_payloads` has loaded."""
    if not texts:
        return event
    return map_documents(event, lambda each: texts.get(each, each) if isinstance(each, DocumentRef) else each)
