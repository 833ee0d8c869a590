from contextlib import suppress
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from duebell import InvalidRequest
from duebell.importing.dates import Dates
from duebell.times import instant_ms

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    "text",
    [
        *("2040-03-14T21:00:00+01:00", "2040-03-14 20:00Z", "2040-03-14t20:00:00.000z", "20400314T200000Z"),
        *(
            "2040/3/14 21:00",
            "14.03.2040 21:00:00",
            "14. 3. 2040 21:00",
            "3/14/2040 9:00 PM",
            "14-03-2040 9pm",
        ),
        *("Wed, 14 Mar 2040 20:00:00 GMT", "March 14th, 2040 at 9:00\u202fp.m.", "14-Mar-2040 15:00 -0500"),
        *("2040-03-14 22:00 UTC+2", "Wednesday, March 14, 2040, 21:00", "2040-03-15 01:30:00 +05:30"),
    ],
)
def test_every_spelling_is_the_same_instant(text):
    assert Dates(BERLIN).written(text) == instant_ms("2040-03-14T20:00Z")


@pytest.mark.parametrize(
    ("text", "order", "expected"),
    [
        ("03/04/2040", "dmy", "2040-04-03T00:00+02:00"),
        ("03/04/40 12:05 AM", "mdy", "2040-03-04T00:05+01:00"),
        ("40-03-04 12 pm", "ymd", "2040-03-04T12:00+01:00"),
        ("2040-03-04", "dmy", "2040-03-04T00:00+01:00"),
        ("2040-03-04 00:00:00,0001", None, "2040-03-04T00:00:00.001+01:00"),
        ("2040-03-25 02:30", None, "2040-03-25T03:30+02:00"),
        ("2040-10-28 02:30", None, "2040-10-28T02:30+02:00"),
    ],
)
def test_options_and_stated_rules_settle_the_rest(text, order, expected):
    assert Dates(BERLIN, order).written(text) == instant_ms(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("03/04/2040 09:00Z", "two ways: say --date-order"),
        ("03.04.2040 09:00Z", "two ways: say --date-order"),
        ("14/03/40 09:00Z", "no year of four digits: say --date-order"),
        ("2040-03-04 09:00", "no time zone: .*--zone"),
        ("2040-03-04", "no time zone"),
        ("2040-03-04 09:00 CST", "abbreviation"),
        ("1900000000", "--column due_ms=HEADING"),
        ("51198.375", "spreadsheet's day number"),
        ("2040-02-30 09:00Z", "not a real time"),
        ("2040-03-04 13:00 PM UTC", "not a real time"),
        ("2040-03-04-05:00", "not a time"),
        ("14.03.2040 09:00-10:00", "a span of time"),
        ("tomorrow", "not a time"),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_option_that_settles_it(text, message):
    with pytest.raises(InvalidRequest, match=message):
        Dates().written(text)


def test_one_file_has_one_order():
    (dates := Dates(UTC)).written("25/03/2040")
    with pytest.raises(InvalidRequest, match="the other way round"):
        dates.written("03/25/2040")


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        *(
            (text, None)
            for text in ("1900000000000", "1900000000000.0", "1,900,000,000,000.00", "1.900.000.000.000")
        ),
        *(("1\u00a0900\u00a0000\u00a0000\u00a0000", None), ("1900000000", "s"), ("1.900000000000E+12", None)),
    ],
)
def test_numbers(text, unit):
    assert Dates(unit=unit).number(text) == 1_900_000_000_000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1900000000", "--unit s"),
        ("1900000000000000", "--unit ms"),
        ("1.9E+12", "rounded"),
        ("20400314", "like a date"),
        ("51209", "like a date"),
        ("20400314090000", "--unit ms"),
        ("1.5", "whole"),
        ("-1", "whole"),
    ],
)
def test_numbers_that_are_refused(text, message):
    with pytest.raises(InvalidRequest, match=message):
        Dates().number(text)


@given(
    st.lists(
        st.sampled_from([*"0129-/.:, +TZ", "2040", "0000", "9999", "12", "31", "may", "pm", "²"]), max_size=16
    )
)
def test_no_text_raises_anything_else(parts):
    for read in (Dates(BERLIN, "dmy").written, Dates().number):
        with suppress(InvalidRequest):
            assert type(read("".join(parts))) is int
