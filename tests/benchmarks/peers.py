"""The same work on Duebell and on its peers, each on an empty store, in turn."""

import statistics
import time
from functools import partial

import anyio

from tests.benchmarks.contenders import BATCH, WORKERS, Beanstalkd, Duebell, Huey, Redis, in_tasks
from tests.benchmarks.measures import (
    future_events,
    in_parts,
    new_id,
    now_ms,
    past_events,
    scratch_folder,
    spread,
)
from tests.support.engine import background_tasks

EVERYONE = (Duebell, Redis, Beanstalkd, Huey)
FAST = (Duebell, Redis)


async def schedule_batches(contender, events, *, for_s=float("inf")):
    """Return how many were scheduled."""
    batches, end = iter(in_parts(events, BATCH)), time.perf_counter() + for_s

    async def producer(_):
        count = 0
        while time.perf_counter() < end and (batch := next(batches, None)):
            await contender.schedule_batch(batch)
            count += len(batch)
        return count

    return sum(await in_tasks(producer, range(WORKERS)))


async def burst(contender, *, total=800_000):
    events, start = future_events(total), time.perf_counter()
    return await schedule_batches(contender, events, for_s=2) / (time.perf_counter() - start)


async def sustained(contender):
    events, start = future_events(1_000_000), time.perf_counter()
    await schedule_batches(contender, events)
    await contender.catch_up()
    return len(events) / (time.perf_counter() - start)


async def claim_and_ack(contender, *, count=None):
    count = count or (200_000 if isinstance(contender, FAST) else 10_000)
    await schedule_batches(contender, past_events(count))
    await anyio.sleep(2)
    start = time.perf_counter()
    assert await contender.drain() == count
    return count / (time.perf_counter() - start)


async def singly(contender, *, callers, count=None):
    count = count or (32_000 if callers > 1 and isinstance(contender, FAST) else 6400)
    shares, start = in_parts(future_events(count), count // callers), time.perf_counter()
    await contender.schedule_singly(shares)
    return count / (time.perf_counter() - start)


async def feed(contender, *, rate, for_s, make):
    """Schedule `make(count)` fifty times a second."""
    start = anyio.current_time()
    for tick in range(for_s * 50):
        await anyio.sleep_until(start + tick / 50)
        await contender.schedule_batch(make(rate // 50))


async def lateness(contender, *, rate, for_s, stored):
    """Events are scheduled at `rate`, each 2 s ahead, and so fall due at `rate` too."""
    late_ms, done, total = [], anyio.Event(), rate * for_s

    def on_due(due_ms):
        late_ms.append(now_ms() - due_ms)
        if len(late_ms) == total:
            done.set()

    def make(count):
        return [(new_id(), int(now_ms() + 2000 + 20 * index / count)) for index in range(count)]

    await schedule_batches(contender, future_events(stored))
    async with background_tasks() as tasks:
        tasks.start_soon(contender.watch, on_due)
        await feed(contender, rate=rate, for_s=for_s, make=make)
        await done.wait()
    return spread(late_ms)


WORK = {
    "burst": (burst, EVERYONE),
    "sustained": (sustained, FAST),
    "claim-and-ack": (claim_and_ack, EVERYONE),
    "64-callers": (partial(singly, callers=64), EVERYONE),
    "1-caller": (partial(singly, callers=1), EVERYONE),
    "late-at-200": (partial(lateness, rate=200, for_s=10, stored=0), FAST),
    "late-at-3000": (partial(lateness, rate=3000, for_s=30, stored=200_000), FAST),
}


async def compare(name, runs):
    """Events a second, or milliseconds late: the median of the runs, which take turns between contenders."""
    work, kinds = WORK[name]
    figures = {kind.name: [] for kind in kinds}
    for _ in range(runs):
        for kind in kinds:
            with scratch_folder() as folder:
                async with kind.start(folder) as contender:
                    figures[kind.name].append(await work(contender))
    if name.startswith("late"):
        return {who: sorted(spreads, key=lambda s: s["p99"])[runs // 2] for who, spreads in figures.items()}
    rates = {who: round(statistics.median(rates)) for who, rates in figures.items()}
    ratios = {who: round(rates["Duebell"] / rate, 2) for who, rate in rates.items() if who != "Duebell"}
    return {"events/s": rates, "Duebell / peer": ratios}
