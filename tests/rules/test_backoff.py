from hypothesis import given
from hypothesis import strategies as st

from duebell.rules.policy import Backoff


def test_the_delay_grows_by_the_factor_up_to_the_cap():
    backoff = Backoff(initial_ms=1000, factor=2, max_ms=10_000, jitter=0)
    delays = [backoff.delay_ms(attempt=attempt, chance=0.5) for attempt in range(1, 7)]
    assert delays == [1000, 2000, 4000, 8000, 10_000, 10_000]


def test_2000_failures_with_factor_5_stay_at_the_cap():
    backoff = Backoff(factor=5, jitter=0)
    assert {backoff.delay_ms(attempt=attempt, chance=0.5) for attempt in range(7, 2001)} == {3_600_000}


def test_jitter_spreads_delays_even_at_the_cap():
    backoff = Backoff(initial_ms=1000, max_ms=10_000, jitter=0.2)
    assert [backoff.delay_ms(attempt=1, chance=chance) for chance in (0, 0.5, 1)] == [800, 1000, 1200]
    assert [backoff.delay_ms(attempt=50, chance=chance) for chance in (0, 1)] == [8000, 10_000]


@given(
    st.lists(st.integers(0, 10**18), min_size=2, max_size=2).map(sorted),
    st.floats(1, 1000),
    st.floats(0, 1),
    st.integers(1, 2**63),
    st.floats(0, 1),
)
def test_no_setting_gives_a_delay_outside_the_cap(bounds, factor, jitter, attempt, chance):
    backoff = Backoff(initial_ms=bounds[0], max_ms=bounds[1], factor=factor, jitter=jitter)
    assert 0 <= backoff.delay_ms(attempt=attempt, chance=chance) <= bounds[1]
