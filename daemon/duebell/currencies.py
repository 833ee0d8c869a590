"""The units of a payment's `amount`. The statement reader, the command line and the dashboard share them."""

USUAL_DECIMALS = 2

# These are Stripe's units, since `amount` goes to the gateway unchanged. They differ from ISO 4217 in three
# currencies: Stripe counts ISK and UGX in hundredths, and MGA in whole units.
DECIMALS = {
    **dict.fromkeys(("bif", "clp", "djf", "gnf", "jpy", "kmf", "krw", "mga", "pyg", "rwf"), 0),
    **dict.fromkeys(("vnd", "vuv", "xaf", "xof", "xpf"), 0),
    **dict.fromkeys(("bhd", "iqd", "jod", "kwd", "lyd", "omr", "tnd"), 3),
}


def decimals_of(currency: str) -> int:
    """How many of an amount's last digits come after the decimal mark."""
    return DECIMALS.get(currency.lower(), USUAL_DECIMALS)


def show_amount(amount: int, currency: str) -> str:
    """1999 of "usd" is "19.99 USD"."""
    decimals = decimals_of(currency)
    whole, fraction = divmod(abs(amount), 10**decimals)
    number = f"{whole}.{fraction:0{decimals}}" if decimals else str(whole)
    return f"{'-' if amount < 0 else ''}{number} {currency.upper()}"
