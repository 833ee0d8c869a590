"""Duebell on PostgreSQL: beside pgqueuer, across daemons, through failures, and with ten million pending."""

import os
import time
import uuid
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from itertools import pairwise

import anyio
import asyncpg
from pgqueuer import AsyncpgPoolDriver, Queries, QueueManager
from pgqueuer.ports.repository import EntrypointExecutionParameter
from pgqueuer.types import QueueExecutionMode

import duebell
from duebell_storage.records import Event, State, encode_events
from tests.benchmarks import alone, measures, peers, scale
from tests.benchmarks.contenders import BATCH, WORKERS, Duebell, in_tasks
from tests.benchmarks.measures import PAYLOAD, new_id, now_ms, spread
from tests.cluster import drill
from tests.support.cluster import TOKEN, Cluster, daemon_on
from tests.support.engine import background_tasks
from tests.support.postgres import Postgres

SETTINGS = ("shared_buffers=2GB", "max_wal_size=8GB")


class OnPostgres(Duebell):
    @classmethod
    @asynccontextmanager
    async def on(cls, url):
        with measures.scratch_folder() as folder, daemon_on(folder, url) as daemon:
            async with daemon.connect() as bell:
                yield cls(daemon, bell.queue("q"))


class PgQueuer:
    """Its queries on a pool of asyncpg, with no task runner above them. Its dedupe key is the event's id."""

    name = "pgqueuer"

    def __init__(self, queries, url):
        self.queries, self.url = queries, url

    @classmethod
    @asynccontextmanager
    async def on(cls, url):
        async with asyncpg.create_pool(url, min_size=8, max_size=8) as pool:
            await (queries := Queries(AsyncpgPoolDriver(pool))).install()
            yield cls(queries, url)

    async def schedule_batch(self, events):
        count, now = len(events), now_ms()
        delays = [timedelta(milliseconds=due_ms - now) for _, due_ms in events]
        await self.queries.enqueue(
            ["q"] * count, [PAYLOAD.encode()] * count, [0] * count, delays, [id for id, _ in events]
        )

    async def schedule_singly(self, shares):
        async def caller(events):
            for event in events:
                await self.schedule_batch([event])

        await in_tasks(caller, shares)

    async def drain(self):
        async def worker(_):
            count, asking = (
                0,
                (BATCH, {"q": EntrypointExecutionParameter(0)}, uuid.uuid4(), None, timedelta(seconds=30)),
            )
            while jobs := await self.queries.dequeue(*asking):
                await self.queries.log_jobs([(job, "successful", None) for job in jobs])
                count += len(jobs)
            return count

        return sum(await in_tasks(worker, range(WORKERS)))


class PgQueuerRunner(PgQueuer):
    """As it is meant to be used: its own consumer, with a handler that does nothing."""

    name = "its runner"

    async def drain(self):
        done = []
        async with asyncpg.create_pool(self.url) as pool:
            manager = QueueManager(Queries(AsyncpgPoolDriver(pool)))

            @manager.entrypoint("q")
            async def handle(job):
                done.append(job.id)

            await manager.run(timedelta(milliseconds=50), batch_size=BATCH, mode=QueueExecutionMode.drain)
        return len(done)


