import pytest

from duebell import InvalidRequest
from duebell.localtime import read_zone


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("America/New_York", ["america/new_york", " AMERICA/NEW YORK ", "eastern standard time"]),
        ("Europe/Berlin", ["W. Europe Standard Time"]),
        ("UTC", ["utc", "Z", "+00:00"]),
        ("UTC+05:30", ["+05:30", "+0530", "GMT+5:30", "utc +05:30"]),
        ("UTC-08:00", ["-8", "UTC-08", "\u221208:00"]),
        ("Etc/GMT+5", ["etc/gmt+5"]),
    ],
)
def test_every_spelling_of_a_zone_has_one_name(name, spellings):
    assert {str(read_zone(spelling)) for spelling in [name, *spellings]} == {name}


@pytest.mark.parametrize(
    "name", ["CST", "IST", "Eastern", "2", "+15:00", "+02:60", "LocalTime", "(UTC-05:00) Eastern Time"]
)
def test_an_unclear_zone_is_refused(name):
    with pytest.raises(InvalidRequest, match="expected a time zone"):
        read_zone(name)


async def test_a_repeat_in_another_spelling_changes_nothing(queue):
    for zone, outcome in (("Tokyo Standard Time", "created"), ("asia/tokyo", "exists")):
        deadline = await queue.set_deadline("d", at="2100-01-01T00:00Z", before="1d", zone=zone)
        series = await queue.set_recurring("r", cron="0 9 * * *", zone=zone)
        assert (deadline.outcome, series.outcome) == (outcome, outcome)
    assert (await queue.get_deadline("d")).zone == (await queue.get_recurring("r")).zone == "Asia/Tokyo"
