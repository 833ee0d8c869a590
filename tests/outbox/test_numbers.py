"""A row's number never repeats, and a row that was not applied is never dropped."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata, produce_migrations, render_python_code
from alembic.migration import MigrationContext
from alembic.operations import Operations

from duebell.outbox import Outbox
from tests.support.outbox import connect, drain, left, outbox, sqlalchemy_url

PLAIN = "CREATE TABLE duebell_outbox (number {} PRIMARY KEY, queue TEXT, id TEXT, event TEXT, error TEXT)"


def numbers(app):
    return [number for (number,) in app.execute("SELECT number FROM duebell_outbox ORDER BY 1")]


def add_row(app, number, queue, id, event):
    """As the first release wrote them."""
    text = "NULL" if event is None else f"'{json.dumps({'payload': None, 'tags': []} | event)}'"
    app.execute(f"INSERT INTO duebell_outbox VALUES ({number}, '{queue.name}', '{id}', {text}, NULL)")
    app.commit()


def makers(connection):
    outbox.add_table(metadata := sqlalchemy.MetaData())
    options = {"compare_server_default": connection.dialect.name == "postgresql"}
    context = MigrationContext.configure(connection, opts=options)
    script = render_python_code(produce_migrations(context, metadata).upgrade_ops, migration_context=context)
    return {
        "create_table": lambda: outbox.create_table(connection),
        "create_all": lambda: metadata.create_all(connection),
        "alembic": lambda: exec(f"if True:\n{script}", {"op": Operations(context), "sa": sqlalchemy}),
    }, lambda: compare_metadata(context, metadata)


@pytest.mark.parametrize("maker", ["create_table", "create_all", "alembic"])
def test_the_same_schedule_runs_again_after_the_table_is_made_anew(database, queue, maker):
    with sqlalchemy.create_engine(sqlalchemy_url(database), poolclass=sqlalchemy.NullPool).connect() as app:
        make, differences = makers(app)
        for _ in range(2):
            make[maker]()
            assert differences() == []
            outbox.schedule(app, queue.name, "a", due_ms=0)
            assert (drain(app, queue.bell), len(queue.get_ready())) == ((1, 0), 1)
            app.exec_driver_sql("DROP TABLE duebell_outbox")


def test_a_role_that_may_only_insert_gets_numbers_from_the_clock(postgres):
    url, began_us = sqlalchemy_url(postgres.new_database()), time.time_ns() // 1000
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as app:
        for make in makers(app)[0].values():
            make()
            app.exec_driver_sql(
                "CREATE ROLE writer; GRANT INSERT ON duebell_outbox TO writer; SET ROLE writer"
            )
            outbox.cancel(app, "q", "a")
            app.exec_driver_sql("RESET ROLE")
            assert app.exec_driver_sql("SELECT number FROM duebell_outbox").scalar_one() > began_us
            app.rollback()


def test_a_sequence_that_starts_again_is_moved_up_by_writers_that_race(postgres):
    database, barrier, highest = postgres.new_database(), Barrier(4), 10**15

    def write(_):
        with connect(database) as writer:
            barrier.wait()
            outbox.cancel_many(writer, "q", ["a"] * 50)
            writer.commit()

    with connect(database) as app, ThreadPoolExecutor(4) as threads:
        app.execute(PLAIN.format("BIGSERIAL"))
        for _ in range(3):
            app.commit()
            list(threads.map(write, range(4)))
            found = numbers(app)
            assert (len(found), found[0] > highest) == (200, True)
            highest = found[-1]
            app.execute("TRUNCATE duebell_outbox RESTART IDENTITY")


def test_a_table_in_a_schema_of_its_own(database):
    with connect(database) as app:
        app.execute("CREATE SCHEMA jobs" if database.startswith("postgres") else "ATTACH ':memory:' AS jobs")
        (other := Outbox("jobs.waiting")).create_table(app)
        other.cancel_many(app, "q", ["b", "a"])
        assert app.execute("SELECT id FROM jobs.waiting ORDER BY number").fetchall() == [("b",), ("a",)]
    assert other.add_table(sqlalchemy.MetaData()).fullname == "jobs.waiting"
    assert outbox.add_table(sqlalchemy.MetaData(schema="other")).fullname == "duebell_outbox"


def test_a_row_whose_number_was_used_before_stays_with_an_error(app, database, queue):
    for number, id in ((1, "same"), (2, "other"), (8, "lower"), (9, "cancel")):
        add_row(app, number, queue, id, {"due_ms": 1, "payload": {"n": 1}})
    assert (drain(database, queue.bell), len(queue.get_ready(limit=3))) == ((4, 0), 3)
    add_row(app, 1, queue, "same", {"due_ms": 1, "payload": {"n": 1}})
    add_row(app, 2, queue, "other", {"due_ms": 1, "payload": {"n": 2}})
    add_row(app, 3, queue, "lower", {"due_ms": 1})
    add_row(app, 4, queue, "cancel", None)
    assert drain(database, queue.bell) == (1, 3)
    assert [(id, error[:6]) for id, error in left(app)] == [
        ("other", "exists"),
        ("lower", "stale:"),
        ("cancel", "stale:"),
    ]


def test_a_row_of_a_later_version_stays_and_holds_up_no_other(app, database, queue):
    add_row(app, 1, queue, "a", {"outbox_call": "unheard_of"})
    add_row(app, 2, queue, "b", {"due_ms": 1})
    assert drain(database, queue.bell) == (1, 1)
    [(id, error)] = left(app)
    assert (id, "unheard_of" in error) == ("a", True)
