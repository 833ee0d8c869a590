"""Reading the whole database as of one instant. This writes nothing, and daemons go on meanwhile."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import anyio

from duebell_storage.cluster import reads
from duebell_storage.cluster.schema import check_format
from duebell_storage.cluster.session import Session
from duebell_storage.documents import referenced_by, total_bytes, with_texts
from duebell_storage.protocol import StoreError
from duebell_storage.records import MAX_TIME_MS, STATE_CODE, ClockReading, Event, QueueSettings

_EVENTS_PER_READ = 500
_BYTES_PER_STEP = 2 * 2**20
# A reader may be slow, but an open snapshot keeps vacuum from removing rows, so it may not stall for ever.
_BEGIN = """
    BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = '5min';
    SELECT to_regclass('duebell.store') IS NOT NULL"""
_CLOCKS = """
    SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint, lease_offset_ms, format
    FROM duebell.store"""


@dataclass(frozen=True)
class Dump:
    _session: Session
    reading: ClockReading
    queues: dict[str, QueueSettings]

    async def events(self, queue: str) -> AsyncGenerator[list[Event]]:
        """A few at a time, with each document as text."""
        for code in STATE_CODE.values():
            fields = {"queue": queue, "until_ms": 2 * MAX_TIME_MS, "limit": _EVENTS_PER_READ + 1}
            start: tuple[int, str] | None = (0, "")
            while start is not None:
                sql = reads.page((code,), by_tag=False)
                [(json,)] = await self._read(sql, **fields, time_ms=start[0], id=start[1])
                found = sorted(reads.decode_events(json), key=lambda event: (event.due_ms, event.id))
                start = (found[-1].due_ms, found.pop().id) if len(found) > _EVENTS_PER_READ else None
                step: list[Event] = []
                size = 0
                for event in found:
                    step.append(event)
                    size += total_bytes([event], with_documents=True)
                    if size >= _BYTES_PER_STEP or event is found[-1]:
                        yield await self._whole(queue, step)
                        step, size = [], 0

    async def _whole(self, queue: str, events: list[Event]) -> list[Event]:
        if not (numbers := referenced_by(events)):
            return events
        if len(texts := dict(await self._read(reads.DOCUMENTS, numbers=list(numbers)))) < len(numbers):
            raise StoreError(f"the database is damaged: queue {queue} lacks a payload or a result")
        return with_texts(events, texts)

    async def _read(self, sql: str, **parameters: object) -> list[Any]:
        # On a cancellation the driver would call a database that may be unreachable.
        with anyio.CancelScope(shield=True):
            rows = await self._session.run(sql, parameters)
        return rows  # noqa: RET504 (to mypy, a scope may swallow an exception and go on from here)


@asynccontextmanager
async def open_dump(url: str) -> AsyncIterator[Dump]:
    with anyio.CancelScope(shield=True):
        session = await Session.open(url, checks_pooler=True)
    try:
        with anyio.CancelScope(shield=True):
            dump = await _begin(session)
        yield dump
    finally:
        with anyio.CancelScope(shield=True):
            await session.close()


async def _begin(session: Session) -> Dump:
    if not (await session.script(_BEGIN))[0][0]:
        raise StoreError("this database holds no Duebell store")
    [(wall_ms, offset_ms, version)] = await session.script(_CLOCKS)
    check_format(version)
    rows = sorted(await session.run(reads.QUEUES, {"version": -1}))
    queues = {name: settings for name, json in rows if (settings := reads.decode_settings(json)) is not None}
    return Dump(session, ClockReading(wall_ms, wall_ms + offset_ms), queues)
