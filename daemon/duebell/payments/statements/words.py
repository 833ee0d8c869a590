"""What gateways write in a statement's status and type columns, and what each word means."""

from enum import StrEnum
from functools import lru_cache

from duebell.tables import plain


class Meaning(StrEnum):
    SUCCEEDED = "succeeded"
    PENDING = "pending"
    DECLINED = "declined"
    REFUNDED = "refunded"
    SKIP = "skip"
    PARTLY_REFUNDED = "partly refunded"
    CHARGEBACK = "chargeback"
    REFUND_FAILED = "refund failed"
    CHARGEBACK_REVERSED = "chargeback reversed"
    PAYMENT = "payment"
    """A type that says nothing of the outcome."""
    PAID_OUT = "paid out"
    """A payment to someone else, which a gateway's report of the balance shows as negative."""


CHOICES = (Meaning.SUCCEEDED, Meaning.PENDING, Meaning.DECLINED, Meaning.REFUNDED, Meaning.SKIP)
"""The meanings that a user can give to a word."""


@lru_cache(maxsize=256)
def word_of(cell: str) -> str:
    """SentForSettle, "Sent for settle" and sent_for_settle are one word. But 1 and -1 are two."""
    return plain(cell).replace("_", "") if any(map(str.isalpha, cell)) else cell


def _words(text: str) -> list[str]:
    return [word_of(word) for word in text.split(",")]


def _meanings(lists: dict[Meaning, str]) -> dict[str, Meaning]:
    return {word: meaning for meaning, text in lists.items() for word in _words(text)}


_SETTLED = "settled, settled bulk, settled externally, settled externally with info"
_REFUNDED = "refunded, refunded bulk, refunded externally, refunded externally with info"
_CAPTURED = "captured, sent for settle, submitted for settlement, settling"
_AUTHORISED = "authorised, authorized, uncaptured, requires capture"
_CANCELLED = "canceled, cancelled, voided, expired, authorization expired"
_NOT_SETTLED = "capture failed, settlement declined"

STATUSES = _meanings(
    {
        Meaning.SUCCEEDED: f"""{_SETTLED}, {_CAPTURED}, succeeded, success, successful, paid, completed,
            complete, cleared, dispute won""",
        Meaning.PENDING: f"""{_AUTHORISED}, pending, processing, in transit, received, authorised pending,
            settlement pending, uncleared, unclaimed, held, on hold, under review""",
        # An attempt that was never finished has moved no money, and will not until someone acts on it.
        Meaning.DECLINED: f"""{_CANCELLED}, {_NOT_SETTLED}, declined, failed, returned, refused, denied,
            rejected, blocked, error, retried, processor declined, gateway rejected, unpaid, incomplete,
            requires payment method, requires confirmation, requires action""",
        Meaning.REFUNDED: f"{_REFUNDED}, reversed, sent for refund, refund pending, settled reversed",
        Meaning.PARTLY_REFUNDED: "partially refunded, partial refund, partially reversed",
        Meaning.CHARGEBACK: """chargeback, second chargeback, charged back, chargeback externally,
            chargeback externally with info, disputed, dispute lost""",
        Meaning.REFUND_FAILED: "refund failed, refunded reversed",
        Meaning.CHARGEBACK_REVERSED: "chargeback reversed, chargeback reversed externally with info",
    }
)

# Adyen writes a payment's status in its type column, so a status is a type too.
TYPES = STATUSES | _meanings(
    {
        Meaning.PAYMENT: "charge, payment, sale, capture",
        Meaning.PAID_OUT: "transfer, payout, paid out, mass pay payment",
        Meaning.REFUNDED: """refund, payment refund, payment reversal, reversal, charge failure,
            payment failure refund, partial capture reversal, transfer reversal, transfer refund,
            transfer cancel, transfer failure, paid out reversed, mass pay reversal""",
        Meaning.CHARGEBACK: "dispute",
        Meaning.REFUND_FAILED: "refund failure",
        Meaning.CHARGEBACK_REVERSED: "dispute reversal, chargeback reversal",
        # These lines are about the account's balance. They are Stripe's, then Adyen's, then PayPal's.
        Meaning.SKIP: """stripe fee, stripe fx fee, tax fee, network cost,
            application fee refund, platform earning, platform earning refund, payout reversal, payout cancel,
            payout failure, payout minimum balance hold, payout minimum balance release,
            topup reversal, advance funding, anticipation repayment, other adjustment,
            connect collection transfer, connect reserved funds, risk reserved funds, reserved funds,
            reserve transaction, payment network reserve hold, payment network reserve release,
            financing paydown, financing paydown reversal, financing payout, financing payout reversal,
            climate order purchase, climate order refund, issuing authorization hold,
            issuing authorization release, issuing dispute, issuing transaction,

            merchant payout, merchant payin, misc costs, payment cost, deposit correction, invoice deduction,
            balance transfer, reserve adjustment, matched statement, manual corrected,
            bank instruction returned, epa paid,

            general withdrawal, user initiated withdrawal, withdraw funds to bank account, auto sweep,
            bank deposit to pp account, general credit card deposit, general credit card withdrawal,
            general currency conversion, user initiated currency conversion, currency conversion,
            general authorization, reauthorization, void of authorization, general hold,
            general hold release, payment hold, payment release, payment review hold, payment review release,
            reserve hold, reserve release, tax hold, tax release, hold on available balance,
            account hold for open authorization, reversal of general account hold,
            hold on balance for dispute investigation, cancellation of hold for dispute resolution,
            chargeback fee, dispute fee, payment fee, partner fee, fee reversal, shopping cart item,
            general account correction, general bonus""",
    }
)

COSTS = frozenset(_words("fee, tax, contribution"))
BOOKKEEPING = COSTS | frozenset(
    _words("payout, deposit, withdrawal, adjustment, topup, advance, application fee")
)
"""Types of a gateway's lines about the balance, which a company's own books may also use for a payment."""

UNPAID = frozenset(
    ("declined", "failed", "refused", "denied", "rejected", "canceled", "cancelled", "pending", "refunded")
)
"""A cell with one of these gives a status column away, whatever its heading."""

DISPUTES_WITHOUT_LOSS = frozenset(
    (
        "",
        "-",
        *_words(
            "none, no, n/a, won, prevented, warning needs response, warning under review, warning closed"
        ),
    )
)

EARLY_STAGES = {
    **dict.fromkeys(_words("received, authorised pending"), 0),
    **dict.fromkeys(_words(_AUTHORISED), 1),
    **dict.fromkeys(_words(f"{_CAPTURED}, sent for refund"), 2),
}
"""The stages of a payment's life that get a line of their own, and that a later line follows."""

LAST_STAGES = {
    **dict.fromkeys(_words(_CANCELLED), 2),
    **dict.fromkeys(_words(f"{_SETTLED}, {_REFUNDED}, {_NOT_SETTLED}"), 3),
}
