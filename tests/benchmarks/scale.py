"""One daemon on millions of pending events: the load, a soak at 3,000 a second, and kills."""

import os
import subprocess
import time
from random import Random

import anyio

from tests.benchmarks import measures
from tests.benchmarks.contenders import BATCH, Duebell
from tests.benchmarks.measures import PAYLOAD, future_events, new_id, now_ms, peak_memory_mb, spread
from tests.benchmarks.peers import feed
from tests.support.daemon import DUEBELL, Daemon
from tests.support.engine import background_tasks

RATE = 3000
KILLS = 5
TAGGED = 5

_LOAD_MS_PER_EVENT = 0.02
"""A guess at when the load will end, so that its events start to fall due about then."""


def load(data, total):
    """The events fall due at `RATE`, and arrive in no order."""
    random, start = Random(0), time.perf_counter()
    first_ms, span_ms = int(now_ms() + total * _LOAD_MS_PER_EVENT), total * 1000 // RATE
    command = [*DUEBELL, "load", "q", "-", "--data", data]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as loader:
        for number in range(total):
            due_ms, tags = first_ms + random.randrange(span_ms), "[]"
            if number < TAGGED:
                due_ms, tags = first_ms + span_ms, '["few"]'
            loader.stdin.write(
                f'{{"id":"{new_id()}","due_ms":{due_ms},"payload":"{PAYLOAD}","tags":{tags}}}\n'
            )
        loader.stdin.close()
        _, status, _ = os.wait4(loader.pid, 0)
    assert status == 0
    size_gb = (data / "events.db").stat().st_size / 1e9
    return first_ms, {"load s": round(time.perf_counter() - start), "table GB": round(size_gb, 2)}


async def timed_ms(call):
    start = now_ms()
    await call
    return round(now_ms() - start, 1)


async def soak_samples(contender, for_s):
    """Events fall due and are acked at `RATE`, while as many are scheduled at random times.

    Returns how late each was, and how long the scheduling took.
    """
    late_ms = []
    while len(await (await contender.queue.claim(BATCH)).ack()) == BATCH:
        pass  # What fell due before the soak.
    async with background_tasks() as tasks:
        start_ms = now_ms()
        tasks.start_soon(
            contender.watch, lambda due_ms: due_ms > start_ms and late_ms.append(now_ms() - due_ms)
        )
        await feed(contender, rate=RATE, for_s=for_s, make=future_events)
        took_s = (now_ms() - start_ms) / 1000
    return late_ms, took_s


async def soak(contender, for_s):
    return summary(*await soak_samples(contender, for_s), for_s)


def summary(late_ms, took_s, for_s):
    rates = {"delivered/s": round(len(late_ms) / took_s), "scheduled/s": round(RATE * for_s / took_s)}
    return {"soak s": round(took_s), **rates, "late ms": spread(late_ms)}


async def forecasts(contender):
    """Ten more seconds of the soak, while a month's forecast is asked for twice a second."""
    took_ms = []

    async def ask():
        while True:
            took_ms.append(await timed_ms(contender.queue.forecast("month")))
            await anyio.sleep(0.5)

    async with background_tasks() as tasks:
        tasks.start_soon(ask)
        late_ms, _ = await soak_samples(contender, 10)
    return {"forecast ms": spread(took_ms), "late ms beside forecasts": spread(late_ms)}


async def kill_under_load(contender, random):
    """Return the peak memory before the kill, and the time from it to an answered write and claim."""
    daemon = contender.daemon

    async def flood():
        while True:
            await contender.schedule_batch(future_events(1000))

    async with background_tasks() as tasks:
        tasks.start_soon(contender.watch, lambda _: None)
        for _ in range(2):
            tasks.start_soon(flood)
        await anyio.sleep(random.uniform(3, 8))
    memory, start = peak_memory_mb(daemon.process.pid), time.perf_counter()
    daemon.kill()
    daemon.start()
    await contender.schedule_batch(future_events(1))
    await (await contender.queue.claim()).ack()
    return memory, time.perf_counter() - start


async def measure(millions, soak_s):
    with measures.scratch_folder() as folder:
        first_ms, figures = load(folder / "data", millions * 1_000_000)
        measures.forget_cached(folder / "data")
        await anyio.sleep(max(0, first_ms - now_ms()) / 1000)
        with Daemon(folder) as daemon:
            async with daemon.connect() as bell:
                contender = Duebell(daemon, queue := bell.queue("q"))
                figures["status ms"] = await timed_ms(queue.status())
                figures["cancel by tag ms"] = await timed_ms(queue.cancel_many(tag="few"))
                figures |= await soak(contender, soak_s)
                figures |= await forecasts(contender)
                figures["pending"] = (await queue.status()).counts["scheduled"]
                random = Random(0)
                memories, restarts = zip(
                    *[await kill_under_load(contender, random) for _ in range(KILLS)], strict=True
                )
    return figures | {"peak MB": max(memories), "worst restart s": round(max(restarts), 2)}
