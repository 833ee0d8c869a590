"""The calls that stay open: server-sent events, claims that wait, backups and exports."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from starlette.types import Receive, Send

from duebell.engine import Engine
from duebell.errors import Unavailable
from duebell.logs import log
from duebell.server.responses import encode
from duebell.wire import requests
from duebell.wire.operations import HEARTBEAT_S, SUBSCRIPTION_HEADER
from duebell.wire.reading import one_line
from duebell_storage.protocol import StoreError
from duebell_storage.tasks import task_group

_BACKUP_STALL_S = 60
_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


@asynccontextmanager
async def while_connected(receive: Receive) -> AsyncIterator[None]:
    """Leave the block as soon as the caller hangs up."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        tasks.cancel_scope.cancel()

    async with task_group() as tasks:
        tasks.start_soon(watch)
        yield
        tasks.cancel_scope.cancel()


async def stream(engine: Engine, queue: str, request: requests.Stream, receive: Receive, send: Send) -> None:
    async with while_connected(receive), engine.stream(queue, request) as subscriber:
        headers = [*_HEADERS, (SUBSCRIPTION_HEADER.encode(), subscriber.id.encode())]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        message = b": subscribed\n\n"
        while message:
            await send({"type": "http.response.body", "body": message, "more_body": True})
            message = b": still here\n\n"
            with anyio.move_on_after(HEARTBEAT_S):
                batch = await engine.next_batch(subscriber)
                message = b"" if batch is None else b"event: batch\ndata: %b\n\n" % one_line(encode(batch))
        await send({"type": "http.response.body"})


async def send_backup(engine: Engine, receive: Receive, send: Send) -> None:
    """If it fails on the way, the answer falls short of its length, and the caller can tell."""
    async with while_connected(receive), engine.backup() as snapshot:
        headers = [(b"content-type", b"application/vnd.sqlite3"), (b"content-length", b"%d" % snapshot.size)]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        try:
            async for chunk in snapshot.chunks:
                with anyio.fail_after(_BACKUP_STALL_S):  # The table's WAL grows for as long as this lasts.
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
        except (StoreError, TimeoutError) as error:
            log.error("a backup was cut short", cause=str(error) or "its caller stopped reading")
            return
        await send({"type": "http.response.body"})


async def send_export(engine: Engine, request: requests.Export, receive: Receive, send: Send) -> None:
    """If it fails on the way, the answer lacks the last line of an export, and the caller can tell."""
    async with while_connected(receive), engine.export(request) as chunks:
        chunk = await anext(chunks)  # Until this has come, a refusal can still be the answer.
        headers = [(b"content-type", b"application/jsonl"), *_HEADERS[1:]]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        try:
            while chunk:
                with anyio.fail_after(_BACKUP_STALL_S):
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                chunk = await anext(chunks, b"")
        except (Unavailable, TimeoutError) as error:
            log.error("an export was cut short", cause=str(error) or "its caller stopped reading")
            return
        await send({"type": "http.response.body"})
