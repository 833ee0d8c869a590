from hypothesis import given
from hypothesis import strategies as st

from duebell.rules import rates
from duebell.times import Rate


@given(st.lists(st.tuples(st.integers(0, 400), st.integers(1, 30)), max_size=60))
def test_no_period_ever_holds_more_than_the_limit_and_room_comes_when_it_is_said_to(steps):
    window, rate, now_ms, spent = (), Rate(20, 1000), 0, []
    for wait_ms, wanted in steps:
        now_ms += wait_ms
        if count := min(wanted, rates.room(window, rate, now_ms)):
            window = rates.spend(window, rate, now_ms, count)
        spent += [now_ms] * count
        assert sum(ms > now_ms - 1000 for ms in spent) <= 20
        assert count == wanted or sum(ms > now_ms - 1010 for ms in spent) >= 20
    opens_ms = rates.opens_ms(window, rate, now_ms) or now_ms
    assert opens_ms <= now_ms + 1000
    assert rates.room(window, rate, opens_ms)


def test_a_window_has_an_entry_for_each_hundredth_of_its_period_at_most():
    window, rate = (), Rate(5000, 1000)
    for now_ms in range(2000):
        window = rates.spend(window, rate, now_ms, 1)
    assert window == tuple((ms, 10) for ms in range(1009, 2000, 10))
    assert rates.spend(window, rate, 1500, 1)[-1] == (1999, 11)


def test_room_comes_exactly_one_period_after_the_oldest_entry():
    window, rate = ((100, 2), (500, 1)), Rate(3, 1000)
    assert [rates.room(window, rate, ms) for ms in (1099, 1100, 1500)] == [0, 2, 3]
    assert [rates.opens_ms(window, rate, ms) for ms in (1099, 1100)] == [1100, None]
    assert rates.room(window, Rate(1, 1000), 500) == 0
