"""Running a once queue's payments against a gateway, and checking the books. See docs/payments.md."""

from duebell.payments.dispatcher import dispatch
from duebell.payments.gateway import Answer, Gateway, Payment, Record
from duebell.payments.reconciliation import reconcile
from duebell.payments.sandbox import Sandbox
from duebell.payments.stripe import StripeGateway
from duebell.wire.payments import Finding

__all__ = [
    "Answer",
    "Finding",
    "Gateway",
    "Payment",
    "Record",
    "Sandbox",
    "StripeGateway",
    "dispatch",
    "reconcile",
]
