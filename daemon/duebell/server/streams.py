"""The calls that stay open: server-sent events, and claims that wait."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from starlette.types import Receive, Send

from duebell.engine import Engine
from duebell.server.responses import encode
from duebell.wire import requests
from duebell.wire.operations import HEARTBEAT_S, SUBSCRIPTION_HEADER
from duebell.wire.reading import one_line
from duebell_storage.tasks import task_group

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
