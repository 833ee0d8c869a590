"""A task that is enqueued through an outbox under an id that has been used."""

import inspect
from contextlib import AsyncExitStack, closing

import aiosqlite
import anyio
import asyncpg
import psycopg
import pytest
from sqlalchemy import create_engine
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

import duebell
import duebell.testing
from tests.support.outbox import drain, sqlalchemy_url


def echo(value: int) -> int:
    return value


async def test_the_result_is_never_that_of_the_job_before(app, database):
    report = (tasks := duebell.Tasks()).task(echo).using(id="report")
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        engine = create_engine(sqlalchemy_url(database))
        async_engine = create_async_engine(sqlalchemy_url(database, postgres="asyncpg", sqlite="aiosqlite"))
        stack.callback(engine.dispose)
        stack.push_async_callback(async_engine.dispose)
        connections = [app, stack.enter_context(Session(engine)), await enter(AsyncSession(async_engine))]
        connections.append(stack.enter_context(closing(engine.raw_connection())))
        if database.endswith(".db"):
            connections.append(await enter(aiosqlite.connect(database)))
        else:
            connections.append(await enter(await psycopg.AsyncConnection.connect(database)))
            connections.append(await asyncpg.connect(database))
            stack.push_async_callback(connections[-1].close)
        bell = stack.enter_context(duebell.testing.open_sync(tasks=tasks))
        bell.relay(database)
        for value, connection in enumerate(connections * 2):
            job = await report.using(outbox=connection).aenqueue(value)
            if hasattr(connection, "commit") and inspect.isawaitable(committed := connection.commit()):
                await committed
            assert job.get() is None
            with pytest.raises(TimeoutError, match="has not reached queue"):
                job.result()
            bell.advance()
            assert job.result() == value
        assert report.using(outbox=app, if_absent=True).enqueue(-1).result() == value


def test_a_repeat_on_a_once_queue_has_the_first_result(app):
    pay = (tasks := duebell.Tasks()).task(echo).using(id="pay", at="2040-01-01T00:00Z", outbox=app)
    config = {"queues": {"default": {"once": True}}}
    with duebell.testing.open_sync(tasks=tasks, config=config, now_ms=2208988800000) as bell:
        bell.relay(app)
        for _ in range(2):
            job = pay.enqueue(5)
            bell.advance()
            assert job.result() == 5
        assert pay.enqueue(6).get() is None


async def test_result_waits_for_the_relay(app, database, queue, shared_daemon):
    tasks = duebell.Tasks(shared_daemon.url, token=shared_daemon.token)
    report, results = tasks.task(queue=queue.name)(echo).using(id="report", outbox=app), []

    async def collect(result):
        results.append(await result)

    with closing(tasks._link.bell):
        for value in (1, 2):
            job = report.enqueue(value)
            app.commit()
            with pytest.raises(TimeoutError, match="--relay"):
                job.result(0.05)
            async with anyio.create_task_group() as group:
                group.start_soon(collect, job.aresult("1m"))
                group.start_soon(collect, anyio.to_thread.run_sync(job.result, "1m"))
                await anyio.to_thread.run_sync(drain, database, queue.bell)
                [delivery] = queue.claim()
                delivery.ack(value)
    assert results == [1, 1, 2, 2]
