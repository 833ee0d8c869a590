"""Groups on several daemons that share a database."""

import itertools
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, suppress
from random import Random

import anyio
import pytest

import duebell
from duebell.config import load_config
from duebell.engine.core.inbox import Command
from tests.cluster.test_sharing import together
from tests.support.cluster import TOKEN, daemon_on
from tests.support.daemon import Daemon
from tests.support.engine import PATIENCE_S, ids, next_batch, open_bell
from tests.support.groups import QUEUES, drain, events_of, groups, in_order
from tests.support.waiting import wait_until


@pytest.fixture
def store(postgres):
    return {"store": postgres.emptied_database()}


@pytest.fixture
async def bells(tmp_path, clock, config, store):
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(open_bell(tmp_path, clock, config | store)) for _ in range(3)]


def queues_named(name, bells):
    return [bell.queue(name) for bell in bells]


@pytest.mark.parametrize(("name", "most"), [("two", 2), ("slow", 3), ("ordered", 1)])
async def test_limits_are_exact_when_all_claim_at_once(bells, name, most):
    queues = queues_named(name, bells)
    await together(
        *(queue.schedule_many(events_of(group, 20)) for queue, group in zip(queues, "abc", strict=True))
    )
    for _ in range(3):
        batches = await together(*(queue.claim(2) for queue in queues * 3))
        batches.append(await queues[0].claim())
        assert Counter(groups(event for batch in batches for event in batch)) == dict.fromkeys("abc", most)
        await together(*(batch.ack() for batch in batches))
        await bells[0].advance("1s")


async def test_turns_go_round_whichever_daemon_is_asked(bells, clock):
    queues = queues_named("q", bells)
    for queue, group in zip(queues, "cab", strict=True):
        await queue.schedule_many(events_of(group, 10))
    random, turns = Random(0), ""
    for _ in range(30):
        clock.advance(1)  # Daemons share no counter, so within a millisecond their turns can tie.
        await (queue := random.choice(queues)).status()  # A turn that is under way has the earlier time.
        turns += groups(await queue.claim(1))
    assert turns == turns[:3] * 10


@pytest.mark.parametrize("name", ["q", "ordered"])
async def test_a_schedule_that_races_the_ack_of_the_last_event_does_not_strand_its_group(bells, name):
    first, second, third = queues_named(name, bells)
    await first.schedule("e0", due_ms=0, group="g")
    for number in range(1, 15):
        [event] = await first.claim()
        await together(event.ack(), second.schedule(f"e{number}", due_ms=0, group="g"))
        assert [(g.scheduled, g.in_flight) for g in (await third.list_groups()).groups] == [(1, 0)]


async def test_daemons_that_make_one_group_at_once_lose_no_event(bells):
    queues = queues_named("ordered", bells)
    for round in range(5):
        await together(*(q.schedule(f"{round}-{n}", due_ms=0, group=round) for n, q in enumerate(queues)))
    assert Counter(groups(await drain(queues[0]))) == dict.fromkeys("01234", 3)


@pytest.mark.parametrize(("locked", "id"), [("q.groups", "ga"), ("q", "a00000")])
async def test_a_claim_skips_a_contended_group_and_never_skips_inside_one(bells, locked, id):
    queue, has_locked, may_go_on = bells[0].queue("q"), anyio.Event(), anyio.Event()
    await queue.schedule_many(events_of("a", 3) + events_of("b", 2))

    async def lock(turn):
        await turn.load(locked, [id])
        has_locked.set()
        await may_go_on.wait()

    bells[1].spawn(bells[1].engine._actor.ask, Command(None, lock))
    await has_locked.wait()
    try:
        assert groups(await queue.claim()) == "bb"
    finally:
        may_go_on.set()
    async with queue.subscribe() as batches:
        assert ids(await next_batch(batches)) == ["a00000", "a00001", "a00002"]


