"""The backend for an engine in this process."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager

import msgspec

from duebell.client.backend import Feed, Fields
from duebell.client.encoding import to_json
from duebell.engine import Engine
from duebell.wire import requests
from duebell.wire.operations import AnyOperation
from duebell.wire.reading import decode
from duebell_storage.protocol import Snapshot

_encode = msgspec.json.Encoder().encode


class EmbeddedBackend:
    def __init__(self, engine: Engine, *, caller: str = "embedded") -> None:
        """`caller` is its name in the audit trail."""
        self._engine = engine
        self._caller = caller

    async def call(self, operation: AnyOperation, queue: str, fields: Fields) -> bytes:
        request = decode(operation.request, bytes(to_json(fields)))
        return _encode(await self._engine.call(operation, queue, request, self._caller))

    def backup(self) -> AbstractAsyncContextManager[Snapshot]:
        return self._engine.backup()

    def export(self, fields: Fields) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        return self._engine.export(decode(requests.Export, bytes(to_json(fields))))

    @asynccontextmanager
    async def stream(self, queue: str, fields: Fields) -> AsyncIterator[Feed]:
        async def read() -> AsyncGenerator[bytes]:
            while (batch := await self._engine.next_batch(subscriber)) is not None:
                yield _encode(batch)

        request = decode(requests.Stream, bytes(to_json(fields)))
        async with self._engine.stream(queue, request) as subscriber, aclosing(read()) as batches:
            yield subscriber.id, batches
