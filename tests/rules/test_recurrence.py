from datetime import UTC, datetime, timedelta
from itertools import count, islice, takewhile
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duebell.localtime import LAST_DAY_MS
from duebell.rules import recurrence
from duebell.rules.recurrence import MOST_CAUGHT_UP, Timing, catch_up, occurrences
from duebell.times import instant_ms

DAY = 86_400_000
CHANGES = [
    ("Europe/Berlin", "2040-03-25", "2040-10-28"),
    ("America/New_York", "2040-03-11", "2040-11-04"),
    ("America/St_Johns", "2040-03-11", "2040-11-04"),
    ("Australia/Lord_Howe", "2040-10-07", "2040-04-01"),
    ("America/Santiago", "2040-09-02", "2040-04-08"),
]
DAYS = [(zone, instant_ms(f"{day}T00:00Z")) for zone, *days in CHANGES for day in days]


def local(zone, time_ms):
    return datetime.fromtimestamp(time_ms / 1000, UTC).astimezone(ZoneInfo(zone))


def around(timing, day_ms):
    return list(takewhile(lambda ms: ms < day_ms + 2 * DAY, occurrences(timing, day_ms - 2 * DAY)))


@pytest.mark.parametrize(("zone", "day_ms"), DAYS)
def test_a_daily_time_occurs_once_a_day_through_a_change_of_the_clocks(zone, day_ms):
    assert local(zone, day_ms - DAY).utcoffset() != local(zone, day_ms + DAY).utcoffset()
    for hour, minute in [(hour, minute) for hour in (23, 0, 1, 2, 3) for minute in (0, 15, 45)]:
        first = local(zone, day_ms - 9 * DAY).replace(hour=hour, minute=minute)
        for timing in (
            Timing(f"{minute} {hour} * * *", None, zone, 0),
            Timing(None, "1d", zone, int(first.timestamp() * 1000)),
        ):
            moments = [local(zone, ms) for ms in around(timing, day_ms)]
            walls = [
                moment.replace(tzinfo=None) - timedelta(hours=hour, minutes=minute) for moment in moments
            ]
            assert [(wall.date() - walls[0].date()).days for wall in walls] == list(range(len(walls)))
            assert (len(walls) >= 3, any(moment.fold for moment in moments)) == (True, False)
            assert sum((wall.hour, wall.minute) != (0, 0) for wall in walls) <= 1


@pytest.mark.parametrize(("zone", "day_ms"), DAYS)
def test_a_wildcard_or_an_interval_in_hours_keeps_its_pace_through_a_change(zone, day_ms):
    for timing, step_ms in (
        (Timing("*/15 * * * *", None, zone, 0), 900_000),
        (Timing(None, "24h", zone, 7), DAY),
    ):
        times = around(timing, day_ms)
        assert times == list(range(times[0], day_ms + 2 * DAY, step_ms))


def test_a_time_in_the_gap_runs_at_its_end_for_cron_and_moves_by_the_gap_for_an_interval():
    start_ms, zone = instant_ms("2040-03-24T02:30+01:00"), "Europe/Berlin"
    found = [
        next(occurrences(Timing(*kind, zone, start_ms), start_ms))
        for kind in (("30 2 * * *", None), (None, "1d"))
    ]
    assert found == [instant_ms("2040-03-25T03:00+02:00"), instant_ms("2040-03-25T03:30+02:00")]


@settings(max_examples=150)
@given(
    st.sampled_from(DAYS),
    st.sampled_from(
        [("30 1,2 * * *", None), ("5 * * * *", None), ("0 */5 * * *", None), (None, "1d"), (None, "7h")]
    ),
    st.integers(-DAY, DAY),
    st.integers(0, 9 * DAY),
)
def test_where_a_search_starts_makes_no_difference_nor_does_catching_up(place, kind, offset_ms, away_ms):
    zone, day_ms = place
    timing, now_ms = Timing(*kind, zone, day_ms - 5 * DAY), day_ms + offset_ms + away_ms
    everything = list(takewhile(lambda ms: ms < day_ms + 15 * DAY, occurrences(timing, 0)))
    later = [ms for ms in everything if ms > day_ms + offset_ms]
    assert list(islice(occurrences(timing, day_ms + offset_ms), 3)) == later[:3]
    due = [ms for ms in everything if ms <= now_ms]
    assert [catch_up(timing, policy, due[0], now_ms) for policy in ("all", "latest")] == [due, due[-1:]]


