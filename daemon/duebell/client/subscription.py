"""A stream of batches that reconnects by itself, and keeps their leases alive."""

import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Self

import anyio

from duebell.client.backend import Fields
from duebell.client.calls import Calls
from duebell.client.deliveries import Batch, Delivery, Hold, read_batch
from duebell.errors import DuebellError, Unavailable
from duebell.logs import log
from duebell.wire import operations
from duebell.wire.answers import Empty, Results
from duebell.wire.requests import MAX_ITEMS
from duebell_storage.tasks import task_group

_FIRST_PAUSE_S = 0.02
_LONGEST_PAUSE_S = 0.25
_FAREWELL_S = 3


class Subscription:
    """Leases are extended until `timeout_s` after their batch is taken.

    Batches that wait are kept for as long as others are being taken, so a stuck program holds none for good.
    """

    def __init__(self, calls: Calls, fields: Fields, timeout_s: float) -> None:
        self._calls = calls
        self._fields = fields
        self._timeout_s = timeout_s
        self._id: str | None = None
        self._waiting: deque[tuple[list[Delivery], Hold]] = deque()
        self._kept: dict[Hold, float] = {}
        """Batches that were taken, and until when each is kept."""
        self._moved_at = 0.0
        self._current: Hold | None = None
        self._arrived = anyio.Event()
        self._first_arrived = anyio.Event()
        self._lease_s = math.inf
        self._closing = False
        self._ended = anyio.Event()
        self._error: DuebellError | None = None

    @property
    def is_quiet(self) -> bool:
        """Whether it is connected, with no batch waiting."""
        return self._id is not None and not self._waiting

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        """On the way out, batches that nobody saw are released."""
        # Shielded, so that handlers which outlast a cancellation keep their leases.
        scopes = [anyio.CancelScope(shield=True), anyio.CancelScope(shield=True)]
        async with task_group() as tasks:
            try:
                tasks.start_soon(self._read, scopes[0])
                tasks.start_soon(self._keep_leases, scopes[1])
                yield self
            finally:
                with anyio.move_on_after(_FAREWELL_S, shield=True), suppress(DuebellError):
                    await self._leave()
                for scope in scopes:
                    scope.cancel()

    async def connected(self) -> None:
        while self._id is None:
            await self._wait()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Batch:
        """The body of the loop is the handler: asking for the next batch stops keeping the last."""
        if self._current is not None:
            self.let_go(self._current)
        events, self._current = await self.take()
        return Batch(events, self._current)

    async def take(self) -> tuple[list[Delivery], Hold]:
        while True:
            while not self._waiting:
                await self._wait()
            events, hold = self._waiting.popleft()
            self._moved_at = time.monotonic()
            if len(hold.open) < len(events):
                events = [event for event in events if event.id in hold.open]
            if events and not hold.has_lapsed:
                self.keep(hold)
                return events, hold

    def keep(self, hold: Hold) -> None:
        self._kept[hold] = time.monotonic() + self._timeout_s

    def let_go(self, hold: Hold) -> None:
        self._kept.pop(hold, None)

    async def _wait(self) -> None:
        if self._error is not None:
            raise self._error
        if self._arrived.is_set():
            self._arrived = anyio.Event()
        await self._arrived.wait()

    async def _read(self, scope: anyio.CancelScope) -> None:
        queue, pause_s = self._calls.queue, _FIRST_PAUSE_S
        with scope:
            while not self._closing:
                try:
                    async with self._calls.backend.stream(queue, self._fields) as (self._id, batches):
                        pause_s = _FIRST_PAUSE_S
                        self._arrived.set()
                        async for json in batches:
                            self._receive(json)
                except Unavailable as error:
                    if pause_s == _FIRST_PAUSE_S and not self._closing:
                        log.warning("waiting for the daemon", queue=queue, cause=str(error))
                except DuebellError as error:
                    self._error, self._closing = error, True
                self._id = None
                if not self._closing:
                    await anyio.sleep(pause_s)
                    pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        self._error = self._error or Unavailable("this subscription is closed")
        self._arrived.set()
        self._ended.set()

    def _receive(self, json: bytes) -> None:
        events, hold = read_batch(self._calls, json)
        if not self._waiting:
            self._moved_at = hold.renewed_at
        self._waiting.append((events, hold))
        self._lease_s = hold.lease_ms / 1000
        self._arrived.set()
        self._first_arrived.set()

    async def _keep_leases(self, scope: anyio.CancelScope) -> None:
        with scope:
            await self._first_arrived.wait()
            while True:
                await anyio.sleep(min(max(self._lease_s / 6, 0.005), 60))
                now = time.monotonic()
                self._kept = {hold: until for hold, until in self._kept.items() if hold.open and now < until}
                holds = list(self._kept)
                if now < self._moved_at + self._timeout_s:
                    holds += [hold for _, hold in self._waiting]
                with suppress(DuebellError):
                    await self._extend([hold for hold in holds if now - hold.renewed_at > self._lease_s / 3])

    async def _extend(self, holds: list[Hold]) -> None:
        asked_at = time.monotonic()
        pairs = [(hold, id) for hold in holds for id in hold.open]
        for start in range(0, len(pairs), MAX_ITEMS):
            part = pairs[start : start + MAX_ITEMS]
            items = [{"id": id, "lease": hold.lease, "lease_ms": hold.lease_ms} for hold, id in part]
            answer = await self._calls.call(operations.EXTEND, {"items": items}, Results)
            for (hold, _), result in zip(part, answer.results, strict=True):
                hold.forget_lost([result])
                hold.renewed_at = asked_at

    async def _leave(self) -> None:
        """Have the daemon end the stream, so that no batch is lost on the way; then give back the unseen."""
        self._closing = True
        if self._id is not None:
            await self._calls.call(operations.UNSUBSCRIBE, {"subscription": self._id}, Empty)
            await self._ended.wait()
        while self._waiting:
            await self._waiting.popleft()[1].send_all(operations.RELEASE, {})
