"""Turns a layer into the statements that bring the table up to date with it."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import chain, islice
from operator import attrgetter, itemgetter

import msgspec

from duebell_storage.embedded.database import Statement
from duebell_storage.embedded.overlay import Layer, Patch
from duebell_storage.embedded.schema import STATE_CODE
from duebell_storage.records import TIMER_OF, Event

Row = tuple[object, ...]

_MOST_ROWS = 2048
_MOST_DOCUMENTS = 16

_encode = msgspec.json.Encoder().encode


def fold(layer: Layer) -> Iterator[Statement]:
    """Rows go in key order, so that each page is visited once.

    With OR FAIL, SQLite keeps no undo log for each statement; a failure undoes the whole fold in any case.
    """
    patches = {layer.queues[queue].number: patch for queue, patch in layer.patches.items()}
    patches = dict(sorted(patches.items(), key=itemgetter(0)))
    by_id = {
        queue: sorted(filter(None, p.events.values()), key=attrgetter("id")) for queue, p in patches.items()
    }

    yield from batched("INSERT OR FAIL INTO erase_events", _old_rows(patches))
    yield from batched("INSERT OR FAIL INTO erase_tags", _old_tags(patches))
    yield from batched("INSERT OR FAIL INTO erase_ids", _deleted_ids(patches))
    yield from batched("INSERT OR REPLACE INTO ids", _new_ids(patches, by_id))
    yield from batched("INSERT OR FAIL INTO events", _new_rows(by_id))
    yield from batched("INSERT OR FAIL INTO tags", _new_tags(by_id))

    documents = layer.documents.items()
    yield from batched(
        "INSERT OR FAIL INTO erase_documents", ((number,) for number, text in documents if text is None)
    )
    kept = (row for row in documents if row[1] is not None)
    yield from batched("INSERT OR FAIL INTO documents", kept, most=_MOST_DOCUMENTS)
    queues = ((name, _encode(row).decode()) for name, row in layer.queues.items())
    yield from batched("INSERT OR REPLACE INTO queues", queues)
    yield "UPDATE store SET folded = ?, reading = ?", (layer.last, _encode(layer.reading).decode())


def batched(insert: str, rows: Iterable[Row], *, most: int = _MOST_ROWS) -> Iterator[Statement]:
    """Many rows to a statement, since `executemany` would wait for the GIL after each.

    Counts are powers of four or `most`, so that the few statements needed are compiled only once.
    """
    rows = iter(rows)
    while chunk := list(islice(rows, most)):
        count = most
        while chunk:
            if count > len(chunk):
                count = 4 ** ((len(chunk).bit_length() - 1) // 2)
            yield _with_values(insert, len(chunk[0]), count), list(chain.from_iterable(chunk[:count]))
            del chunk[:count]


@cache
def _with_values(insert: str, columns: int, count: int) -> str:
    row = f"({','.join('?' * columns)})"
    return f"{insert} VALUES {','.join([row] * count)}"


def _old_rows(patches: Mapping[int, Patch]) -> Iterator[Row]:
    for queue, patch in patches.items():
        rows = [(queue, STATE_CODE[state], due_ms, id) for id, (state, due_ms, _) in patch.places.items()]
        yield from sorted(rows, key=itemgetter(2))


def _old_tags(patches: Mapping[int, Patch]) -> Iterator[Row]:
    for queue, patch in patches.items():
        places = patch.places.items()
        yield from sorted(
            (queue, tag, STATE_CODE[state], due_ms, id)
            for id, (state, due_ms, tags) in places
            for tag in tags
        )


def _deleted_ids(patches: Mapping[int, Patch]) -> Iterator[Row]:
    for queue, patch in patches.items():
        yield from ((queue, id) for id in sorted(id for id in patch.places if patch.events[id] is None))


def _new_ids(patches: Mapping[int, Patch], by_id: Mapping[int, list[Event]]) -> Iterator[Row]:
    for queue, events in by_id.items():
        places = patches[queue].places
        for event in events:
            if event.id not in places or places[event.id][1] != event.due_ms:
                yield queue, event.id, event.due_ms


def _new_rows(by_id: Mapping[int, list[Event]]) -> Iterator[Row]:
    for queue, events in by_id.items():
        for event in sorted(events, key=attrgetter("due_ms")):
            state = event.state
            yield (
                queue,
                STATE_CODE[state],
                event.due_ms,
                event.id,
                TIMER_OF[state](event),
                _encode(event).decode(),
            )


def _new_tags(by_id: Mapping[int, list[Event]]) -> Iterator[Row]:
    for queue, events in by_id.items():
        tagged = [event for event in events if event.tags or event.next]
        yield from sorted(
            (queue, tag, STATE_CODE[e.state], e.due_ms, e.id) for e in tagged for tag in e.all_tags()
        )
