"""One connection to PostgreSQL."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Self

import psycopg
from psycopg import errors

from duebell_storage.protocol import Conflict, StoreError

ANSWER_S = 10
"""A database that is silent for this long counts as unreachable."""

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
_CONFLICTS = (errors.UniqueViolation, errors.DeadlockDetected, errors.LockNotAvailable)


class Session:
    """Every failure is a `StoreError`, which quotes neither the address's password nor any row."""

    def __init__(self, connection: psycopg.AsyncConnection[Any]) -> None:
        self._connection = connection
        self._cursor = connection.cursor()

    @classmethod
    async def open(cls, url: str) -> Self:
        try:
            options: dict[str, Any] = {"connect_timeout": 3, "target_session_attrs": "read-write"}
            options |= psycopg.conninfo.conninfo_to_dict(url) | {"client_encoding": "utf8"}
            connection = await psycopg.AsyncConnection.connect(
                autocommit=True, prepare_threshold=0, **options
            )
        except psycopg.OperationalError as error:
            raise StoreError(f"cannot reach PostgreSQL: {_first_line(error)}") from None
        except (psycopg.Error, ValueError):
            raise StoreError("the store's address is not one that PostgreSQL's driver can read") from None
        session = cls(connection)
        try:
            await session.script(";".join(f"SET {name} = {value}" for name, value in _SETTINGS.items()))
        except BaseException:
            await session.close()
            raise
        return session

    async def close(self) -> None:
        await self._connection.close()

    async def run(self, sql: str, parameters: Mapping[str, object] | None = None) -> list[Any]:
        """One statement, which is prepared. Returns its rows."""
        with self._guarded(ANSWER_S):
            await self._cursor.execute(sql, parameters)
            return await self._cursor.fetchall() if self._cursor.rownumber is not None else []

    async def script(self, sql: str, *, timeout_s: float = ANSWER_S) -> list[Any]:
        """Several statements in one round trip. Returns the rows of the last."""
        with self._guarded(timeout_s):
            await self._cursor.execute(sql, prepare=False)
            while self._cursor.nextset():
                pass
            return await self._cursor.fetchall() if self._cursor.rownumber is not None else []

    async def notifications(self, for_s: float) -> AsyncIterator[tuple[int, str]]:
        """Each with its sender's process id."""
        with self._guarded(for_s + ANSWER_S):
            async for notification in self._connection.notifies(timeout=for_s):
                yield notification.pid, notification.payload

    @property
    def process_id(self) -> int:
        return self._connection.info.backend_pid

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
            raise StoreError(f"PostgreSQL: {_first_line(error)}") from None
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
