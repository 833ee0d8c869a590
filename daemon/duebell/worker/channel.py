"""Messages between a worker and one of its children, over a socket pair."""

import asyncio
import socket
from typing import Self, TypeVar

import msgspec
from msgspec import Struct

from duebell.tasks.running import Report
from duebell.wire.answers import Leased

T = TypeVar("T")

_LENGTH_BYTES = 4


class Setup(Struct):
    target: str
    path: list[str]
    concurrency: int


class Order(Struct):
    number: int
    delivery: Leased


class Reply(Struct):
    number: int
    report: Report


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def open(cls, end: socket.socket) -> Self:
        return cls(*await asyncio.open_connection(sock=end))

    def send(self, message: Setup | Order | Reply | bool) -> None:
        """What can wait unsent is bounded, since each task that runs has one message under way at most."""
        json = msgspec.json.encode(message)
        self._writer.write(len(json).to_bytes(_LENGTH_BYTES) + json)

    async def receive(self, kind: type[T]) -> T | None:
        """None once the other end has gone."""
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            return msgspec.json.decode(await self._reader.readexactly(length), type=kind)
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def close(self) -> None:
        self._writer.close()