@pytest.mark.parametrize("kind", [("* * * * *", None), (None, "1m")])
def test_catching_up_on_centuries_is_bounded(kind):
    timing, now_ms = Timing(*kind, "Europe/Berlin", 0), instant_ms("2200-01-01T00:00Z")
    assert catch_up(timing, "all", 0, now_ms) == [
        now_ms - 60_000 * n for n in reversed(range(MOST_CAUGHT_UP))
    ]
    assert (len(catch_up(timing, "latest", 0, 10**18)), list(occurrences(timing, 10**18))) == (1, [])


@pytest.mark.parametrize(("zone", "day_ms"), DAYS)
@pytest.mark.parametrize(
    ("cron", "matches"),
    [
        ("0 */6 * * *", lambda t: t.hour % 6 == t.minute == 0),
        ("0 0 9 * * *", lambda t: (t.hour, t.minute) == (9, 0)),
        ("*/30 1,2,9 * * *", lambda t: t.hour in (1, 2, 9) and t.minute % 30 == 0),
    ],
)
def test_a_cron_matches_what_a_walk_along_the_local_clock_finds(zone, day_ms, cron, matches):
    quarters = range(day_ms - 2 * DAY + 900_000, day_ms + 2 * DAY, 900_000)
    assert around(Timing(cron, None, zone, 0), day_ms) == [ms for ms in quarters if matches(local(zone, ms))]


def test_catching_up_does_not_walk_through_a_dense_burst(monkeypatch):
    steps, cron_times = count(), recurrence._cron_times
    monkeypatch.setattr(
        recurrence, "_cron_times", lambda *args: (ms for ms, _ in zip(cron_times(*args), steps, strict=False))
    )
    first_ms, now_ms = instant_ms("2040-03-01T00:00Z"), instant_ms("2040-03-19T00:00Z")
    latest = catch_up(Timing("* * * 1-5 * *", None, "UTC", 0), "latest", first_ms, now_ms)
    assert (latest, next(steps) < 500) == ([instant_ms("2040-03-05T23:59:59Z")], True)


def test_without_catching_up_an_occurrence_may_be_one_minute_late():
    hourly = Timing(None, "1h", "UTC", 0)
    assert [catch_up(hourly, "none", 0, now_ms) for now_ms in (60_000, 60_001)] == [[0], []]


@pytest.mark.parametrize(
    ("every", "step_ms"), [("3d", 3 * DAY), ("1d12h", DAY * 3 // 2), ("5h", DAY * 5 // 24)]
)
@pytest.mark.parametrize("passed", [0, 1, 1000])
def test_an_interval_counts_from_its_start_and_loses_none(every, step_ms, passed):
    next_ms = 7 + passed * step_ms
    found = list(islice(occurrences(Timing(None, every, "UTC", 7), next_ms - 1), 2))
    assert found == [next_ms, next_ms + step_ms]


def test_nothing_occurs_before_the_start_or_at_the_end_of_the_calendar():
    assert next(occurrences(Timing("* * * * *", None, "UTC", 60_001), 0)) == 120_000
    assert list(occurrences(Timing(None, "1s", "UTC", LAST_DAY_MS - 1000), 0)) == [LAST_DAY_MS - 1000]
    assert list(occurrences(Timing("0 0 1 1 *", None, "UTC", 0), LAST_DAY_MS - DAY)) == []


@pytest.mark.parametrize(("zone", "day_ms"), DAYS)
def test_a_search_that_starts_just_before_a_daily_occurrence_finds_it(zone, day_ms):
    daily = Timing(None, "1d", zone, day_ms - 5 * DAY)
    times = around(daily, day_ms)
    assert [next(occurrences(daily, time_ms - 1)) for time_ms in times] == times
