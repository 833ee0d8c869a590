"""The connections that applications hold, with the real libraries."""

import inspect
import sqlite3
import subprocess
import sys
from contextlib import AsyncExitStack, ExitStack, closing

import asyncpg
import psycopg
import pytest
from sqlalchemy import create_engine
from sqlalchemy.dialects import mysql
from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session, async_sessionmaker, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from duebell import InvalidRequest, Unavailable
from duebell.outbox import Relay
from duebell.outbox.connections import is_async, pending_schedule
from duebell_storage.outbox.reader import _plain_address
from tests.support.outbox import drain, left, outbox, sqlalchemy_url

AWKWARD = {"s": "%s ? :p1 $1 ' \" \\ \x00 é 🔔"}


@pytest.fixture
def engine(database):
    yield (engine := create_engine(sqlalchemy_url(database)))
    engine.dispose()


def payloads(queue):
    return {event.id: event.payload for event in queue.list_events().events}


def test_blocking_sessions_and_connections_of_sqlalchemy(engine, database, queue):
    connections = {
        "session": Session(engine),
        "scoped": scoped_session(sessionmaker(engine)),
        "connection": engine.connect(),
        "raw": engine.raw_connection(),
    }
    for id, connection in connections.items():
        with closing(connection):
            outbox.create_table(connection)
            connection.commit()
            outbox.schedule(connection, queue.name, f"undone-{id}", due_ms=0)
            connection.rollback()
            assert not inspect.isawaitable(
                outbox.schedule(connection, queue.name, id, due_ms=0, payload=AWKWARD)
            )
            connection.commit()
            assert not is_async(connection)
    assert drain(sqlalchemy_url(database, postgres="psycopg2"), queue.bell) == (4, 0)
    assert payloads(queue) == dict.fromkeys(connections, AWKWARD)


async def test_async_sessions_and_connections_of_sqlalchemy(database, queue):
    engine = create_async_engine(url := sqlalchemy_url(database, postgres="asyncpg", sqlite="aiosqlite"))
    async with AsyncExitStack() as stack:
        stack.push_async_callback(engine.dispose)
        connections = {
            "session": AsyncSession(engine),
            "scoped": async_scoped_session(async_sessionmaker(engine), lambda: 0),
            "connection": await engine.connect(),
        }
        for id, connection in connections.items():
            stack.push_async_callback(connection.close)
            await outbox.create_table(connection)
            await connection.commit()
            await outbox.schedule(connection, queue.name, f"undone-{id}", due_ms=0)
            await connection.rollback()
            await outbox.schedule(connection, queue.name, id, due_ms=0, payload=AWKWARD)
            await outbox.schedule_many(connection, queue.name, [])
            await connection.commit()
            assert is_async(connection)
        with pytest.raises(InvalidRequest, match="AsyncEngine has no transaction"):
            outbox.cancel(engine, "q", "a")
        with pytest.raises(InvalidRequest, match="AsyncSession is async"):
            Relay(connections["session"], queue.bell)
    assert drain(url, queue.bell) == (3, 0)
    assert payloads(queue) == dict.fromkeys(connections, AWKWARD)


async def test_asyncpg_alone_and_from_a_pool(postgres, queue):
    database = postgres.new_database()
    async with AsyncExitStack() as stack:
        pool = await stack.enter_async_context(asyncpg.create_pool(database, min_size=1))
        alone = await asyncpg.connect(database)
        stack.push_async_callback(alone.close)
        connections = {"alone": alone, "pooled": await stack.enter_async_context(pool.acquire())}
        for id, connection in connections.items():
            await outbox.create_table(connection)
            await (undone := connection.transaction()).start()
            await outbox.schedule(connection, queue.name, f"undone-{id}", due_ms=0)
            await undone.rollback()
            async with connection.transaction():
                await outbox.schedule(connection, queue.name, id, due_ms=0, payload=AWKWARD)
            assert is_async(connection)
        with pytest.raises(InvalidRequest, match=r"asyncpg\.pool\.Pool has no transaction"):
            outbox.cancel(pool, "q", "a")
    url = f"{sqlalchemy_url(database, postgres='asyncpg')}?ssl=disable&prepared_statement_cache_size=0"
    assert drain(url, queue.bell) == (2, 0)
    assert payloads(queue) == dict.fromkeys(connections, AWKWARD)


