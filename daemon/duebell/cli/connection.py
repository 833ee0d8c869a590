"""How commands reach the daemon."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from duebell.client.bell import Bell, connect
from duebell.client.queue import Queue


def daemon() -> AbstractAsyncContextManager[Bell]:
    """Someone at a terminal would rather hear at once that it is not there."""
    return connect(reconnect_for=0)


@asynccontextmanager
async def queue_named(name: str) -> AsyncIterator[Queue]:
    async with daemon() as bell:
        yield bell.queue(name)
