"""Waking the other daemons. Each also polls, so a lost notification costs only time."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from textwrap import wrap

import anyio

from duebell_storage.cluster.session import Session
from duebell_storage.protocol import StoreError

_PAUSE_S = 0.015
"""A notification takes a server-wide lock, so they are spaced out and sent outside the transactions."""
_QUIET_S = 5
_RETRY_S = 0.5
_PAYLOAD_BYTES = 7000


class Notifier:
    def __init__(self, url: str, on_notified: Callable[[list[str]], None]) -> None:
        """`on_notified` is given the queues that another daemon has changed."""
        self._url = url
        self._on_notified = on_notified
        self._changed: set[str] = set()
        self._wanted = anyio.Event()
        self._sessions: set[Session] = set()
        self._own_process: int | None = None
        self._stopped = anyio.Event()

    def notify(self, queues: Iterable[str]) -> None:
        self._changed.update(queues)
        if self._changed:
            self._wanted.set()

    def stop(self) -> None:
        self._stopped.set()
        self._wanted.set()
        for session in self._sessions:
            session.hang_up()

    async def send(self) -> None:
        await self._run_reconnecting(self._send)

    async def listen(self) -> None:
        await self._run_reconnecting(self._listen)

    async def _run_reconnecting(self, work: Callable[[Session], Awaitable[None]]) -> None:
        """This is shielded, since on a cancellation the driver calls a database that may be unreachable."""
        with anyio.CancelScope(shield=True):
            while not self._stopped.is_set():
                with suppress(StoreError):
                    self._sessions.add(session := await Session.open(self._url))
                    try:
                        await work(session)
                    finally:
                        self._sessions.discard(session)
                        await session.close()
                with anyio.move_on_after(_RETRY_S):
                    await self._stopped.wait()

    async def _send(self, session: Session) -> None:
        await session.script("SET synchronous_commit = off")
        self._own_process = session.process_id
        while not self._stopped.is_set():
            await self._wanted.wait()
            self._wanted, changed, self._changed = anyio.Event(), self._changed, set()
            for payload in wrap(" ".join(changed), _PAYLOAD_BYTES, break_on_hyphens=False):
                await session.run("SELECT pg_notify('duebell', %(payload)s)", {"payload": payload})
            await anyio.sleep(_PAUSE_S)

    async def _listen(self, session: Session) -> None:
        await session.script("LISTEN duebell")
        while not self._stopped.is_set():
            async for sender, payload in session.notifications(_QUIET_S):
                if sender != self._own_process:
                    self._on_notified(payload.split())
            await session.script("SELECT")  # Silence could also be a connection that has died.
