"""One connection to PostgreSQL."""

import asyncio
import os
import re
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Self

import psycopg
from psycopg import errors

from duebell_storage.protocol import Busy, Conflict, StoreError

ANSWER_S = 10
"""A database that is silent for this long counts as unreachable."""

POOLED = (
    "the store's address leads to a pooler in transaction or statement mode, and Duebell needs sessions of "
    "its own: connect to PostgreSQL directly, or use session mode"
)
_POOL_TOO_SMALL = (
    "the store's address leads to a pooler that did not serve a second connection: "
    "its pool must allow four for each daemon"
)
_OLDEST_SERVER = 14

_LEVELS = "ARRAY['local', 'remote_write', 'on', 'remote_apply']"
# A session that has set a value no longer follows reloads, but `reset_val` still does.
PIN_COMMITS = f"""
    SELECT set_config(name, ({_LEVELS})[greatest(
        array_position({_LEVELS}, replace(setting, 'off', 'on')),
        array_position({_LEVELS}, replace(reset_val, 'off', 'on')))], false)
    FROM pg_settings WHERE name = 'synchronous_commit'"""
"""Fixes `synchronous_commit` for the session. Run again, it adopts a stronger setting but no weaker one."""

_SETTINGS = {
    "application_name": "duebell",
    "default_transaction_isolation": "'read committed'",
    # A daemon that is frozen or cut off must not keep its locks.
    "idle_in_transaction_session_timeout": "'5s'",
    "lock_timeout": "'2s'",
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
    # Each statement has one good plan, and a queue's statistics are always out of date.
    "plan_cache_mode": "force_generic_plan",
    **dict.fromkeys(("enable_seqscan", "enable_sort", "jit"), "off"),
}
_NEEDS_MENDING = re.compile(
    "authentication failed|no password|does not exist|permission denied|not permitted|pg_hba|invalid "
)
"""What waiting would not cure. A failure to connect has no error code, so only its words can tell."""
_CONFLICTS = (errors.UniqueViolation, errors.DeadlockDetected, errors.LockNotAvailable)


class Away(Busy):
    """The server cannot be reached, has hung up, or takes no connections for now."""


class Session:
    """Every failure is a `StoreError`, which quotes neither the address's password nor any row."""

    def __init__(self, connection: psycopg.AsyncConnection[Any]) -> None:
        self._connection = connection
        self._cursor = connection.cursor()
        self.process_id = 0
        """Of the server's process. Behind a pooler, the driver knows only one that the pooler made up."""
        self.is_pooled = False
        self.answer_s: float = ANSWER_S

    @classmethod
    async def open(cls, url: str, *, checks_pooler: bool = False) -> Self:
        session = await cls._connect(url)
        try:
            if (version := session._connection.info.server_version // 10_000) < _OLDEST_SERVER:
                raise StoreError(
                    f"the server is PostgreSQL {version}, and Duebell needs {_OLDEST_SERVER} or later"
                )
            session.process_id = await session._ask_process_id()
            session.is_pooled = session.process_id != session._connection.info.backend_pid
            # This comes first, since a pooler would pass our settings on to its other clients.
            if checks_pooler and session.is_pooled:
                await session._refuse_shared_process(url)
            settings = [f"SET {name} = {value}" for name, value in _SETTINGS.items()]
            await session.script(";".join([PIN_COMMITS, *settings]))
        except BaseException:
            await session.close()
            raise
        return session

    @classmethod
    async def _connect(cls, url: str) -> Self:
        try:
            options: dict[str, Any] = {"connect_timeout": 3, "target_session_attrs": "read-write"}
            options |= psycopg.conninfo.conninfo_to_dict(url) | {"client_encoding": "utf8"}
            connection = await psycopg.AsyncConnection.connect(
                autocommit=True, prepare_threshold=0, **options
            )
        except psycopg.OperationalError as error:
            kind = StoreError if _NEEDS_MENDING.search(cause := _first_line(error)) else Away
            raise kind(f"cannot reach PostgreSQL: {cause}") from None
        except (psycopg.Error, ValueError):
            raise StoreError("the store's address is not one that PostgreSQL's driver can read") from None
        return cls(connection)

    async def _ask_process_id(self) -> int:
        return int((await self.script("SELECT pg_backend_pid()"))[0][0])

    async def _refuse_shared_process(self, url: str) -> None:
        """A pooler that does not keep sessions gives us another process, or gives ours to another client."""
        if await self._ask_process_id() != self.process_id:
            raise StoreError(POOLED)
        other = await self._connect(url)
        try:
            others = await other._ask_process_id()
        except Away:
            await self._ask_process_id()  # This raises if it is the server that has gone.
            raise StoreError(_POOL_TOO_SMALL) from None
        finally:
            await other.close()
        if others == self.process_id or await self._ask_process_id() != self.process_id:
            raise StoreError(POOLED)

    async def close(self) -> None:
        await self._connection.close()

    async def run(self, sql: str, parameters: Mapping[str, object] | None = None) -> list[Any]:
        """One statement, which is prepared. Returns its rows."""
        with self._guarded(self.answer_s):
            await self._cursor.execute(sql, parameters)
            return await self._cursor.fetchall() if self._cursor.rownumber is not None else []

    async def script(self, sql: str, *, timeout_s: float | None = None) -> list[Any]:
        """Several statements in one round trip. Returns the rows of the last."""
        with self._guarded(timeout_s or self.answer_s):
            await self._cursor.execute(sql, prepare=False)
            while self._cursor.nextset():
                pass
            return await self._cursor.fetchall() if self._cursor.rownumber is not None else []

    async def notifications(self, for_s: float) -> AsyncIterator[tuple[int, str]]:
        """Each with its sender's process id."""
        with self._guarded(for_s + ANSWER_S):
            async for notification in self._connection.notifies(timeout=for_s):
                yield notification.pid, notification.payload

    @contextmanager
    def _guarded(self, timeout_s: float) -> Iterator[None]:
        # A timeout shuts the connection and never cancels the statement. After a cancel, PostgreSQL would
        # report a commit that still awaits its standby as a success.
        timer = asyncio.get_running_loop().call_later(timeout_s, self.hang_up)
        try:
            yield
        except _CONFLICTS as error:
            raise Conflict(type(error).__name__) from None
        except psycopg.Error as error:
            has_ended = self._connection.closed or error.diag.severity_nonlocalized in ("FATAL", "PANIC")
            raise (Away if has_ended else StoreError)(f"PostgreSQL: {_first_line(error)}") from None
        finally:
            timer.cancel()

    def hang_up(self) -> None:
        """Whatever waits on this connection then fails at once."""
        with (
            suppress(OSError, psycopg.Error),
            socket.socket(fileno=os.dup(self._connection.fileno())) as copy,
        ):
            copy.shutdown(socket.SHUT_RDWR)


def _first_line(error: Exception) -> str:
    """Later lines are left out, since they may quote a row."""
    return " ".join(str(error).partition("\n")[0].split())
