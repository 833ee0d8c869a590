"""No conversion of a record loses a field.

The records are filled from their type annotations, so a field that is added later is covered at once.
"""

from enum import Enum
from itertools import count
from types import NoneType, UnionType
from typing import get_args, get_origin, get_type_hints

import anyio
import msgspec
import pytest
from msgspec.structs import asdict, fields, replace

from duebell.backups.migration import migrate
from duebell.backups.restore import restore
from duebell.engine.export import export_lines
from duebell.rules import leasing, scheduling
from duebell_storage import cluster, embedded
from duebell_storage.documents import INLINE_LIMIT, document_bytes, total_bytes
from duebell_storage.embedded.bulk import bulk_load
from duebell_storage.embedded.copies import read_table_file
from duebell_storage.embedded.files import TABLE_FILE
from duebell_storage.records import (
    ClockReading,
    DocumentRef,
    Ending,
    Event,
    QueueSettings,
    Record,
    State,
    Successor,
)
from tests.storage.stores import NOW, everything, put

CARRIED_FROM_THE_NEW_SCHEDULE = {
    "due_ms",
    "key",
    "payload",
    "tags",
    "asked_ms",
    "revision",
    "max_attempts",
    "group",
}
CARRIED_FROM_THE_LEASED_EVENT = {"id", "lease"}
RESET = {
    "state": State.SCHEDULED,
    "ending": Ending.ACKED,
    "attempt": 0,
    "history": (),
    "finished_ms": None,
    "result": None,
    "next": None,
    "arrival": None,
    # A once queue has no successors, and a leased reminder is cancelled before it is set again.
    "gate": None,
    "origin": None,
}
"""What each remaining field of an event is when its successor starts after an ack."""

ORIGINS = [kind for kind in get_args(get_type_hints(Event)["origin"]) if kind is not NoneType]


class Filler:
    """Makes a value of any type in a record. No number or text occurs twice, so a swap shows too."""

    def __init__(self, document_length=20):
        self._numbers = count(1000)
        self._document_length = document_length
        self.documents = 0

    def record(self, kind, **given):
        made = kind(
            **{name: given.get(name) or self._value(hint) for name, hint in get_type_hints(kind).items()}
        )
        for field in fields(kind):
            assert getattr(made, field.name) != field.default, (
                f"{kind.__name__}.{field.name} is at its default"
            )
        return made

    def _value(self, hint):
        if DocumentRef in get_args(hint):
            self.documents += 1
            return f'"{next(self._numbers):é<{self._document_length - 2}}"'
        if get_origin(hint) is UnionType:
            return self._value(get_args(hint)[0])
        if get_origin(hint) is tuple:
            return tuple(self._value(get_args(hint)[0]) for _ in range(2))
        if issubclass(hint, Record):
            return self.record(hint)
        if issubclass(hint, Enum):
            return list(hint)[next(self._numbers) % len(hint)]
        number = next(self._numbers)
        return {bool: True, int: number, str: f"text-{number}"}[hint]


def full_events(state=State.DONE):
    """Each kind of origin, with small and with large documents. A restore does not change done events."""
    fillers = [Filler(), Filler(INLINE_LIMIT + 1)]
    events = [
        filler.record(Event, id=f"{origin.__name__}{number}", state=state, origin=filler.record(origin))
        for number, filler in enumerate(fillers)
        for origin in ORIGINS
    ]
    return sorted(events, key=lambda event: (event.due_ms, event.id))


SETTINGS = replace(Filler().record(QueueSettings), is_deleting=False)  # An export would leave it out.
READING = Filler().record(ClockReading)


async def write(store):
    await store.begin(NOW)
    store.stage_queue("q", SETTINGS)
    await put(store, *full_events())
    await store.commit(READING)


async def check(opening):
    async with opening as store:
        await store.begin(NOW)
        assert await everything(store) == full_events()
        assert (store.queues["q"], store.last_reading) == (SETTINGS, READING)