async def test_a_stream_is_woken_by_what_frees_its_group_on_another_daemon(bells):
    here, there, _ = queues_named("ordered", bells)
    await there.schedule_many(in_order("g", "z", "y"))
    held = await there.claim()
    await there.set_group("h", paused=True)
    await there.schedule("x", due_ms=0, group="h")
    async with here.subscribe() as batches:
        await held.ack()
        assert ids(await next_batch(batches)) == ["y"]
        await there.reset_group("h")
        assert ids(await next_batch(batches)) == ["x"]


async def test_a_daemon_that_does_not_name_the_queue_cannot_delete_it(tmp_path, clock, store):
    named = store | {"queues": {"q": {"groups": {}}}}
    async with open_bell(tmp_path, clock, store) as other, open_bell(tmp_path, clock, named) as bell:
        queue = bell.queue("q")
        await queue.schedule_many(events_of("a", 3) + events_of("b", 3))
        await queue.set_group("a", paused=True)
        with pytest.raises(duebell.Unavailable, match="what kind of queue"):
            await other.delete_queue("q", force=True)
        assert groups(await queue.claim()) == "bbb"


async def test_a_daemon_with_the_old_config_leaves_a_queue_that_has_gained_groups_alone(bells, store):
    await bells[1].queue("new").pause()
    config = load_config(QUEUES | store | {"queues": QUEUES["queues"] | {"new": {"groups": {}}}})
    await bells[0].engine.reconfigure(config)
    with pytest.raises(duebell.Unavailable, match="what kind of queue"):
        await bells[1].queue("new").schedule("a", due_ms=0)


BUSY = """
defaults = { lease = "1s", max_attempts = 1000, backoff = { initial = "5ms", max = "20ms" } }
queues.q.groups = { ordered = true }
"""


@pytest.mark.long
@pytest.mark.parametrize("count", [1, 3], ids=["embedded", "three daemons"])
def test_order_holds_through_failures_and_kills(postgres, tmp_path, count):
    """Ids fall as the steps rise, so that only the order of arrival gives the right answer."""
    names, steps, seen = "abcdefgh", range(99, 59, -1), defaultdict(list)
    give_up_at, is_over, moments = time.monotonic() + 4 * PATIENCE_S, False, itertools.count()

    def produce(queue):
        for step in steps:
            events = [{"id": f"{g}{step}", "due_ms": 0, "group": g, "if_absent": True} for g in names]
            while time.monotonic() < give_up_at:
                with suppress(duebell.Unavailable):
                    queue.schedule_many(events)
                    break

    def work(queue, random):
        while not is_over and time.monotonic() < give_up_at:
            with suppress(duebell.Unavailable):
                for event in queue.claim(3, wait="200ms"):
                    moment = next(moments)
                    # Only an answer that is accepted shows that the lease was still running at that moment.
                    if (event.fail() if random.random() < 0.2 else event.ack()) == "ok":
                        seen[event.group].append((moment, int(event.id[1:])))

    def done():
        with suppress(duebell.Unavailable):
            return queues[0].status().counts["done"]
        return 0

    with ExitStack() as stack:
        url = postgres.emptied_database()
        daemons = [
            stack.enter_context(
                daemon_on(tmp_path / str(n), url, BUSY)
                if count > 1
                else Daemon(tmp_path, config=BUSY, environment={"DUEBELL_TOKEN": TOKEN})
            )
            for n in range(count)
        ]
        queues = [stack.enter_context(daemons[n % count].connect_sync()).queue("q") for n in range(3)]
        threads = stack.enter_context(ThreadPoolExecutor(4))
        jobs = [threads.submit(produce, queues[1])]
        jobs += [threads.submit(work, queue, Random(n)) for n, queue in enumerate(queues)]
        try:
            for n, enough in enumerate((20, 120, 220)):
                wait_until(lambda enough=enough: done() >= enough)
                daemons[n % count].kill()
                daemons[n % count].start()
            wait_until(lambda: done() == len(names) * len(steps))
        finally:
            is_over = True
        for job in jobs:
            job.result()
        assert queues[0].list_groups().groups == []
    for name in names:
        order = [step for _, step in sorted(seen[name])]
        assert (order, len(set(order)) > len(steps) // 2) == (sorted(order, reverse=True), True)
