"""What the client needs from an engine, wherever it runs."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from duebell.wire.operations import AnyOperation
from duebell_storage.protocol import Snapshot

Fields = Mapping[str, Any]
"""A request's fields. Both backends read them as JSON, so that they refuse the same input."""

Feed = tuple[str, AsyncIterator[bytes]]
"""A stream's subscription id, and its batches as JSON."""


class Backend(Protocol):
    async def call(self, operation: AnyOperation, queue: str, fields: Fields) -> bytes:
        """The answer, as JSON."""

    def stream(self, queue: str, fields: Fields) -> AbstractAsyncContextManager[Feed]: ...

    def backup(self) -> AbstractAsyncContextManager[Snapshot]: ...

    def export(self, fields: Fields) -> AbstractAsyncContextManager[AsyncIterator[bytes]]: ...