def test_cursors_and_an_applications_own_wrapper(app):
    class Wrapper:
        def execute(self, sql, values):
            return app.execute(sql, values)

    connections = [app.cursor()]
    if isinstance(app, psycopg.Connection):
        connections += [Wrapper(), psycopg.ClientCursor(app), psycopg.RawCursor(app)]
    for connection in connections:
        outbox.cancel(connection, "q", "a")
    assert left(app) == [("a", None)] * len(connections)


def test_anything_else_is_refused_by_name(queue):
    engine, for_mysql = create_engine("sqlite://"), create_engine("sqlite://")
    for_mysql.dialect = mysql.dialect()
    for connection, message in (
        (engine, r"sqlalchemy\.engine\.base\.Engine has no transaction"),
        (engine.pool, "Pool has no transaction"),
        (sessionmaker(engine), "sessionmaker has no transaction"),
        (Session(), "Session is not bound"),
        (Session(for_mysql), "Session is for mysql"),
        (
            type("Cursor", (), {"__module__": "pymysql.cursors", "execute": print})(),
            "got pymysql.cursors.Cursor",
        ),
        ("postgresql://u:hunter2@127.0.0.1/db", "got str$"),
        (None, "got NoneType"),
    ):
        with pytest.raises(InvalidRequest, match=f"^connection: .*{message}"):
            outbox.schedule(connection, "q", "a", due_ms=0)
    with pytest.raises(InvalidRequest, match=r"^database: the URL is for mysql, and .* PostgreSQL$"):
        Relay("mysql+pymysql://u:hunter2@127.0.0.1/db", queue.bell)


def test_an_sqlite_url_may_carry_options():
    assert _plain_address("sqlite+aiosqlite:///shop.db?timeout=5") == "sqlite:///shop.db"


def test_a_relay_works_inside_a_borrowed_transaction_and_leaves_it_open(engine, app, queue):
    with ExitStack() as stack:
        session = stack.enter_context(Session(engine))
        for id, connection in {"session": session, "driver": app}.items():
            outbox.schedule(connection, queue.name, id, due_ms=1)
            outbox.schedule(connection, queue.name, id, due_ms=2, payload=[id])
            outbox.set_deadline(connection, queue.name, id, at="2040-01-01T00:00Z", before="1d")
            pending = pending_schedule(connection, queue.name, id)
            assert (pending.due_ms, bytes(pending.payload), pending.error) == (2, f'["{id}"]'.encode(), None)
            assert drain(connection, queue.bell) == (3, 0)
            assert (queue.get(id).due_ms, pending_schedule(connection, queue.name, id)) == (2, None)
            connection.rollback()
    outbox.cancel(app, queue.name, "committed")
    app.commit()
    assert drain(app, queue.bell) == (1, 0)
    app.rollback()
    assert left(app) == [("committed", None)]


def test_a_relay_on_a_database_in_memory_with_rows_as_dicts(queue):
    with closing(sqlite3.connect(":memory:")) as app:
        app.row_factory = lambda cursor, row: dict(sqlite3.Row(cursor, row))
        with pytest.raises(Unavailable, match="no such table"):
            drain(app, queue.bell)
        outbox.create_table(app)
        outbox.schedule(app, queue.name, "a", due_ms=0)
        assert (drain(app, queue.bell), payloads(queue)) == ((1, 0), {"a": None})


def test_importing_the_outbox_loads_no_integration():
    code = (
        "import sys, duebell.outbox; print({'django', 'sqlalchemy', 'asyncpg', 'psycopg'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
