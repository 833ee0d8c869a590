"""A worker's database connections, which no request ever comes to close."""

import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio
from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import close_old_connections, connections, reset_queries

from duebell.client.blocking import SyncBell
from duebell.worker.program import RelayLoop, relay_from


@contextmanager
def fresh_connections() -> Iterator[None]:
    """As around a request. It also tries each connection first, or a dropped one would cost an attempt."""
    reset_queries()
    close_old_connections()
    for connection in connections.all(initialized_only=True):
        if connection.connection is not None and not connection.is_usable():
            connection.close()
    try:
        yield
    finally:
        close_old_connections()


@asynccontextmanager
async def own_connections() -> AsyncIterator[None]:
    """For a task on the worker's event loop. As in an ASGI request, its queries get a thread of their own."""
    async with ThreadSensitiveContext():
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await sync_to_async(connections.close_all)()


def relay_through(database: str) -> RelayLoop:
    def run(bell: SyncBell, stop: threading.Event) -> None:
        try:
            relay_from(connections[database])(bell, stop)  # A connection belongs to the thread that asks.
        finally:
            connections.close_all()

    return run
