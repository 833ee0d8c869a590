"""Series that count in months, and a series' latest occurrence."""

from datetime import datetime
from itertools import islice

import pytest

import duebell
from duebell.rules.recurrence import Timing, catch_up, occurrences
from duebell.times import instant_ms
from tests.support.engine import START_MS, configured

pytestmark = pytest.mark.both_stores

HOUR = 3_600_000


@pytest.mark.parametrize(
    ("every", "zone", "times"),
    [
        ("1mo", "UTC", ["2039-12-31T09:00Z", "2040-01-31T09:00Z", "2040-02-29T09:00Z", "2040-03-31T09:00Z"]),
        ("1mo", "UTC", ["2041-01-30T09:00Z", "2041-02-28T09:00Z", "2041-03-30T09:00Z"]),
        ("1y", "UTC", ["2040-02-29T09:00Z", *(f"204{n}-02-28T09:00Z" for n in "123"), "2044-02-29T09:00Z"]),
        ("1y6mo", "UTC", ["2040-08-31T09:00Z", "2042-02-28T09:00Z", "2043-08-31T09:00Z"]),
        ("1mo", "Asia/Tokyo", ["2040-03-01T00:30+09:00", "2040-04-01T00:30+09:00"]),
        ("1mo", "Europe/Berlin", ["2040-02-25T02:30+01", "2040-03-25T03:30+02", "2040-04-25T02:30+02"]),
    ],
)
def test_each_is_counted_from_the_start_in_its_zone(every, zone, times):
    times = list(map(instant_ms, times))
    timing = Timing(None, every, zone, times[0])
    assert list(islice(occurrences(timing, 0), len(times))) == times
    assert [next(occurrences(timing, ms - 1)) for ms in times] == times


def test_it_catches_up_after_centuries_and_ends_with_the_calendar():
    timing = Timing(None, "1mo", "UTC", start_ms := instant_ms("2040-01-31T09:00Z"))
    now_ms = instant_ms("2500-03-01T00:00Z")
    assert catch_up(timing, "latest", start_ms, now_ms) == [instant_ms("2500-02-28T09:00Z")]
    assert list(occurrences(timing, instant_ms("9998-12-01T00:00Z"))) == [instant_ms("9998-12-31T09:00Z")]


async def test_without_a_start_it_keeps_the_day_on_which_it_was_set(bell, queue):
    await bell.advance(f"{instant_ms('2034-01-31T09:00Z') - START_MS}ms")
    await queue.set_recurring("r", every="1mo", catch_up="all")
    assert await queue.get_ready() == []
    await bell.advance("60d")
    assert (await queue.set_recurring("r", every="1 mo", catch_up="all")).outcome == "exists"
    times = [event.occurrence_ms for event in await queue.get_ready()]
    assert times == [instant_ms("2034-02-28T09:00Z"), instant_ms("2034-03-31T09:00Z")]


@pytest.mark.parametrize("every", ["0mo", "1mo1d", "1.5mo", "1month", "1mo1y", "9999y"])
async def test_bad_input_is_named(bell, every):
    with pytest.raises(duebell.InvalidRequest, match=r"^every: "):
        await bell.queue("q").set_recurring("r", every=every)


@configured(retention="10m")
async def test_the_latest_occurrence_and_its_state(bell, queue):
    async def latest():
        [listed] = (await queue.list_recurring()).recurring
        assert listed == await queue.get_recurring("r")
        return listed.latest and ((listed.latest.due_ms - START_MS) / HOUR, listed.latest.state)

    await queue.set_recurring("r", every="1h")
    assert await latest() is None
    await bell.advance("3h")
    [held] = await queue.claim()
    assert (await latest(), (await queue.get_recurring("r")).latest.id) == ((3, "leased"), held.id)
    await held.fail(permanent=True)
    await queue.cancel(f"r.{START_MS + 4 * HOUR}")
    await queue.set_recurring("r", every="1mo")
    assert await latest() == (3, "dead")
    await bell.advance("1h")
    assert await latest() == (3, None)


@pytest.mark.parametrize("written", [str, datetime.fromisoformat])
async def test_a_start_that_is_on_another_date_in_the_zone_is_warned_of(queue, written):
    async def warning(**options):
        return (await queue.set_recurring("r", start=written("2040-01-30T00:30+01:00"), **options)).warning

    assert "on 2040-01-29 in the series' zone, UTC" in await warning(every="1mo")
    assert await warning(every="1mo", zone="Europe/Berlin") is None
    assert await warning(every="1d") is None
