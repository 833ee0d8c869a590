"""Reading the table file, and folding a layer into it."""

import os
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterable
from contextlib import aclosing, asynccontextmanager
from functools import cache
from typing import Any, TypeVar

import anyio
import msgspec

from duebell_storage.embedded.database import Database, Statement
from duebell_storage.embedded.schema import QueueRow
from duebell_storage.embedded.spans import Span
from duebell_storage.protocol import Snapshot, StoreError
from duebell_storage.records import STATE_CODE, ClockReading, Event, Position, State

T = TypeVar("T")

_CHUNK_BYTES = 2**20
_EVENTS = msgspec.json.Decoder(list[Event])
_POSITIONS = msgspec.json.Decoder(list[Position])
_QUEUES = msgspec.json.Decoder(dict[str, QueueRow])
_READING: msgspec.json.Decoder[ClockReading | None] = msgspec.json.Decoder(ClockReading | None)


def _as_one_row(select: str) -> str:
    return f"SELECT CAST('[' || coalesce(group_concat(record), '') || ']' AS BLOB) FROM ({select})"


@cache
def _span_sql(*, by_timer: bool, by_tag: bool, with_records: bool) -> str:
    """Without records, it reads positions from an index alone."""
    if by_timer:
        time, rows = "timer_ms", "events INDEXED BY events_by_timer WHERE state != 0 AND"
    elif by_tag:
        join = "CROSS JOIN events USING (queue, state, due_ms, id)" if with_records else ""
        time, rows = "due_ms", f"tags {join} WHERE tag = :tag AND"
    else:
        time, rows = "due_ms", "events WHERE"
    return _as_one_row(f"""
        SELECT {"record" if with_records else f"json_array({time}, id)"} AS record
        FROM {rows} queue = :queue AND state = :state
            AND ({time}, id) >= (:time_ms, :id) AND {time} <= :until_ms
        ORDER BY {time}, id LIMIT :limit""")


_BY_ID = _as_one_row(f"""
    SELECT record FROM json_each(:ids) AS wanted
    CROSS JOIN ids ON ids.queue = :queue AND ids.id = wanted.value
    CROSS JOIN events ON events.queue = :queue AND state IN {tuple(STATE_CODE.values())}
        AND events.due_ms = ids.due_ms AND events.id = ids.id""")
_LAST_DUE = """
    SELECT max((SELECT max(due_ms) FROM events WHERE queue = :queue AND state = states.value))
    FROM json_each(:states) AS states"""
_LAST_DUE_BY_TAG = """
    SELECT max((SELECT max(due_ms) FROM tags WHERE queue = :queue AND tag = :tag AND state = states.value))
    FROM json_each(:states) AS states"""
_COUNT_DUE = """
    SELECT (SELECT folded FROM store), count(*)
    FROM (SELECT 1 FROM events WHERE queue = ? AND state = 0 AND due_ms <= ? LIMIT ?)"""
_MINUTES = """
    SELECT (SELECT folded FROM store), json_group_array(minute), json_group_array(events)
    FROM minutes WHERE queue = ? AND minute < ?"""
_DOCUMENTS = """
    SELECT json_group_object(CAST(number AS TEXT), documents.json)
    FROM documents WHERE number IN (SELECT value FROM json_each(?))"""
_SUMMARY = """
    SELECT folded, reading, (SELECT json_group_object(name, json(record)) FROM queues) FROM store"""


