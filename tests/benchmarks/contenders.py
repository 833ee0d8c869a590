"""Duebell and its peers behind one interface. Each fsyncs before it answers.

An event is an (id, due time) pair. `drain` claims and acks until nothing is due, and returns how many it
had. `watch` calls `on_due` with the due time of each event as it arrives, and acks it.
"""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, contextmanager
from datetime import UTC, datetime

import anyio
import greenstalk
import redis
import redis.asyncio
from huey.storage import SqliteStorage

from tests.benchmarks.measures import PAYLOAD, now_ms
from tests.support.daemon import Daemon
from tests.support.receiver import SECRET
from tests.support.waiting import killed_at_the_end, wait_until

BATCH = 1000
WORKERS = 4


async def in_tasks(function, shares):
    results = []

    async def run(share):
        results.append(await function(share))

    async with anyio.create_task_group() as tasks:
        for share in shares:
            tasks.start_soon(run, share)
    return results


def in_threads(function, shares):
    with ThreadPoolExecutor(len(shares)) as threads:
        return list(threads.map(function, shares))


@contextmanager
def server(command):
    """`command` is given a free port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listens():
        with socket.socket() as client:
            return not client.connect_ex(("127.0.0.1", port))

    with killed_at_the_end(subprocess.Popen(command(str(port)), stdout=subprocess.DEVNULL)):
        wait_until(listens)
        yield port


def redis_server(folder):
    options = ["--bind", "127.0.0.1", "--dir", folder, "--save", "", "--appendonly", "yes"]
    options += ["--appendfsync", "always", "--auto-aof-rewrite-percentage", "0"]
    return server(lambda port: ["redis-server", "--port", port, *options])


class Duebell:
    name = "Duebell"

    def __init__(self, daemon, queue):
        self.daemon = daemon
        self.queue = queue

    @classmethod
    @asynccontextmanager
    async def start(cls, folder):
        with Daemon(folder, environment={"SECRET": SECRET}) as daemon:
            async with daemon.connect() as bell:
                yield cls(daemon, bell.queue("q"))

    async def schedule_batch(self, events):
        await self.queue.schedule_many([{"id": id, "due_ms": ms, "payload": PAYLOAD} for id, ms in events])

    async def schedule_singly(self, shares):
        async def caller(events):
            for id, due_ms in events:
                await self.queue.schedule(id, due_ms=due_ms, payload=PAYLOAD)

        await in_tasks(caller, shares)

    async def catch_up(self):
        """A clean stop folds all that is left in the journal."""
        self.daemon.stop()

    async def drain(self):
        async def worker(_):
            count = 0
            while batch := await self.queue.claim(BATCH):
                count += sum(result.outcome == "ok" for result in await batch.ack())
            return count

        return sum(await in_tasks(worker, range(WORKERS)))

    async def watch(self, on_due):
        async def handle(batch):
            for event in batch:
                on_due(event.due_ms)

        await self.queue.consume_batches(handle, batch_size=BATCH, concurrency=WORKERS)


class Redis:
    """A sorted set of due times, a hash of payloads, and a sorted set of leases. One round trip a call."""

    name = "Redis"
    POLL_S = 0.001
    SCHEDULE = "redis.call('ZADD', 'due', ARGV[2], ARGV[1]); redis.call('HSET', 'payloads', ARGV[1], ARGV[3])"
    CLAIM = """
        local due = redis.call('ZRANGEBYSCORE', 'due', '-inf', ARGV[1], 'WITHSCORES', 'LIMIT', 0, ARGV[3])
        if #due == 0 then return {{}, {}} end
        local ids, leases = {}, {}
        for i = 1, #due, 2 do
            ids[#ids + 1], leases[i], leases[i + 1] = due[i], ARGV[2], due[i]
        end
        redis.call('ZREMRANGEBYRANK', 'due', 0, #ids - 1)
        redis.call('ZADD', 'leased', unpack(leases))
        return {due, redis.call('HMGET', 'payloads', unpack(ids))}
    """
    ACK = "redis.call('HDEL', 'payloads', unpack(ARGV)); return redis.call('ZREM', 'leased', unpack(ARGV))"

    def __init__(self, client, blocking):
        self.client = client
        self.schedule, self.claim, self.ack = map(
            client.register_script, (self.SCHEDULE, self.CLAIM, self.ACK)
        )
        self.schedule_blocking = blocking.register_script(self.SCHEDULE)

    @classmethod
    @asynccontextmanager
    async def start(cls, folder):
        with redis_server(folder) as port:
            async with redis.asyncio.Redis(host="127.0.0.1", port=port) as client:
                with redis.Redis(host="127.0.0.1", port=port) as blocking:
                    yield cls(client, blocking)

    async def schedule_batch(self, events):
        times = dict(events)
        await (
            self.client.pipeline()
            .zadd("due", times)
            .hset("payloads", mapping=dict.fromkeys(times, PAYLOAD))
            .execute()
        )

    async def schedule_singly(self, shares):
        async def caller(events):
            for event in events:
                await self.schedule(args=[*event, PAYLOAD])

        if len(shares) > 1:
            await in_tasks(caller, shares)
        else:  # For a lone caller, the blocking client is the faster.
            for event in shares[0]:
                self.schedule_blocking(args=[*event, PAYLOAD])

    async def catch_up(self):
        """It has nothing put off."""

    async def _take(self):
        now = int(now_ms())
        due, _ = await self.claim(args=[now, now + 30_000, BATCH])
        return due[::2], due[1::2]

    async def drain(self):
        async def worker(_):
            count = 0
            while ids := (await self._take())[0]:
                count += await self.ack(args=ids)
            return count

        return sum(await in_tasks(worker, range(WORKERS)))

    async def watch(self, on_due):
        while True:
            ids, times = await self._take()
            for due_ms in times:
                on_due(int(due_ms))
            await (self.ack(args=ids) if ids else anyio.sleep(self.POLL_S))


class Beanstalkd:
    """It has no batches, so commands are pipelined. It fsyncs each. Its delays are whole seconds."""

    name = "beanstalkd"

    def __init__(self, port):
        self.address = ("127.0.0.1", port)

    @classmethod
    @asynccontextmanager
    async def start(cls, folder):
        with server(lambda port: ["beanstalkd", "-l", "127.0.0.1", "-p", port, "-b", folder, "-f0"]) as port:
            yield cls(port)

    @staticmethod
    def _job(id, due_ms):
        return f"{id}{PAYLOAD}", max(0, int(due_ms - now_ms()) // 1000)

    async def schedule_batch(self, events):
        jobs = [self._job(*event) for event in events]
        commands = "".join(f"put 0 {delay_s} 30 {len(body)}\r\n{body}\r\n" for body, delay_s in jobs)
        with socket.create_connection(self.address) as connection, connection.makefile("rb") as answers:
            connection.sendall(commands.encode())
            assert all(answers.readline().startswith(b"INSERTED") for _ in jobs)

    async def schedule_singly(self, shares):
        def caller(events):
            with greenstalk.Client(self.address) as client:
                for event in events:
                    body, delay_s = self._job(*event)
                    client.put(body, delay=delay_s)

        in_threads(caller, shares)

    async def drain(self):
        def worker(_):
            count = 0
            with greenstalk.Client(self.address) as client:
                try:
                    while True:
                        client.delete(client.reserve(timeout=0))
                        count += 1
                except greenstalk.TimedOutError:
                    return count

        return sum(in_threads(worker, range(WORKERS)))


class Huey:
    """Its SQLite storage, in this process, without task serialisation. It has no batches and no acks."""

    name = "huey"

    def __init__(self, storage):
        self.storage = storage

    @classmethod
    @asynccontextmanager
    async def start(cls, folder):
        with closing(SqliteStorage(filename=str(folder / "huey.db"), fsync=True)) as storage:
            yield cls(storage)

    async def schedule_batch(self, events):
        for id, due_ms in events:
            self.storage.add_to_schedule(
                f"{id}{PAYLOAD}".encode(), datetime.fromtimestamp(due_ms / 1000, UTC)
            )

    async def schedule_singly(self, shares):
        # Its one connection is behind a lock, so threads would only add their own cost.
        for events in shares:
            await self.schedule_batch(events)

    async def drain(self):
        """As its consumer does: move what is due to the queue, and take from there."""
        for task in self.storage.read_schedule(datetime.now(UTC)):
            self.storage.enqueue(task)
        return sum(1 for _ in iter(self.storage.dequeue, None))
