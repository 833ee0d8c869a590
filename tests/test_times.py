from datetime import timedelta

import pytest

from duebell import InvalidRequest
from duebell.times import duration_ms, instant_ms, show_duration, show_instant


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("0s", 0),
        ("250ms", 250),
        ("10m", 600_000),
        (" 1h 30m ", 5_400_000),
        ("1.5d", 129_600_000),
        ("2w", 1_209_600_000),
        ("0.0001s", 1),
        (timedelta(microseconds=1), 1),
    ],
)
def test_durations_are_exact_and_round_up(value, expected):
    assert duration_ms(value) == expected


@pytest.mark.parametrize("value", ["", "10", "-1s", "1M", "1y", "s", "9999999999999w", 10, timedelta(-1)])
def test_a_duration_without_a_clear_meaning_is_refused(value):
    with pytest.raises(InvalidRequest, match="expected a duration"):
        duration_ms(value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1970-01-01T00:00:00Z", 0),
        ("1970-01-01 01:00:01+01:00", 1000),
        ("1970-01-01t00:00:00.0001z", 1),
        ("9999-12-31T23:59:59.999Z", 253_402_300_799_999),
    ],
)
def test_instants_are_exact_and_round_up(text, expected):
    assert instant_ms(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2040-01-01T09:00:00", "no time zone"),
        ("2040-02-30T09:00:00Z", "not a real time"),
        ("1969-12-31T23:59:59Z", "before 1970"),
        ("03/04/2040", "RFC 3339"),
    ],
)
def test_a_bad_instant_is_refused_with_its_cause(text, cause):
    with pytest.raises(InvalidRequest, match=cause):
        instant_ms(text)


def test_every_time_can_be_shown():
    assert [show_instant(ms) for ms in (0, 1, 10**18)] == [
        "1970-01-01T00:00:00Z",
        "1970-01-01T00:00:00.001Z",
        "1000000000000000000 ms",
    ]
    assert [show_duration(ms) for ms in (0, 5, 90_000, 86_401_000)] == ["0s", "5ms", "1m30s", "1d"]