class Table:
    """Queues are given by their numbers. Each read is one statement, and so sees one state of the file."""

    def __init__(self, *, writer: Database, reader: Database, descriptor: int) -> None:
        self.writer = writer
        self.closed = False
        self._reader = reader
        self._descriptor = descriptor
        self._writing = anyio.Lock()
        self._background_read = anyio.Lock()
        """Held during a read from another task than the actor, so that `close` waits for it."""
        self._is_frozen = False

    async def close(self) -> None:
        """Call this before closing the connections, since closing them writes to the file."""
        async with self._writing, self._background_read:
            self.closed = True

    async def summary(self) -> tuple[int, ClockReading | None, dict[str, QueueRow]]:
        """The number of the last journal entry that was folded, and the clocks and queues as of then."""
        [(folded, reading, queues)] = await self._reader.run(_SUMMARY)
        return folded, self._decode(_READING, reading), self._decode(_QUEUES, queues)

    async def find(self, queue: int, ids: Iterable[str]) -> list[Event]:
        [(data,)] = await self._reader.run(
            _BY_ID, {"queue": queue, "ids": msgspec.json.encode(list(ids)).decode()}
        )
        return self._decode(_EVENTS, data)

    async def page(self, queue: int, span: Span, *, limit: int) -> list[Event]:
        """The span's first events, in no particular order."""
        return self._decode(_EVENTS, await self._read_span(queue, span, limit=limit, with_records=True))

    async def positions(self, queue: int, span: Span, *, limit: int) -> list[Position]:
        """Where the span's first events are, in order."""
        return sorted(
            self._decode(_POSITIONS, await self._read_span(queue, span, limit=limit, with_records=False))
        )

    async def last_due_ms(self, queue: int, states: Iterable[State], *, tag: str | None) -> int | None:
        codes = msgspec.json.encode([STATE_CODE[state] for state in states]).decode()
        sql = _LAST_DUE if tag is None else _LAST_DUE_BY_TAG
        [(due_ms,)] = await self._reader.run(sql, {"queue": queue, "states": codes, "tag": tag})
        return None if due_ms is None else int(due_ms)

    async def count_due(self, queue: int, *, until_ms: int, limit: int) -> tuple[int, int]:
        """The last entry that was folded, and the count as of then."""
        [(folded, count)] = await self._reader.run(_COUNT_DUE, (queue, until_ms, limit))
        return folded, count

    async def minutes(self, queue: int, *, before: int) -> tuple[int, dict[int, int]]:
        """The last entry that was folded, and the counts as of then."""
        async with self._background_read:
            if self.closed:
                raise StoreError("the store is being opened again")
            with anyio.CancelScope(shield=True):
                [(folded, *columns)] = await self._reader.run(_MINUTES, (queue, before))
        return folded, dict(zip(*map(msgspec.json.decode, columns), strict=True))

    async def documents(self, numbers: Collection[int]) -> dict[int, str]:
        [(text,)] = await self._reader.run(_DOCUMENTS, (msgspec.json.encode(list(numbers)).decode(),))
        found = self._decode(msgspec.json.Decoder(dict[int, str]), text)
        if len(found) < len(numbers):
            raise StoreError(f"{self._reader.path} is damaged: a payload is missing")
        return found

    async def write(self, statements: Iterable[Statement]) -> None:
        async with self._writing:
            await self.writer.transact(statements)
            if not self._is_frozen:
                await self._checkpoint()

    @asynccontextmanager
    async def frozen(self) -> AsyncIterator[Snapshot]:
        """Only a checkpoint changes the file itself. So without them it can be copied, while folds go on."""
        async with self._writing:
            self._check_open()
            if self._is_frozen:
                raise StoreError("another backup is under way")
            with anyio.CancelScope(shield=True):
                if not await self._checkpoint():
                    raise StoreError(f"another program is reading {self.writer.path}: try again")
            self._is_frozen, size = True, os.fstat(self._descriptor).st_size
        try:
            async with aclosing(self._chunks(size)) as chunks:
                yield Snapshot(size, chunks)
        finally:
            self._is_frozen = False

    async def _chunks(self, size: int) -> AsyncGenerator[bytes]:
        for start in range(0, size, _CHUNK_BYTES):
            try:
                chunk = await anyio.to_thread.run_sync(os.pread, self._descriptor, _CHUNK_BYTES, start)
            except OSError as error:
                raise StoreError(f"{self.writer.path}: {error.strerror}") from error
            self._check_open()
            yield chunk

    def _check_open(self) -> None:
        if self.closed:
            raise StoreError("the store was closed during the backup")

    async def _checkpoint(self) -> bool:
        """SQLite's own checkpoint gives up if a read is under way, and then the WAL would grow."""
        [(busy, _, _)] = await self.writer.run("PRAGMA wal_checkpoint(RESTART)")
        return not busy

    async def _read_span(self, queue: int, span: Span, *, limit: int, with_records: bool) -> Any:
        sql = _span_sql(
            by_timer=span.time_field != "due_ms", by_tag=span.tag is not None, with_records=with_records
        )
        parameters = {
            "queue": queue,
            "state": STATE_CODE[span.state],
            "tag": span.tag,
            "time_ms": span.start[0],
            "id": span.start[1],
            "until_ms": span.until_ms,
            "limit": limit,
        }
        [(data,)] = await self._reader.run(sql, parameters)
        return data

    def _decode(self, decoder: msgspec.json.Decoder[T], data: Any) -> T:
        try:
            return decoder.decode(data)
        except ValueError as error:
            raise StoreError(f"{self._reader.path} is damaged: a record cannot be read") from error
