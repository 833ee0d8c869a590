import pytest

import duebell
from duebell.localtime import read_span, read_zone, to_local
from duebell.quiet_hours import read_quiet_hours
from duebell.rules import reminders
from duebell.times import instant_ms
from tests.support.engine import configured, ids

MINUTE = 60_000
NIGHT = "22:00-08:00"


@pytest.mark.parametrize(
    ("zone", "quiet", "deadline", "expected"),
    [
        ("Asia/Kolkata", NIGHT, "03-10T22:59Z", {"24h": "03-10T08:00+05:30", "1h": "03-10T21:59+05:30"}),
        # The start is inside, and the end is not.
        ("UTC", NIGHT, "03-10T22:00Z", {"2d": "03-09T08:00Z", "14h": "03-10T08:00Z", "1m": "03-10T21:59Z"}),
        # The end of the hours must be before the deadline, and before the next reminder.
        ("UTC", NIGHT, "03-10T08:00Z", {"1h": "03-09T21:59Z"}),
        ("UTC", NIGHT, "03-10T12:00Z", {"6h": "03-09T21:59Z", "4h": "03-10T08:00Z"}),
        ("UTC", NIGHT, "03-10T12:00Z", {"5h": "03-10T08:00Z", "6h": None, "7h": "03-09T21:59Z"}),
        ("UTC", NIGHT, "03-10T03:00Z", {"0s": "03-09T21:59Z"}),
        ("UTC", "12:00 - 14:00", "03-10T18:00Z", {"5h": "03-10T14:00Z", "16h": "03-10T02:00Z"}),
        ("UTC", "20:00-24:00", "03-10T18:00Z", {"20h": "03-10T00:00Z"}),
        # Nights of 9 and of 11 hours.
        ("Europe/Berlin", NIGHT, "03-25T23:00+02:00", {"23h": "03-25T08:00+02:00"}),
        ("Europe/Berlin", NIGHT, "10-28T07:00+01:00", {"1h": "10-27T21:59+02:00"}),
        # The clocks jump over the end, over the start, and back into the hours.
        ("Europe/Berlin", "22:00-02:30", "03-25T12:00+02:00", {"10h": "03-25T03:00+02:00"}),
        ("Europe/Berlin", "02:30-08:00", "03-25T04:00+02:00", {"50m": "03-25T01:59+01:00"}),
        ("Europe/Berlin", "22:00-02:30", "10-28T12:10+01:00", {"10h": "10-28T02:30+01:00"}),
    ],
)
def test_where_a_reminder_goes(zone, quiet, deadline, expected):
    offsets, hours = map(read_span, expected), read_quiet_hours(quiet)
    plan = reminders.plan(instant_ms(f"2040-{deadline}"), offsets, read_zone(zone), None, hours)
    assert {name: place and place[0] for name, place in plan.items()} == {
        name: time and instant_ms(f"2040-{time}") for name, time in expected.items()
    }


@pytest.mark.parametrize("quiet", [NIGHT, "02:15-02:45", "02:45-02:15", "23:30-00:30", "01:45-02:15"])
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Europe/Berlin", "2040-03-25"),
        ("Europe/Berlin", "2040-10-28"),
        ("Australia/Lord_Howe", "2040-04-01"),
        ("America/Santiago", "2040-09-02"),
        ("Pacific/Apia", "2011-12-30"),
    ],
)
def test_the_edges_are_those_that_a_walk_along_the_local_clock_finds(zone, day, quiet):
    zone, hours, (start, end) = read_zone(zone), read_quiet_hours(quiet), quiet.split("-")
    noon_ms, step_ms = instant_ms(f"{day}T12:00Z"), 15 * MINUTE
    times = range(noon_ms - 300 * step_ms, noon_ms + 300 * step_ms, step_ms)
    clocks = {ms: to_local(ms, zone).strftime("%H:%M") for ms in times}
    outside = [ms for ms, clock in clocks.items() if ((start <= clock) != (clock < end)) == (start < end)]
    inside = [ms for ms in times[150:-200] if ms not in outside]
    assert [(hours.first_outside(ms, zone), hours.minute_before(ms, zone)) for ms in inside] == [
        (min(t for t in outside if t > ms), max(t for t in outside if t < ms) + 14 * MINUTE) for ms in inside
    ]
    assert inside


async def test_it_is_delivered_when_the_hours_end_and_a_repeat_changes_nothing(bell, queue):
    asked = {"at": "2033-05-19T22:59Z", "before": "24h", "zone": "Asia/Kolkata"}
    await queue.set_deadline("d", **asked, quiet="22:00-8:00")
    assert (await queue.set_deadline("d", **asked, quiet=NIGHT)).outcome == "exists"
    await bell.advance(f"{instant_ms('2033-05-19T08:00+05:30') - bell.now_ms() - 1}ms")
    assert ((await queue.get_deadline("d")).quiet, await queue.claim()) == (NIGHT, [])
    await bell.advance("1ms")
    assert ids(await queue.claim()) == ["d.24h"]


@configured(spread="3h")
async def test_a_spread_does_not_push_a_reminder_into_the_hours(queue):
    asked = {"at": "2040-03-10T21:50Z", "before": "1d", "quiet": NIGHT}
    await queue.set_deadlines({"id": f"d{n}", **asked} for n in range(50))
    times = {event.due_ms for event in (await queue.list_events()).events}
    assert (len(times) > 40, max(times) < instant_ms("2040-03-09T22:00Z")) == (True, True)


@pytest.mark.parametrize(
    "field",
    [{"quiet": text} for text in ("", "22:00", "22-8", "22:00-24:30", "08:00-08:00", "00:00-24:00")]
    + [{"resend_if_moved": "soon"}],
)
async def test_bad_input_is_named(queue, field):
    with pytest.raises(duebell.InvalidRequest, match=f"^{next(iter(field))}: "):
        await queue.set_deadline("d", at="2040-03-10T12:00Z", before="1d", **field)


@pytest.mark.parametrize(
    ("before", "quiet", "word"),
    [
        (["24h"], None, "24h"),
        (["2h"], None, "whole days"),
        (["7d", "48h"], None, "whole days"),
        (["1d"], "08:30-10:00", "quiet"),
        (["7d", "1h"], NIGHT, None),
    ],
)
async def test_a_time_of_day_that_does_nothing_gets_a_warning(queue, before, quiet, word):
    asked = {"at": "2040-03-10T12:00Z", "before": before, "time_of_day": "09:00", "quiet": quiet}
    one, [other] = await queue.set_deadline("a", **asked), await queue.set_deadlines([{"id": "b", **asked}])
    assert one.warning == other.warning
    assert word in one.warning if word else one.warning is None
