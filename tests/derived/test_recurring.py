import anyio
import pytest

import duebell
from duebell.backups.restore import restore
from tests.support.engine import START_MS, TINY, configured, on_both_backends, open_bell
from tests.support.payments import ORDER

pytestmark = pytest.mark.both_stores

HOUR = 3_600_000
ONCE = pytest.mark.parametrize("config", [{"queues": {"q": {"once": True, "payments": True}}}])


@pytest.fixture
def config():
    return TINY


def hours(events):
    return [(event.occurrence_ms - START_MS) / HOUR for event in events]


async def pending(queue):
    return hours((await queue.list_events(state="scheduled")).events)


@on_both_backends
async def test_it_recurs_on_time_and_a_failed_occurrence_does_not_end_the_series(bell, queue):
    seen = []

    async def handle(event):
        seen.append((event.id, event.recurring_id, event.occurrence_ms, event.payload))
        if len(seen) == 2:
            raise duebell.Permanent

    bell.spawn(queue.consume, handle)
    first_ms = (
        await queue.set_recurring("r", cron="0 9 * * *", zone="Asia/Kolkata", payload=[1])
    ).next_due_ms
    await bell.advance("4d")
    times = [first_ms + 24 * HOUR * day for day in range(4)]
    assert (seen, first_ms % (24 * HOUR)) == ([(f"r.{ms}", "r", ms, [1]) for ms in times], 3.5 * HOUR)
    assert [series.next_due_ms for series in (await queue.list_recurring()).recurring] == [
        times[-1] + 24 * HOUR
    ]


async def test_the_next_is_stored_in_the_commit_that_releases_this_one(tmp_path, clock, config):
    for hour in range(1, 4):
        async with open_bell(tmp_path, clock, config) as bell:
            queue = bell.queue("q")
            assert (await queue.set_recurring("r", every="1h")).outcome == (
                "created" if hour == 1 else "exists"
            )
            clock.advance(HOUR)
            await bell.settle()
            last = bell.store._disk.journal.last
            assert hours(await queue.get_ready()) == [hour]
            assert (await pending(queue), bell.store._disk.journal.last) == ([hour + 1], last + 1)
            bell.leave_as_a_crash_would()


@pytest.mark.parametrize("take", ["claim", "get_ready"])
@pytest.mark.parametrize(
    ("policy", "away", "expected"),
    [
        ("latest", "3h30m", [3]),
        ("all", "3h30m", [1, 2, 3]),
        ("none", "3h", []),
        ("none", "1h30m", []),
        ("none", "1h59s", [1]),
    ],
)
async def test_catch_up(bell, queue, take, policy, away, expected):
    await queue.set_recurring("r", every="1h", catch_up=policy)
    await bell.advance(away)
    assert (hours(await getattr(queue, take)()), await pending(queue)) == (expected, [int(away[0]) + 1])


@pytest.mark.parametrize("config", [{}])
@pytest.mark.parametrize(("payload", "away_h"), [(None, 5000), ("x" * 200_000, 30)], ids=["many", "large"])
async def test_all_is_bounded_and_stays_in_order_among_other_events(bell, queue, payload, away_h):
    for id in "rst":
        await queue.set_recurring(id, every="1h", catch_up="all", payload=payload)
    await queue.schedule("plain", due_ms=START_MS + (away_h - 5) * HOUR)
    await bell.advance(f"{away_h}h")
    places = [(event.due_ms, event.id) for event in await queue.get_ready()]
    assert (len(places), places) == (3 * min(away_h, 1000) + 1, sorted(set(places)))


async def test_cancelling_the_next_occurrence_skips_only_that(queue):
    await queue.set_recurring("r", every="1h")
    assert await queue.cancel(f"r.{START_MS + HOUR}") == "cancelled"
    assert (await pending(queue), (await queue.get_recurring("r")).next_due_ms) == ([2], START_MS + 2 * HOUR)


async def test_a_new_payload_keeps_the_phase_and_a_new_timing_keeps_what_is_due(bell, queue):
    await queue.set_recurring("r", every="1h")
    await bell.advance("30m")
    assert (await queue.set_recurring("r", every="1h", payload=2)).outcome == "replaced"
    await bell.advance("30m")
    await queue.set_recurring("r", every="2h")
    await queue.set_recurring("r", every="3h")
    assert await pending(queue) == [1, 4]
    assert [event.payload for event in await queue.claim()] == [2]


async def test_nothing_of_a_deleted_series_goes_out_even_if_its_id_is_used_again(bell, queue):
    await queue.set_recurring("r", every="1h", catch_up="all")
    await bell.advance("3h1m")
    [held] = await queue.claim(1)
    assert [await queue.delete_recurring("r") for _ in range(2)] == ["cancelled", "not_found"]
    await held.fail(retry_in="0s")
    await queue.set_recurring("r", every="1h", start="2033-05-18T03:33:20Z")
    assert (await queue.claim(), await pending(queue)) == ([], [4])


async def test_a_clock_that_steps_back_repeats_no_occurrence(bell, queue, clock):
    await queue.set_recurring("r", every="1h")
    await bell.advance("1h")
    await (await queue.claim()).ack()
    clock.wall_ms -= HOUR // 2
    await queue.delete_recurring("r")
    await queue.set_recurring("r", every="1h", start="2033-05-18T03:33:20Z")
    assert await pending(queue) == [2]


@configured(spread="3h")
async def test_a_spread_that_is_longer_than_the_interval_drops_no_occurrence(bell, queue):
    seen = []

    async def handle(event):
        seen.append((event, bell.now_ms() - event.occurrence_ms))

    bell.spawn(queue.consume, handle)
    await queue.set_recurring("r", every="1m", catch_up="none")
    await bell.advance("3h30m")
    events, delays = zip(*seen, strict=True)
    assert [round(hour * 60) for hour in hours(events)] == list(range(1, len(events) + 1))
    assert (len(set(delays)), delays[0] > 60_000) == (1, True)


