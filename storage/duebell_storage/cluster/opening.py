"""Opening the store, and running the tasks that it needs."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from duebell_storage.cluster.session import Away
from duebell_storage.cluster.side import SideStore
from duebell_storage.cluster.store import ClusterStore
from duebell_storage.protocol import Busy
from duebell_storage.tasks import task_group

_RECONNECT_S = 0.5


@asynccontextmanager
async def open_store(
    url: str,
    *,
    keeps_time: bool = True,
    on_wait: Callable[[str], Awaitable[None]] | None = None,
    folder: Path | None = None,
) -> AsyncIterator[ClusterStore]:
    """Only on asyncio. `keeps_time` is false for a caller with a clock of its own.

    While it has to wait for the server or for others, it tells `on_wait` why every few seconds.
    Without that, it gives up. `folder` is where it keeps its `Note`.
    """
    store = ClusterStore(url, keeps_time=keeps_time, folder=folder)
    store.side = SideStore(store)
    async with task_group() as tasks:
        try:
            while True:
                try:
                    with anyio.CancelScope(shield=True):
                        await store.reload()
                    break
                except Busy as busy:
                    if on_wait is None:
                        raise
                    await on_wait(str(busy))
                    await anyio.sleep(_RECONNECT_S if isinstance(busy, Away) else 0)
            tasks.start_soon(store.notifier.send)
            tasks.start_soon(store.notifier.listen)
            yield store
        finally:
            store.notifier.stop()
            with anyio.CancelScope(shield=True):
                await store.close()
