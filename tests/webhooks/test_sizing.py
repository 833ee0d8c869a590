from types import SimpleNamespace

from duebell.webhooks.sizing import BatchSizer


def events(count, size=850):
    return [SimpleNamespace(group=None, id="", tags=(), payload_json=b"1" * size)] * count


def test_refusals_of_the_same_size_halve_the_limit_once():
    sizer = BatchSizer(100)
    assert [sizer.shrink(events(count), 0) for count in (100, 100, 50, 100)] == [True, False, True, False]
    assert (sizer.claim_size(1), sizer.count_fitting(events(100), 1)) == (25, 25)


def test_the_limit_is_on_bytes_and_lets_one_event_through():
    sizer = BatchSizer(100)
    sizer.shrink(events(100), 0)
    assert (sizer.count_fitting(events(2, size=200_000), 1), sizer.claim_size(1)) == (1, 1)
    assert (sizer.count_fitting(events(1, size=10), 1), sizer.claim_size(1)) == (1, 100)


def test_the_limit_is_forgotten_ten_minutes_after_the_last_refusal():
    sizer = BatchSizer(100)
    sizer.shrink(events(100), 0)
    assert [sizer.claim_size(now) for now in (599, 600)] == [50, 100]
    assert sizer.count_fitting(events(100), 600) == 100
