"""Every payload is an order whose amount says which version of its event, deadline or series it is."""

import msgspec
from msgspec import Raw

from duebell_storage.documents import INLINE_LIMIT

LONG = INLINE_LIMIT + 100
"""With this much padding, a payload is stored apart from its event."""


def new_payload(number, random):
    order = b'{"amount": %d, "currency": "usd", "party": "ana"}' % number
    return Raw(order + b" " * random.choice([0, 0, LONG]))


def number_in(payload):
    return msgspec.json.decode(payload)["amount"]
