"""A real daemon is killed again and again while it is written to, read from and folding."""

import time
from collections import defaultdict
from contextlib import suppress
from itertools import count
from random import Random

import anyio
import pytest

import duebell
from tests.faults import kills
from tests.support.daemon import Daemon
from tests.support.engine import background_tasks, eventually

pytestmark = pytest.mark.long

CONFIG = """
defaults = { lease = "1s", max_attempts = 1000 }
storage = { heap_events = 50, fold_bytes = 40000 }
"""
KILLS = 6


async def test_nothing_answered_is_lost_early_or_run_after_its_cancel(tmp_path):
    random, numbers = Random(1), count()
    promised, cancelled, deliveries, early, acked = set(), set(), defaultdict(list), [], {}

    async def produce():
        while True:
            events = [
                {"id": f"e{next(numbers)}", "delay_ms": random.randrange(300), "payload": "x" * size}
                for size in (10, 10, 10, 10, 3000)
            ]
            with suppress(duebell.Unavailable):
                await queue.schedule_many(events)
                promised.update(event["id"] for event in events[1:])
                if await queue.cancel(id := events[0]["id"]) == "cancelled":
                    cancelled.add(id)
            await anyio.sleep(0.005)

    async def handle(batch):
        now_ms = time.time_ns() // 10**6
        early.extend(event.id for event in batch if event.due_ms > now_ms)
        for event in batch:
            deliveries[event.id].append((event.attempt, event.idempotency_key))
        attempts = {event.id: event.attempt for event in batch}
        acked.update({r.id: attempts[r.id] for r in await batch.ack() if r.outcome == "ok"})

    async def drained():
        counts = (await queue.status()).counts
        return not counts["scheduled"] + counts["leased"]

    with Daemon(tmp_path, config=CONFIG) as daemon:
        async with daemon.connect(reconnect_for=60) as bell, background_tasks() as consumers:
            queue = bell.queue("q")
            for _ in range(2):
                consumers.start_soon(lambda: queue.consume_batches(handle, batch_size=20))
            async with background_tasks() as producers:
                for _ in range(4):
                    producers.start_soon(produce)
                for _ in range(KILLS):
                    goal = len(acked) + random.randrange(100, 400)
                    await eventually(lambda goal=goal: len(acked) > goal)
                    daemon.kill()
                    await anyio.to_thread.run_sync(daemon.start)
            await eventually(drained)

    assert len(cancelled) > 20
    assert promised - deliveries.keys() == set()
    assert cancelled & deliveries.keys() == set()
    assert early == []
    for id, seen in deliveries.items():
        attempts, keys = zip(*seen, strict=True)
        assert (len(set(attempts)), len(set(keys))) == (len(seen), 1)
        assert acked.get(id, max(attempts)) == max(attempts)
    assert '"error"' not in daemon.log


async def test_nothing_answered_is_lost_by_kills_during_folds_and_recoveries(tmp_path):
    figures = await kills.run(tmp_path, 12)
    assert (figures["lost"], sum(figures["kills"].values())) == (0, 12)