@ONCE
@pytest.mark.embedded
async def test_on_a_once_queue_each_occurrence_is_a_payment_and_a_restore_doubts_all_that_may_be_paid(
    bell, queue, tmp_path, clock, config
):
    with pytest.raises(duebell.InvalidRequest, match="is not a payment"):
        await queue.set_recurring("r", every="1h")
    await queue.set_recurring("r", every="1h", payload=ORDER, catch_up="all")
    await bell.backup(tmp_path / "backup")
    await bell.advance("3h")
    assert len({event.idempotency_key for event in await queue.claim()}) == 3
    await anyio.to_thread.run_sync(restore, tmp_path / "backup", tmp_path / "new")
    async with open_bell(tmp_path / "new", clock, config) as bell:
        await (queue := bell.queue("q")).resume()
        for hour, finding in ((1, "succeeded"), (2, "absent")):
            [doubt] = await queue.doubts()
            assert hours([doubt]) == [hour]
            await queue.resolve(doubt.id, doubt.dispatch, finding)
        assert (hours(await queue.claim()), hours(await queue.doubts()), await pending(queue)) == (
            [2],
            [3],
            [4],
        )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "exactly one of"),
        ({"cron": "61 * * * *"}, "cron: bad minute"),
        ({"cron": "* * *"}, "cron: wrong number of fields"),
        ({"cron": "0 0 31 2 *"}, "cron: bad day-of-month"),
        ({"every": "1ms"}, "every: must be 100ms or longer"),
        ({"every": "0d"}, "every: must be"),
        ({"every": "99999w999999d999999999999h"}, "every: "),
        ({"every": "1h", "start": "2040-01-01 09:00"}, "start: .* has no time zone"),
        ({"every": "1h", "catch_up": "some"}, "catch_up: invalid"),
    ],
)
async def test_bad_input_is_named(queue, fields, message):
    with pytest.raises(duebell.InvalidRequest, match=message):
        await queue.set_recurring("r", **fields)


@pytest.mark.parametrize(("policy", "expected"), [("all", [1, 2, 3]), ("latest", [3]), ("none", [])])
async def test_a_new_timing_catches_up_on_the_old_one(bell, queue, policy, expected):
    await queue.set_recurring("r", every="1h", catch_up=policy)
    await bell.advance("3h30m")
    await queue.set_recurring("r", every="2h", catch_up=policy)
    assert (hours(await queue.claim()), await pending(queue)) == (expected, [5.5])


async def test_a_series_outlives_a_step_back_and_setting_it_again_revives_one_that_ended(bell, queue, clock):
    await queue.set_recurring("r", every="9h")
    clock.wall_ms -= 2 * HOUR
    await queue.set_recurring("r", every="1h")
    await bell.advance("1h")
    assert (hours(await queue.get_ready()), await pending(queue)) == ([-1], [0])
    await queue.get_ready(10**18)
    assert (await queue.set_recurring("r", every="1h")).next_due_ms == START_MS + HOUR


@ONCE
async def test_an_occurrence_that_was_leased_when_its_series_was_deleted_does_not_pass_the_gate(bell, queue):
    await queue.set_recurring("rent", every="1h", payload=ORDER)
    await bell.advance("1h")
    [held] = await queue.claim()
    assert (await queue.delete_recurring("rent"), await held.begin()) == ("cancelled", "cancelled")


@ONCE
@pytest.mark.parametrize(("catch_up", "amounts"), [("all", [100, 100, 100, 999]), ("latest", [100, 999])])
async def test_a_new_price_leaves_what_was_due_before_it_as_it_was(bell, queue, catch_up, amounts):
    await queue.set_recurring("r", every="1h", catch_up=catch_up, payload=ORDER | {"amount": 100})
    await bell.advance("3h30m")
    changed = await queue.set_recurring("r", every="1h", catch_up=catch_up, payload=ORDER | {"amount": 999})
    backlog = await queue.claim(lease="1d")
    await bell.advance("30m")
    assert changed.outcome == "replaced"
    assert [event.payload["amount"] for event in (*backlog, *await queue.claim())] == amounts


async def test_the_same_payload_in_another_order_stores_no_backlog(bell, queue):
    for payload in ({"a": 1, "b": 2}, {"b": 2, "a": 1}) * 2:
        await queue.set_recurring("r", every="1h", payload=payload)
        await bell.advance("150m")
    assert hours(await queue.claim()) == [10]


async def test_an_occurrence_of_a_deleted_series_stays_out_when_the_clock_steps_back(bell, queue, clock):
    await queue.set_recurring("r", every="1h", payload="old")
    await bell.advance("1h")
    await (await queue.claim()).fail(retry_in="1m")
    clock.wall_ms -= 60_000
    await queue.delete_recurring("r")
    await queue.set_recurring("r", every="10m", payload="new")
    await bell.advance("10m")
    assert [event.payload for event in await queue.claim()] == ["new"]


@pytest.mark.parametrize(("catch_up", "delivered"), [("latest", [(5, 4)]), ("none", [])])
async def test_new_payloads_do_not_save_occurrences_that_catch_up_drops(bell, queue, catch_up, delivered):
    await queue.set_recurring("r", every="1h", catch_up=catch_up, payload=0)
    await bell.advance("30m")
    for number in range(1, 6):
        await bell.advance("1h")
        await queue.set_recurring("r", every="1h", catch_up=catch_up, payload=number)
    claimed = await queue.claim()
    assert list(zip(hours(claimed), [event.payload for event in claimed], strict=True)) == delivered
