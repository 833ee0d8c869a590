"""The payload of a payment, its entry in the ledger, and what a reconciliation reports."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from duebell.errors import InvalidRequest
from duebell.wire.reading import explain
from duebell.wire.requests import Millis, Request

MAX_FINDINGS = 200
MAX_FINDING_TEXT = 300

Kind = Literal["charge", "transfer", "refund"]
_Text = Annotated[str, Meta(min_length=1, max_length=255)]


class Order(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    amount: Annotated[int, Meta(ge=1, le=10**15)]
    """In the currency's minor unit."""
    currency: str
    party: _Text
    """The gateway's name for whoever pays or is paid."""
    kind: Kind = "charge"
    method: _Text | None = None
    description: _Text | None = None
    refunds: _Text | None = None
    """The gateway's reference for the payment that a refund undoes."""


class LedgerEntry(Struct, frozen=True):
    """A payment or refund that was completed."""

    id: str
    at_ms: int
    kind: Kind
    amount: int
    currency: str
    party: str
    reference: str | None
    idempotency_key: str


class LedgerPage(Struct):
    entries: list[LedgerEntry]
    cursor: str | None


class Finding(Struct, frozen=True):
    """Where the accounts of a payment differ. docs/payments.md lists the kinds."""

    kind: Annotated[str, Meta(max_length=50)]
    id: Annotated[str, Meta(max_length=MAX_FINDING_TEXT)]
    detail: Annotated[str, Meta(max_length=MAX_FINDING_TEXT)]
    mended: bool = False


class Report(Request):
    """Of the period from `from_ms` to `to_ms`. `total` also counts the findings that are not listed."""

    from_ms: Millis
    to_ms: Millis
    total: Annotated[int, Meta(ge=0, le=10**15)]
    findings: Annotated[list[Finding], Meta(max_length=MAX_FINDINGS)]


class Reconciliation(Report, forbid_unknown_fields=False):
    """A report, with when it came and from whom. It is stored as it is here."""

    at_ms: int
    by: str


def read_order(payload: Raw | str) -> Order:
    try:
        order = msgspec.json.decode(payload, type=Order)
    except msgspec.ValidationError as error:
        cause = explain(error)
        hint = " (give it in minor units: 1999 for 19.99)" if cause.startswith("amount") else ""
        raise InvalidRequest(f"payload: is not a payment: {cause}{hint}") from None
    if not (len(order.currency) == 3 and order.currency.isascii() and order.currency.isalpha()):
        raise InvalidRequest('payload: currency: expected three letters, such as "usd"')
    if (order.kind == "refund") != (order.refunds is not None):
        raise InvalidRequest("payload: refunds: a refund, and nothing else, names the payment that it undoes")
    return order
