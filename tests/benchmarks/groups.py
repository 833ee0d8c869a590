"""What groups cost: in memory, in the rate of claims and acks, and beside groups that are blocked.

Each rate comes with the daemon's CPU time, which a busy machine disturbs far less.
"""

import time
from contextlib import asynccontextmanager
from statistics import median

from tests.benchmarks import measures
from tests.benchmarks.contenders import BATCH, Duebell
from tests.benchmarks.measures import PAYLOAD, now_ms, past_events, peak_memory_mb
from tests.support.daemon import Daemon

FAIR, ORDERED, LIMITED = "groups = {}", "groups = { ordered = true }", "groups = { max_in_flight = 1 }"
DRAINED = 200_000
BLOCKED = 100_000
CLAIMS = 1000
SHAPES = {
    "no groups": ("", 0),
    "10 groups": (FAIR, 10),
    "100,000 groups": (FAIR, 100_000),
    "100,000 ordered groups": (ORDERED, 100_000),
}


@asynccontextmanager
async def serving(table):
    with measures.scratch_folder() as folder, Daemon(folder, config=f"[queues.q]\n{table}") as daemon:
        async with daemon.connect() as bell:
            yield Duebell(daemon, bell.queue("q"))


async def fill(contender, total, groups, prefix="tenant"):
    """Due events, which are dealt out among the groups."""
    for start in range(0, total, BATCH):
        await contender.queue.schedule_many(
            {"id": id, "due_ms": ms, "payload": PAYLOAD}
            | ({"group": f"{prefix}-{n % groups}"} if groups else {})
            for n, (id, ms) in enumerate(past_events(min(BATCH, total - start)), start)
        )


async def _drain_once(table, groups):
    async with serving(table) as contender:
        pid = contender.daemon.process.pid
        before_s = measures.cpu_s(pid)
        await fill(contender, DRAINED, groups)
        filled_s, start = measures.cpu_s(pid), time.perf_counter()
        assert await contender.drain() == DRAINED
        rate = DRAINED / (time.perf_counter() - start)
        return rate, *(1e6 * s / DRAINED for s in (measures.cpu_s(pid) - filled_s, filled_s - before_s))


async def claim_and_ack(runs):
    """As the part `claim-and-ack`. The shapes take turns."""
    rounds = [[await _drain_once(*shape) for shape in SHAPES.values()] for _ in range(runs)]
    medians = [list(map(median, zip(*own, strict=True))) for own in zip(*rounds, strict=True)]
    plain_rate, plain_us, _ = medians[0]
    return {
        name: {
            "per s": round(rate),
            "of no groups": round(rate / plain_rate, 2),
            "CPU us": round(cpu_us),
            "by CPU": round(plain_us / cpu_us, 2),
            "CPU us to schedule": round(schedule_us),
        }
        for name, (rate, cpu_us, schedule_us) in zip(SHAPES, medians, strict=True)
    }


async def _claims_beside(blocked):
    async with serving(LIMITED) as contender:
        queue, daemon = contender.queue, contender.daemon
        await fill(contender, 2 * blocked, blocked, prefix="blocked")
        while await queue.claim(BATCH, lease="1h"):
            pass
        await fill(contender, 10 * CLAIMS, 10)
        daemon.stop()  # This folds the journal, so that the claims do not pay for the filling.
        daemon.start()
        took_ms, before_s = [], measures.cpu_s(daemon.process.pid)
        for _ in range(CLAIMS):
            start = now_ms()
            batch = await queue.claim(10)
            took_ms.append(now_ms() - start)
            assert len(await batch.ack()) == 10
        return median(took_ms), 1000 * (measures.cpu_s(daemon.process.pid) - before_s) / CLAIMS


async def beside_blocked(runs):
    """Claims of one event from each of ten groups, while others are at their limit and have more due."""
    rounds = [[await _claims_beside(blocked) for blocked in (0, BLOCKED)] for _ in range(runs)]
    return {
        name: dict(
            zip(
                ("claim ms", "CPU ms with its ack"),
                (round(median(column), 2) for column in zip(*own, strict=True)),
                strict=True,
            )
        )
        for name, own in zip(("alone", "beside 100,000"), zip(*rounds, strict=True), strict=True)
    }


async def million_groups(_runs):
    """Each has one due event. They are scheduled over HTTP, and then drained."""
    total = 1_000_000
    async with serving(FAIR) as contender:
        start = time.perf_counter()
        await fill(contender, total, total)
        filled = time.perf_counter()
        assert await contender.drain() == total
        return {
            "scheduled/s": round(total / (filled - start)),
            "drained/s": round(total / (time.perf_counter() - filled)),
            "peak MB": peak_memory_mb(contender.daemon.process.pid),
        }


async def beside_a_backlog(_runs):
    """One group has a million due events. Then another gets one."""
    async with serving(FAIR) as contender:
        queue = contender.queue
        await fill(contender, 1_000_000, 1)
        await (await queue.claim()).ack()
        await queue.schedule("newcomer", delay="0s", group="other")
        start = now_ms()
        ids = [event.id for event in await queue.claim()]
        return {"place in the next batch": ids.index("newcomer") + 1, "claim ms": round(now_ms() - start, 1)}


WORK = {
    "groups-claim-and-ack": claim_and_ack,
    "groups-blocked": beside_blocked,
    "groups-backlog": beside_a_backlog,
    "groups-million": million_groups,
}
