"""Running one statement on whatever connection an application holds.

Libraries are recognised by the names of their classes, so none is imported that the application has not.
"""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

_Execute = Callable[[Any, str, Sequence[object]], Any]

_OTHER_DATABASES = re.compile(r"mysql|maria|asyncmy|oracle|odbc|mssql|duckdb|^databases$", re.IGNORECASE)
_ACCEPTED = (
    "a connection or cursor of Django, sqlite3, aiosqlite or psycopg, "
    "a session or connection of SQLAlchemy, or a connection of asyncpg"
)


class UnsupportedConnection(ValueError):
    pass


@dataclass(frozen=True)
class Driver:
    """Statements mark their parameters with "?"."""

    connection: Any
    _execute: _Execute
    is_sqlite: bool = False
    is_async: bool = False

    def execute(self, sql: str, values: Sequence[object] = ()) -> Any:
        """Returns an awaitable if the connection is async."""
        if hasattr(self.connection, "execute"):
            return self._execute(self.connection, sql, values)
        with closing(self.connection.cursor()) as cursor:
            self._execute(cursor, sql, values)
        return None

    def fetch(self, sql: str, values: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        """For blocking connections only."""
        if hasattr(self.connection, "execute"):
            return self._fetch(self.connection, sql, values)
        with closing(self.connection.cursor()) as cursor:
            return self._fetch(cursor, sql, values)

    def fetch_one(self, sql: str, values: Sequence[object]) -> Any:
        """A single value, or an awaitable of it. None if an application's own wrapper gives no rows."""
        if self.is_async:
            return self._await_one(sql, values)
        if hasattr(self.connection, "execute"):
            result = self._execute(self.connection, sql, values)
            return _only_value(_rows_from(self.connection if result is None else result))
        return _only_value(self.fetch(sql, values))

    async def _await_one(self, sql: str, values: Sequence[object]) -> Any:
        if hasattr(self.connection, "fetchval"):  # It is asyncpg's, whose `execute` gives no rows.
            return await self.connection.fetchval(_dollars(sql), *values)
        rows = _rows_from(await self._execute(self.connection, sql, values))
        return _only_value(await rows if inspect.isawaitable(rows) else rows)

    def recover(self) -> None:
        """After a failure. Django connects again only once it has been told to drop a broken connection."""
        if not getattr(self.connection, "in_atomic_block", True):
            self.connection.close_if_unusable_or_obsolete()

    def _fetch(self, target: Any, sql: str, values: Sequence[object]) -> list[tuple[Any, ...]]:
        result = self._execute(target, sql, values)
        rows = (target if result is None else result).fetchall()
        return [tuple(row.values() if isinstance(row, Mapping) else row) for row in rows]


def _rows_from(result: Any) -> Any:
    return result.fetchall() if hasattr(result, "fetchall") else []


def _only_value(rows: Sequence[Any]) -> Any:
    return next(
        (value for row in rows for value in (row.values() if isinstance(row, Mapping) else row)), None
    )


def driver_for(connection: Any) -> Driver:
    # A tracing proxy gives the class of what it wraps as `__class__`.
    kinds = (*type(connection).__mro__, *connection.__class__.__mro__)
    packages = {kind.__module__.partition(".")[0] for kind in kinds}
    names = {kind.__name__ for kind in kinds}
    if names & {"Engine", "AsyncEngine", "Pool", "BasePool", "sessionmaker", "async_sessionmaker"}:
        raise _refusal(connection, "has no transaction of its own: pass the connection or session that has")
    if "sqlalchemy" in packages:
        return _sqlalchemy_driver(connection, names)
    if "django" in packages and names & {"BaseDatabaseWrapper", "ConnectionProxy", "CursorWrapper"}:
        database = getattr(connection, "db", connection)
        return Driver(connection, _with_percents, _is_sqlite(connection, getattr(database, "vendor", None)))
    if "asyncpg" in packages and hasattr(connection, "execute"):
        return Driver(connection, lambda on, sql, values: on.execute(_dollars(sql), *values), is_async=True)
    if "psycopg2" in packages and hasattr(connection, "cursor"):
        return Driver(connection, _with_percents)
    if not hasattr(connection, "execute") or any(map(_OTHER_DATABASES.search, packages)):
        raise _refusal(connection)
    is_async = "aiosqlite" in packages or inspect.iscoroutinefunction(connection.execute)
    if any("sqlite" in kind.__module__ for kind in kinds):
        return Driver(connection, lambda on, sql, values: on.execute(sql, values), True, is_async)
    if "RawCursorMixin" in names:
        return Driver(connection, lambda on, sql, values: on.execute(_dollars(sql), values), False, is_async)
    # Besides psycopg, this serves other PostgreSQL drivers' cursors and an application's own wrappers.
    return Driver(connection, _with_percents, False, is_async)


def _sqlalchemy_driver(connection: Any, names: set[str]) -> Driver:
    from sqlalchemy.exc import UnboundExecutionError

    if "PoolProxiedConnection" in names:
        return driver_for(connection.dbapi_connection)
    if names & {"Session", "scoped_session", "AsyncSession", "async_scoped_session"}:
        try:
            dialect = connection.get_bind().dialect
        except UnboundExecutionError:
            raise _refusal(connection, "is not bound to one database: pass one of its connections") from None
    elif names & {"Connection", "AsyncConnection"}:
        dialect = connection.dialect
    else:
        raise _refusal(connection)
    is_async = inspect.iscoroutinefunction(connection.execute)
    return Driver(connection, _with_names, _is_sqlite(connection, dialect.name), is_async)


def _is_sqlite(connection: Any, vendor: str | None) -> bool:
    if vendor not in ("sqlite", "postgresql"):
        raise _refusal(connection, vendor and f"is for {vendor}, and an outbox needs SQLite or PostgreSQL")
    return vendor == "sqlite"


def _refusal(connection: Any, cause: str | None = None) -> UnsupportedConnection:
    """It names only the type, since the text of a connection may hold a password."""
    name = f"{type(connection).__module__}.{type(connection).__qualname__}".removeprefix("builtins.")
    return UnsupportedConnection(f"{name} {cause}" if cause else f"expected {_ACCEPTED}, got {name}")


def _with_percents(target: Any, sql: str, values: Sequence[object]) -> Any:
    return target.execute(sql.replace("?", "%s"), tuple(values)) if values else target.execute(sql)


def _with_names(target: Any, sql: str, values: Sequence[object]) -> Any:
    from sqlalchemy import text

    return target.execute(text(_numbered(":p", sql)), {f"p{n}": value for n, value in enumerate(values, 1)})


def _numbered(prefix: str, sql: str) -> str:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"{prefix}{next(numbers)}", sql)


_dollars = partial(_numbered, "$")
