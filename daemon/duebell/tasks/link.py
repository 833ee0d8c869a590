"""How tasks reach Duebell: through a daemon, or through the engine of a test."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from duebell.client import under_test
from duebell.client.bell import Bell, connect
from duebell.client.blocking import SyncBell, connect_sync


class Link:
    def __init__(self, url: str | Sequence[str] | None, token: str | None) -> None:
        self._url, self._token = url, token
        self._bell = connect_sync(url, token=token)

    @property
    def bell(self) -> SyncBell:
        """It connects at first use, and belongs to no event loop, so any thread or process may use it."""
        return under_test.engine.bell if under_test.engine else self._bell

    def connect(self) -> AbstractAsyncContextManager[Bell]:
        return connect(self._url, token=self._token)
