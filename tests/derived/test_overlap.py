"""A series whose occurrences must not run side by side."""

from contextlib import AsyncExitStack

import anyio
import pytest

from tests.support.engine import START_MS, configured, ids, open_bell

pytestmark = pytest.mark.both_stores

MINUTE = 60_000


def minutes(events):
    return [(event.occurrence_ms - START_MS) // MINUTE for event in events]


async def first_run(bell, queue, **options):
    await queue.set_recurring("r", every="1m", overlap=False, **options)
    await bell.advance("1m")
    [held] = await queue.claim(lease="1h")
    return held


@pytest.mark.parametrize(("catch_up", "runs"), [("latest", [6]), ("all", [2, 3, 4, 5, 6]), ("none", [])])
async def test_occurrences_wait_without_piling_up_or_holding_up_others(bell, queue, catch_up, runs):
    held = await first_run(bell, queue, catch_up=catch_up)
    for number in range(5):
        await bell.advance("1m")
        await queue.schedule(f"other{number}", delay="0s")
        batch = await queue.claim()
        assert ids(batch) == [f"other{number}"]
        await batch.ack()
        assert (await queue.status()).counts["scheduled"] == 1
    await held.ack()
    for minute in runs:
        batch = await queue.claim()
        assert (minutes(batch), batch[0].attempt, await queue.claim()) == ([minute], 1, [])
        await batch.ack()
    assert await queue.claim() == []
    await bell.advance("1m")
    assert minutes(await queue.claim()) == [7]


@pytest.mark.parametrize("config", [{}, {"queues": {"q": {"once": True}}}])
async def test_a_retry_and_a_later_occurrence_never_run_together(bell, queue):
    await (await first_run(bell, queue)).fail("no", retry_in="70s")
    await bell.advance("80s")
    for expected in ([2], [1]):
        batch = await queue.claim()
        assert (minutes(batch), await queue.claim()) == (expected, [])
        await batch[0].fail("no", permanent=True)


@pytest.mark.parametrize("ending", ["expiry", "cancel", "overlap"])
async def test_the_wait_ends_with_the_lease_or_the_option(bell, queue, ending):
    held = await first_run(bell, queue, max_attempts=1)
    await bell.advance("1m")
    assert await queue.claim() == []
    if ending == "expiry":
        await held.extend("1s")
        await bell.advance("1s")
    else:
        await (queue.cancel(held.id) if ending == "cancel" else queue.set_recurring("r", every="1m"))
    [event] = await queue.claim()
    assert event.due_ms == event.occurrence_ms == START_MS + 2 * MINUTE
    assert (await queue.get_recurring("r")).overlap is (ending == "overlap")


async def test_a_change_of_timing_during_the_wait_stores_nothing_that_is_not_due(bell, queue):
    held = await first_run(bell, queue)
    await bell.advance("1m")
    await queue.claim()
    await queue.set_recurring("r", every="1h", overlap=False)
    assert await queue.claim() == []
    await held.ack()
    assert minutes(await queue.claim()) == [2]


@configured({"queues": {"q": {"once": True}}})
async def test_an_occurrence_in_doubt_does_not_stop_its_series(bell, queue):
    held = await first_run(bell, queue)
    await held.begin()
    await bell.advance("1m")
    assert await queue.claim() == []
    await held.fail("timed out")
    assert minutes(await queue.claim()) == [2]


@configured({"queues": {"q": {"once": True}}})
async def test_an_occurrence_that_is_moved_away_after_it_was_chosen_does_not_stop_its_series(bell, queue):
    held = await first_run(bell, queue)
    await held.extend("1s")
    await bell.advance("1s")
    await queue.schedule("other", due_ms=START_MS)
    batch = await queue.claim(lease="1d")  # After an expiry the occurrence cannot share this batch.
    assert ids(batch) == ["other"]
    later_ms = START_MS + 600 * MINUTE
    assert (
        await queue.amend(held.id, idempotency_key=held.idempotency_key, payload=1, due_ms=later_ms) == "ok"
    )
    await bell.advance("1m")
    assert await queue.claim() == []
    await bell.advance("1m")
    assert minutes(await queue.claim()) == [3]


async def test_the_wait_survives_a_restart(tmp_path, clock, store):
    async with open_bell(tmp_path, clock, store) as bell:
        held = await first_run(bell, bell.queue("q"))
        bell.leave_as_a_crash_would()
    async with open_bell(tmp_path, clock, store) as bell:
        await bell.advance("1m")
        assert await bell.queue("q").claim() == []
        await bell.queue("q").cancel(held.id)
        assert minutes(await bell.queue("q").claim()) == [2]


async def test_daemons_that_claim_together_get_one_occurrence_between_them(postgres, tmp_path, clock):
    async def claim(bell):
        held.extend(await bell.queue("q").claim(1, lease="1h"))

    config = {"store": postgres.emptied_database()}
    async with AsyncExitStack() as stack:
        bells = [await stack.enter_async_context(open_bell(tmp_path, clock, config)) for _ in range(3)]
        await bells[0].queue("q").set_recurring("r", every="1m", overlap=False, catch_up="all")
        for _ in range(8):  # Each failure leaves one more occurrence to compete.
            clock.advance(MINUTE)
            held = []
            async with anyio.create_task_group() as tasks:
                for bell in bells:
                    tasks.start_soon(claim, bell)
            assert len(held) == 1
            await held[0].fail("no", retry_in="1m")
