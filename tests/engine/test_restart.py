"""What survives a stop, clean or not."""

from contextlib import asynccontextmanager

import anyio
import pytest

import duebell
from duebell.wire import operations, requests
from tests.support.engine import TINY, ids, numbered, on_both_backends, open_bell

pytestmark = pytest.mark.both_stores


@pytest.fixture(params=["clean", "crash", "crash-tiny"])
def life(request, tmp_path, clock, store):
    @asynccontextmanager
    async def life():
        async with open_bell(
            tmp_path, clock, (TINY if request.param == "crash-tiny" else {}) | store
        ) as bell:
            yield bell
            if request.param != "clean":
                bell.leave_as_a_crash_would()

    return life


@on_both_backends
async def test_100_events_that_fall_due_while_it_is_down_all_arrive_in_order(life, clock):
    async with life() as bell:
        for number in reversed(range(100)):
            await bell.queue("q").schedule(f"e{number:03}", delay=f"{1 + number // 10}s")
    clock.advance(60_000)
    async with life() as bell, bell.queue("q").subscribe() as batches:
        assert ids(await anext(batches)) == [f"e{number:03}" for number in range(100)]


async def test_cancels_pauses_and_large_payloads_survive(life):
    async with life() as bell:
        await bell.queue("q").schedule_many(numbered(10, payload="x" * 5000))
        await bell.queue("q").cancel("e000000")
        await bell.queue("q").pause()
    async with life() as bell:
        assert (await bell.queue("q").status()).paused
        await bell.queue("q").resume()
        events = await bell.queue("q").get_ready()
        assert [(event.id, len(event.payload)) for event in events] == [
            (f"e{n:06}", 5000) for n in range(1, 10)
        ]


async def test_a_lease_outlives_a_restart(life, clock):
    async with life() as bell:
        await bell.queue("q").schedule_many(numbered(2))
        first, _ = await bell.queue("q").claim(lease="10s")
    clock.advance(9999)
    async with life() as bell:
        assert await bell.queue("q").claim() == []
        answer = await bell.engine.call(
            operations.ACK, "q", requests.Ack([requests.AckItem(first.id, first.lease)]), ""
        )
        assert answer.results[0].outcome == "ok"
        clock.advance(1)
        assert ids(await bell.queue("q").claim()) == ["e000001"]


async def test_a_clock_set_back_across_a_restart_does_not_prolong_a_lease(life, clock):
    async with life() as bell:
        await bell.queue("q").schedule("a", due_ms=0)
        await bell.queue("q").claim(lease="10s")
    clock.wall_ms -= 86_400_000
    async with life() as bell:
        clock.advance(10_000)
        assert ids(await bell.queue("q").claim()) == ["a"]


async def test_none_of_5000_abandoned_leases_stays_leased(life, clock):
    async with life() as bell:
        await bell.queue("q").schedule_many(numbered(5000))
        assert len(await bell.queue("q").claim(5000)) == 5000
    async with life() as bell:
        await bell.advance("30s")
        counts = (await bell.queue("q").status()).counts
        assert (counts["leased"], counts["scheduled"]) == (0, 5000)


@on_both_backends
async def test_a_cancelled_program_closes_the_folder_properly(tmp_path):
    with anyio.CancelScope() as scope:
        async with duebell.open(tmp_path) as bell:
            await bell.queue("q").schedule("a", due_ms=0)
            scope.cancel()
            await anyio.sleep_forever()
    async with duebell.open(tmp_path) as bell:
        assert ids(await bell.queue("q").get_ready()) == ["a"]


@on_both_backends
async def test_a_programs_own_exception_comes_out_as_itself(tmp_path):
    with pytest.raises(KeyError):
        async with duebell.open(tmp_path) as bell, bell.queue("q").subscribe():
            raise KeyError
    with pytest.raises(duebell.Unavailable, match="stopping"):
        await bell.queue("q").status()
