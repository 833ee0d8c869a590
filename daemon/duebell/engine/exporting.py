"""An export as a stream of chunks, from a store that is in use."""

from collections.abc import AsyncGenerator, Collection
from contextlib import AbstractAsyncContextManager, aclosing
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from duebell.engine import export
from duebell.engine.stores import cluster_dump
from duebell.errors import Unavailable
from duebell_storage.embedded.copies import read_table_file
from duebell_storage.protocol import Snapshot, StoreError

_CHUNK_BYTES = 2**17
_PAUSE_S = 0.002
"""A turn of the actor needs many passes of the event loop, so yielding for just one would not be enough."""


async def from_database(url: str, queues: Collection[str]) -> AsyncGenerator[bytes]:
    try:
        async with cluster_dump(url) as dump:
            names = export.chosen(dump.queues, queues)
            yield export.first_line(dump.reading)
            lines = 1
            for name in names:
                yield export.queue_line(name, dump.queues[name])
                lines += 1
                async with aclosing(dump.events(name)) as steps:
                    async for events in steps:
                        yield b"".join([export.event_line(name, event) for event in events])
                        lines += len(events)
            yield export.last_line(lines)
    except StoreError as error:
        raise Unavailable(str(error)) from error


async def from_backup(
    backup: AbstractAsyncContextManager[Snapshot], queues: Collection[str]
) -> AsyncGenerator[bytes]:
    """By way of a copy, so that a slow reader does not keep the table's WAL growing."""
    try:
        with TemporaryDirectory(prefix="duebell-") as scratch:
            async with backup as snapshot, await anyio.open_file(Path(scratch, "backup"), "wb") as copy:
                async for part in snapshot.chunks:
                    await copy.write(part)
            with read_table_file(Path(scratch, "backup")) as table:
                chunk = bytearray()
                for line in export.export_lines(table, queues):
                    chunk += line
                    if len(chunk) >= _CHUNK_BYTES:
                        yield bytes(chunk)
                        chunk.clear()
                        await anyio.sleep(_PAUSE_S)
                yield bytes(chunk)
    except StoreError as error:
        raise Unavailable(str(error)) from error
    except OSError as error:
        raise Unavailable(f"cannot copy the store into a temporary folder: {error.strerror}") from None
