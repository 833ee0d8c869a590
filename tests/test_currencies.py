import pytest

from duebell.currencies import show_amount


@pytest.mark.parametrize(
    ("amount", "currency", "shown"),
    [
        (1999, "usd", "19.99 USD"),
        (-5, "eur", "-0.05 EUR"),
        (1_500_000, "huf", "15000.00 HUF"),
        (500_000, "ugx", "5000.00 UGX"),
        (500_000, "isk", "5000.00 ISK"),
        (5000, "MGA", "5000 MGA"),
        (1050, "kwd", "1.050 KWD"),
        (10**15 - 1, "usd", "9999999999999.99 USD"),
    ],
)
def test_an_amount_is_shown_in_the_units_that_the_gateway_takes(amount, currency, shown):
    assert show_amount(amount, currency) == shown