def open_embedded(folder):
    return embedded.open_store(folder, embedded.Sizes())


@pytest.fixture
def folder(tmp_path):
    """A stopped store, with everything in its table."""

    async def fill():
        async with open_embedded(tmp_path / "data") as store:
            await write(store)

    anyio.run(fill)
    return tmp_path / "data"


def test_each_field_of_an_event_is_declared_either_carried_or_reset_by_a_successor():
    declared = [*CARRIED_FROM_THE_NEW_SCHEDULE, *CARRIED_FROM_THE_LEASED_EVENT, *RESET]
    assert sorted(declared) == sorted(Event.__struct_fields__)
    # The revision goes on the event at once, so that a stale schedule is refused while the successor waits.
    assert set(Successor.__struct_fields__) == CARRIED_FROM_THE_NEW_SCHEDULE - {"revision"}


def test_a_successor_carries_and_resets_what_is_declared():
    filler = Filler()
    leased = replace(filler.record(Event), state=State.LEASED, ending=None)
    fresh = replace(filler.record(Event), id=leased.id, state=State.SCHEDULED)
    waiting, _ = scheduling.schedule(leased, fresh, if_absent=False)
    started, _ = leasing.ack(waiting, leased.lease.token, "1", ClockReading(wall_ms=0, lease_ms=0))
    assert asdict(started) == {
        **{name: getattr(fresh, name) for name in CARRIED_FROM_THE_NEW_SCHEDULE},
        **{name: getattr(leased, name) for name in CARRIED_FROM_THE_LEASED_EVENT},
        **RESET,
    }


async def test_every_field_survives_the_journal(tmp_path):
    async with open_embedded(tmp_path) as store:
        await write(store)
        store.close = store._close_files
    with read_table_file(tmp_path / TABLE_FILE) as table:
        assert not table.queues
    await check(open_embedded(tmp_path))


def test_every_field_survives_the_table(folder):
    with read_table_file(folder / TABLE_FILE) as table:
        assert list(table.events("q")) == full_events()
    anyio.run(check, open_embedded(folder))


async def test_every_field_survives_postgresql(postgres):
    async with cluster.open_store(url := postgres.emptied_database(), keeps_time=False) as store:
        await write(store)
    await check(cluster.open_store(url, keeps_time=False))


def test_every_field_survives_a_backup_and_its_restore(folder, tmp_path):
    restore(folder / TABLE_FILE, tmp_path / "restored")
    anyio.run(check, open_embedded(tmp_path / "restored"))


def test_every_field_survives_an_export_and_its_restore(folder, tmp_path):
    with read_table_file(folder / TABLE_FILE) as table:
        (tmp_path / "export").write_bytes(b"".join(export_lines(table, ())))
    restore(tmp_path / "export", tmp_path / "restored")
    anyio.run(check, open_embedded(tmp_path / "restored"))


def test_every_field_survives_a_migration(folder, postgres):
    migrate(folder, url := postgres.new_database(), lambda *_: None)
    anyio.run(check, cluster.open_store(url, keeps_time=False))


def test_every_field_survives_a_bulk_load(tmp_path):
    events = full_events(State.SCHEDULED)
    bulk_load(tmp_path, "q", events, settings := QueueSettings(), may_create=True, report=lambda *_: None)
    with read_table_file(tmp_path / TABLE_FILE) as table:
        assert (list(table.events("q")), table.queues["q"].settings) == (events, settings)


async def test_every_document_is_counted_and_is_stored_apart_when_it_is_large(tmp_path):
    filler = Filler(length := 10 * INLINE_LIMIT)
    event = filler.record(Event, state=State.DONE)
    assert total_bytes([event], with_documents=True) >= document_bytes(event) == filler.documents * length
    async with open_embedded(tmp_path) as store:
        store.stage_queue("q", SETTINGS)
        assert len(msgspec.json.encode(await put(store, event))) < length
