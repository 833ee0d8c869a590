import pytest

from duebell.rules.forecasting import forecast, minutes_of
from duebell.times import Rate
from duebell.wire.forecasts import Spike

MINUTE = 60_000


def hour(due, rate=None, now_ms=600 * MINUTE):
    return forecast(due, minutes_of("hour", now_ms), now_ms, rate, estimated=False)


def test_the_minute_that_is_running_is_still_ahead():
    ahead = hour({599: 1, 600: 2, 659: 3}, now_ms=600 * MINUTE + 59_999)
    assert (ahead.overdue, ahead.counts) == (1, [2, *[0] * 58, 3])


@pytest.mark.parametrize(
    ("count", "others", "rate"),
    [(100, 0, None), (200, 1000, None), (61, 0, Rate(1, 1000)), (2, 0, Rate(1, 3_600_000))],
)
def test_a_spike_is_100_events_and_ten_times_the_mean_or_more_than_a_minutes_limit(count, others, rate):
    rest = dict.fromkeys(range(610, 660), others // 50)
    assert [spike.events for spike in hour({601: count, **rest}, rate).spikes] == [count]
    assert hour({601: count - 1, **rest}, rate).spikes == []


def test_minutes_in_a_row_are_one_spike_which_waits_for_what_is_overdue():
    assert hour({599: 150, 601: 100, 602: 70}, Rate(1, 1000)).spikes == [
        Spike(601 * MINUTE, 603 * MINUTE, 170, drain_ms=(90 + 170) * 1000)
    ]


def test_the_ten_largest_spikes_are_kept_in_order_of_time():
    counts = [70, 61, 80, 90, 75, 85, 62, 95, 65, 99, 66, 67]
    spikes = hour(dict(zip(range(600, 624, 2), counts, strict=True)), Rate(1, 1000)).spikes
    assert [spike.events for spike in spikes] == [count for count in counts if count > 62]
