"""Typed tables for what a queue has beside its events, such as its ledger and its deadlines.

A table is stored as a queue that no call can name, `QUEUE.ledger` and so on, whose events are finished from
the start and carry a value as their payload. So it is ordered by time, written in the same commit as its
cause, and backed up like everything else. Its records are purged under the retention of the owning queue.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from duebell.engine.core.call import Call
from duebell.engine.core.turn import Turn
from duebell.engine.core.views import text_of
from duebell.wire import requests
from duebell.wire.names import hidden_name
from duebell.wire.reading import read_cursor, write_cursor
from duebell_storage.protocol import Query
from duebell_storage.records import MAX_TIME_MS, Event, QueueSettings, State

T = TypeVar("T")


class Record(Struct, Generic[T], frozen=True):
    id: str
    time_ms: int
    """Pages are ordered by this, and then by id."""
    value: T
    """None marks a record that was deleted. Pages leave it out, but it keeps its revision."""
    keep_until_ms: int = MAX_TIME_MS
    """It is purged one retention after this."""
    revision: int | None = None
    tags: tuple[str, ...] = ()
    """A page can select by these."""


class Table(Generic[T]):
    """The table's name and the JSON form of its values are part of the data format."""

    def __init__(self, name: str, value_type: Any) -> None:
        self._name = name
        self._decode = msgspec.json.Decoder(value_type).decode

    def stored_as(self, queue: str) -> str:
        return hidden_name(queue, self._name)

    def exists(self, turn: Turn, queue: str) -> bool:
        return self.stored_as(queue) in turn.store.queues

    def count(self, turn: Turn, queue: str) -> int:
        return turn.store.counts(self.stored_as(queue))[State.DONE] if self.exists(turn, queue) else 0

    async def get(self, turn: Turn, queue: str, id: str) -> Record[T] | None:
        """Like `load`, this locks the record against other daemons."""
        return (await self.load(turn, queue, [id])).get(id)

    async def load(self, turn: Turn, queue: str, ids: Sequence[str]) -> dict[str, Record[T]]:
        """All of these records that exist. If their size is not known to be bounded, use `load_some`."""
        return await self._records(turn, await self._rows(turn, queue, ids))

    async def load_some(
        self, turn: Turn, queue: str, ids: Sequence[str]
    ) -> tuple[dict[str, Record[T]], set[str]]:
        """The first of these records that fit in one step of work, and the ids of those that do not."""
        rows = await self._rows(turn, queue, ids)
        count = turn.fitting(rows)
        return await self._records(turn, rows[:count]), {row.id for row in rows[count:]}

    async def page(
        self, turn: Turn, queue: str, period: requests.Period, *, tag: str | None = None
    ) -> tuple[list[Record[T]], str | None]:
        """The records are not locked."""
        if await self._is_absent(turn, queue):
            return [], None
        start = max((period.from_ms, ""), read_cursor(period.cursor))
        limit = requests.capped(period.limit)
        query = Query(states=[State.DONE], tag=tag, start=start, until_ms=period.to_ms, limit=limit)
        rows, following = await turn.page(self.stored_as(queue), query)
        return list(map(self._record, rows)), write_cursor(following)

    async def read_page(self, call: Call, period: requests.Period) -> tuple[list[Record[T]], str | None]:
        """`page`, as a step of its own."""
        rows = requests.capped(period.limit)
        return await call.run(lambda turn: self.page(turn, call.queue, period), expected_rows=rows)

    def put(self, turn: Turn, queue: str, records: Iterable[Record[T]]) -> None:
        """Each id was loaded, or is new."""
        self._stage(turn, queue, {record.id: _row(record) for record in records})

    def delete(self, turn: Turn, queue: str, ids: Iterable[str]) -> None:
        """Each id was loaded, and exists."""
        self._stage(turn, queue, dict.fromkeys(ids))

    def _stage(self, turn: Turn, queue: str, rows: Mapping[str, Event | None]) -> None:
        if rows and not self.exists(turn, queue):
            turn.store.stage_queue(self.stored_as(queue), QueueSettings())
        turn.put(self.stored_as(queue), dict(rows))

    async def _is_absent(self, turn: Turn, queue: str) -> bool:
        """A turn lists the queues once, but reads rows as they are now, which may refer to a newer table."""
        if self.exists(turn, queue):
            return False
        if (shared := turn.store.shared) is not None:
            await shared.confirm_absent(self.stored_as(queue))
        return True

    async def _rows(self, turn: Turn, queue: str, ids: Sequence[str]) -> list[Event]:
        if await self._is_absent(turn, queue):
            return []
        await turn.load(name := self.stored_as(queue), unique := list(dict.fromkeys(ids)))
        return turn.events(name, unique)

    async def _records(self, turn: Turn, rows: list[Event]) -> dict[str, Record[T]]:
        return {row.id: self._record(row) for row in await turn.load_documents(rows)}

    def _record(self, row: Event) -> Record[T]:
        return Record(
            id=row.id,
            time_ms=row.due_ms,
            value=self._decode(text_of(row.payload)),
            keep_until_ms=row.finished_ms or 0,
            revision=row.revision,
            tags=row.tags,
        )


def _row(record: Record[Any]) -> Event:
    return Event(
        id=record.id,
        state=State.CANCELLED if record.value is None else State.DONE,
        due_ms=record.time_ms,
        key="",
        payload=msgspec.json.encode(record.value).decode(),
        tags=record.tags,
        revision=record.revision,
        finished_ms=record.keep_until_ms,
    )
