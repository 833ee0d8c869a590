"""Turns a layer into the statements that bring the table up to date with it.

Rows are made lazily, and so on the database's thread. A sealed layer does not change meanwhile.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, repeat
from operator import attrgetter, itemgetter

import msgspec

from duebell_storage.embedded.checksums import checksum, record_checksums
from duebell_storage.embedded.database import Statement
from duebell_storage.embedded.minutes import net_change
from duebell_storage.embedded.overlay import Layer, Patch
from duebell_storage.embedded.rows import Row, insert_rows
from duebell_storage.embedded.schema import QueueRow, existing
from duebell_storage.records import STATE_CODE, TIMER_OF, Event, State, encode_events

_EVENTS_PER_STEP = 64
"""So few stay in the processor's cache through all the passes that make their rows."""
_BYTES_PER_STEP = 2**20

_encode = msgspec.json.Encoder().encode
_id_of, _due_time_of = attrgetter("id"), attrgetter("due_ms")


def fold(layer: Layer) -> Iterator[Statement]:
    """Rows go in key order, so that each page is visited once.

    If SQLite changes a page again after it has left the cache, it rewrites all of the WAL from that page on.
    So the ids, which take the most pages, go first, and each table is finished before the next.
    """
    patches = sorted((layer.queues[queue].number, patch) for queue, patch in layer.patches.items())
    changes = sum(len(patch.events) for _, patch in patches)

    def insert(
        table: str, rows: Callable[[int, Patch], Iterable[Row]], on_conflict: str = "FAIL"
    ) -> Statement:
        all_rows = chain.from_iterable(rows(*pair) for pair in patches)
        return insert_rows(table, all_rows, about=changes, on_conflict=on_conflict)

    yield insert("erase_ids", _deleted_ids)
    yield insert("ids", _new_ids, on_conflict="REPLACE")
    yield insert("erase_tags", _old_tags)
    yield insert("tags", _new_tags, on_conflict="IGNORE")
    yield insert("erase_events", _old_rows)
    yield insert("events", _new_rows)
    yield insert("add_to_minutes", _minutes)

    if documents := layer.documents.items():
        erased = ((number,) for number, text in documents if text is None)
        yield insert_rows("erase_documents", erased, about=len(documents))
        kept = [(number, text) for number, text in documents if text is not None]
        # SQLite copies what it is given, so large ones go a few at a time.
        fitting = _BYTES_PER_STEP // max((len(text) for _, text in kept), default=1)
        rows = ((number, text, checksum(text.encode(), number)) for number, text in kept)
        yield insert_rows("documents", rows, about=min(len(kept), fitting))
    yield write_queues(existing(layer.queues))
    if removed := [(name,) for name, row in layer.queues.items() if row.is_removed]:
        yield Statement("DELETE FROM queues WHERE name = ?", removed)
    reading = _encode(layer.reading)
    yield Statement(
        "UPDATE store SET folded = ?, reading = ?, checksum = ?",
        [(layer.last, reading.decode(), checksum(reading, layer.last))],
    )


def write_queues(queues: Mapping[str, QueueRow]) -> Statement:
    records = ((name, _encode(row)) for name, row in queues.items())
    rows = ((name, record.decode(), checksum(record, name)) for name, record in records)
    return insert_rows("queues", rows, about=len(queues), on_conflict="REPLACE")


def _old_rows(queue: int, patch: Patch) -> list[Row]:
    rows: list[Row] = [(queue, STATE_CODE[state], ms, id) for id, (state, ms, _) in patch.places.items()]
    rows.sort(key=itemgetter(2))
    return rows


def _old_tags(queue: int, patch: Patch) -> list[Row]:
    places = patch.places.items()
    return sorted(
        (queue, tag, STATE_CODE[state], ms, id) for id, (state, ms, tags) in places if tags for tag in tags
    )


def _deleted_ids(queue: int, patch: Patch) -> Iterator[Row]:
    deleted = [id for id, event in patch.events.items() if event is None and id in patch.places]
    return zip(repeat(queue), sorted(deleted))


def _new_ids(queue: int, patch: Patch) -> Iterator[Row]:
    moved = list(filter(None, patch.events.values()))
    if places := patch.places:
        moved = [
            event for event in moved if (place := places.get(event.id)) is None or place[1] != event.due_ms
        ]
    moved.sort(key=_id_of)
    return zip(repeat(queue), map(_id_of, moved), map(_due_time_of, moved))


def _new_rows(queue: int, patch: Patch) -> Iterator[Row]:
    by_state: dict[State, list[Event]] = {state: [] for state in State}
    for event in filter(None, patch.events.values()):
        by_state[event.state].append(event)
    return chain.from_iterable(_rows_of_state(queue, *pair) for pair in by_state.items() if pair[1])


def _rows_of_state(queue: int, state: State, events: list[Event]) -> Iterator[Row]:
    events.sort(key=_due_time_of)
    steps = (events[start : start + _EVENTS_PER_STEP] for start in range(0, len(events), _EVENTS_PER_STEP))
    return chain.from_iterable(_rows_of_step(queue, state, step) for step in steps)


def _rows_of_step(queue: int, state: State, events: list[Event]) -> Iterator[Row]:
    records = encode_events(events)
    return zip(
        repeat(queue),
        repeat(STATE_CODE[state]),
        map(_due_time_of, events),
        map(_id_of, events),
        repeat(0) if state is State.SCHEDULED else map(TIMER_OF[state], events),
        records,
        record_checksums(queue, records),
    )


def _new_tags(queue: int, patch: Patch) -> list[Row]:
    tagged = [e for e in patch.events.values() if e and (e.tags or e.next or e.group is not None)]
    return sorted((queue, tag, STATE_CODE[e.state], e.due_ms, e.id) for e in tagged for tag in e.all_tags())


def _minutes(queue: int, patch: Patch) -> Iterator[Row]:
    change = net_change(patch.places.values(), patch.events.values())
    minutes = sorted(filter(change.__getitem__, change))
    return zip(repeat(queue), minutes, map(change.__getitem__, minutes))
