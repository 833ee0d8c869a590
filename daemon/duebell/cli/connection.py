"""How commands reach the daemon."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from difflib import get_close_matches

from duebell.client.bell import Bell, connect
from duebell.client.queue import Queue
from duebell.errors import NoSuchQueue


def daemon() -> AbstractAsyncContextManager[Bell]:
    """Someone at a terminal would rather hear at once that it is not there."""
    return connect(reconnect_for=0)


@asynccontextmanager
async def queue_named(name: str) -> AsyncIterator[Queue]:
    async with daemon() as bell:
        try:
            yield bell.queue(name)
        except NoSuchQueue as error:
            names = {status.name.lower(): status.name for status in await bell.queues()}
            close = get_close_matches(name.lower(), names, n=1)
            hint = f"did you mean {names[close[0]]}?" if close else "`duebell status` lists those that exist"
            raise NoSuchQueue(f"{error}; {hint}") from None