async def beside_pgqueuer(runs):
    """On one server, each run in a new database."""
    work = {
        "batches": partial(peers.burst, total=200_000),
        "claim and ack": partial(peers.claim_and_ack, count=40_000),
        "64 callers": partial(peers.singly, callers=64, count=12_800),
    }
    figures = {}
    with Postgres(*SETTINGS) as server:
        for name, function in work.items():
            rates = {
                kind: [] for kind in (OnPostgres, PgQueuer, *[PgQueuerRunner] * (name == "claim and ack"))
            }
            for kind in [*rates] * runs:
                async with kind.on(server.new_database()) as contender:
                    rates[kind].append(await function(contender))
            figures[name] = {kind.name: round(sorted(each)[runs // 2]) for kind, each in rates.items()}
    return figures


async def many_queues(_):
    with Postgres(*SETTINGS) as server:
        async with OnPostgres.on(server.url()) as contender:
            return await alone.many_queues(contender)


async def waking(_):
    """50 events a second, due at once, go in through one daemon to a subscriber on another."""
    late_ms = []
    with Postgres(*SETTINGS) as server:
        async with (
            OnPostgres.on(server.url()) as first,
            OnPostgres.on(server.url()) as second,
            background_tasks() as tasks,
        ):
            tasks.start_soon(second.watch, lambda due_ms: late_ms.append(now_ms() - due_ms))
            await anyio.sleep(1)
            await peers.feed(first, rate=50, for_s=15, make=lambda _: [(new_id(), int(now_ms()))])
    return {"ms from the call to the subscriber": spread(late_ms)}


async def availability(_):
    """Six clients, two for each daemon, schedule and cancel at full speed, for 20 s around each harm."""

    async def through(harm):
        counts, answered_at = {"calls": 0, "failed": 0}, []

        async def client(first):
            async with cluster.connect(first) as bell:
                while True:
                    queue, id = bell.queue("q"), new_id()
                    for call in (partial(queue.schedule, id, delay="1d"), partial(queue.cancel, id)):
                        counts["calls"] += 1
                        try:
                            await call()
                            answered_at.append(time.monotonic())
                        except duebell.Unavailable:
                            counts["failed"] += 1
                            await anyio.sleep(0.05)

        async with background_tasks() as tasks:
            for number in range(6):
                tasks.start_soon(client, number)
            await anyio.sleep(10)
            await anyio.to_thread.run_sync(harm)
            await anyio.sleep(10)
        share = round(100 - 100 * counts["failed"] / counts["calls"], 3)
        return counts | {"%": share, "longest gap s": round(max(b - a for a, b in pairwise(answered_at)), 2)}

    with measures.scratch_folder() as folder, Cluster(folder) as cluster:
        harms = (cluster.restart_each_daemon, cluster.kill_a_daemon, cluster.promote_the_standby)
        return {harm.__name__: await through(harm) for harm in harms}


async def payment_drill(_):
    os.environ["DUEBELL_TOKEN"] = TOKEN
    with measures.scratch_folder() as folder:
        return await drill.run(folder, 10_000, per_second=200)


def fill(server, total, first_ms):
    """In SQL, which is quicker than through a daemon. They fall due at the soak's rate."""
    [record] = encode_events([Event("@id", State.SCHEDULED, 7777, "@id", f'"{PAYLOAD}"')])
    record = record.replace("@id", "%1$s").replace("7777", "%2$s")
    server.ask(f"""
        INSERT INTO duebell.events (due_ms, timer_ms, state, queue, id, record)
        SELECT ms, ms, 0, 'q', id, format('{record}', id, ms) FROM (
            SELECT {first_ms} + n::bigint * 1000 / {scale.RATE} AS ms, md5(n::text) AS id
            FROM generate_series(1, {total}) AS n) AS made;
        INSERT INTO duebell.counts VALUES ('q', 0, 255, {total})""")
    server.ask("VACUUM ANALYZE")


async def soak(_, *, total=10_000_000, minutes=10):
    """A tenth at a time, so that any slowing from dead rows shows."""
    with Postgres(*SETTINGS) as server:
        async with OnPostgres.on(server.url()) as contender:
            await contender.queue.resume()
            first_ms = int(now_ms() + total * 0.015)
            await anyio.to_thread.run_sync(fill, server, total, first_ms)
            await anyio.sleep(max(0, first_ms - now_ms()) / 1000)
            late_ms, took_s = await scale.soak_samples(contender, 60 * minutes)
            [(size_gb,)] = server.ask("SELECT round(pg_database_size('postgres') / 1e9, 1)::float")
            by_tenth = [spread(part)["p99"] for part in measures.in_parts(late_ms, len(late_ms) // 10 + 1)]
            figures = scale.summary(late_ms, took_s, 60 * minutes) | {
                "p99 by tenth": by_tenth,
                "GB": size_gb,
            }
            return figures | await scale.forecasts(contender)


WORK = {
    "cluster-pgqueuer": beside_pgqueuer,
    "cluster-many-queues": many_queues,
    "cluster-waking": waking,
    "cluster-availability": availability,
    "cluster-drill": payment_drill,
    "cluster-10-million": soak,
}
