"""What Stripe's objects and errors say about a payment. It does no I/O."""

import re
from typing import Any, Literal

from duebell.errors import DuebellError
from duebell.payments.gateway import Answer, Record

Object = dict[str, Any]

NEEDS_AUTHENTICATION = "authentication_required"

_BEST_FIRST = ("succeeded", "pending", "unknown", "declined")
_WORTH_ANOTHER_TRY = ("insufficient_funds", "processing_error", "issuer_not_available", "generic_decline")
# A key, a client secret, or anything that Stripe has masked: it leaves both ends of a key readable.
_SECRET = re.compile(r"\b[a-z]k_(?:test|live|org)_[\w*]*|\b\w+_secret_\w+|(?<![\w*-])[\w-]*\*{2}[\w*-]*")
_LONGEST_NAME = 80


class Refusal(DuebellError):
    """A request that got no object back.

    It may be logged, so its text has neither Stripe's message nor the Request-Id. `explain` adds them.
    """

    def __init__(self, status: int | None, error: Object, request_id: str | None = None) -> None:
        self.http_status, self.error, self.request_id = status, error, request_id
        code = _code_of(error) or "with no reason"
        code = f"{code} ({str(error['param'])[:_LONGEST_NAME]})" if error.get("param") else code
        super().__init__(f"Stripe answered {status}: {code}" if status else "no answer from Stripe")

    def explain(self) -> str:
        return _error_text(str(self), self.request_id, self.error.get("message"))

    @property
    def is_throttled(self) -> bool:
        return self.http_status == 429 or self.error.get("code") == "rate_limit"

    @property
    def is_temporary(self) -> bool:
        return self.is_throttled or self.http_status is None or self.http_status >= 500


def classify(refusal: Refusal) -> Answer:
    status, error, text = refusal.http_status, refusal.error, refusal.explain()
    if not error:  # Not Stripe's own answer, so a proxy may have passed the request on.
        return Answer("unknown", error=text, permanent=status == 500)
    if status in (401, 403):
        return Answer("unauthorized", error=text)
    if refusal.is_throttled:
        return Answer("not_sent", error=text)
    if status == 402 and error.get("type") == "card_error":
        return Answer("declined", error=text, permanent=_is_permanent(error))
    if error.get("code") == "balance_insufficient":
        return Answer("declined", error=text)
    if status == 500 or error.get("type") == "idempotency_error":
        # Stripe may complete the payment later by hand; or something else was sent under this key.
        return Answer("unknown", error=text, permanent=True)
    if status in (400, 404):
        return Answer("not_sent", error=text, permanent=True)
    return Answer("unknown", error=text)


def asks_for_authentication(error: Object) -> bool:
    return NEEDS_AUTHENTICATION in (error.get("code"), error.get("decline_code"))


def awaits_customer(item: Object) -> bool:
    """Whether it is an intent that the customer could still complete, by authenticating."""
    if item["object"] != "payment_intent":
        return False
    return item["status"] == "requires_action" or (
        item["status"] == "requires_payment_method"
        and asks_for_authentication(item.get("last_payment_error") or {})
    )


def status_of(item: Object) -> Literal["succeeded", "pending", "declined", "unknown"]:
    status = item["status"] if item["object"] in ("payment_intent", "refund") else "succeeded"
    if status == "succeeded":
        return "succeeded"
    if status in ("canceled", "failed"):
        return "declined"
    if status in ("requires_payment_method", "requires_confirmation"):
        # Every intent starts like this, so without an error its create may still be running.
        has_failed = status == "requires_payment_method" and item.get("last_payment_error")
        return "declined" if has_failed else "unknown"
    return "pending"


def answer_of(item: Object, request_id: str | None = None) -> Answer:
    if awaits_customer(item):
        # "pending" makes the dispatcher send it again under the same key, and that send cancels the intent.
        return Answer("pending", item["id"])
    if (status := status_of(item)) == "unknown":
        return Answer(status, item["id"], error=_error_text("Stripe has not tried it yet", request_id))
    if status != "declined":
        return Answer(status, item["id"])
    decline = item.get("last_payment_error") or {}
    cause = _code_of(decline) or item.get("failure_reason") or item["status"]
    text = _error_text(f"Stripe declined it: {cause}", request_id, decline.get("message"))
    return Answer(status, item["id"], error=text, permanent=_is_permanent(decline))


def best_answer(newest_first: list[Object]) -> Answer | None:
    """Of several tries, any success is what counts, and a decline counts only if all are declines."""
    return min(map(answer_of, newest_first), key=lambda a: _BEST_FIRST.index(a.status), default=None)


def record_of(item: Object) -> Record | None:
    """None for an intent that has not been tried."""
    if (status := status_of(item)) == "unknown":
        return None
    return Record(
        id=ours(item, "id"),
        amount=item["amount"],
        currency=item["currency"],
        status=status,
        reference=item["id"],
        idempotency_key=ours(item, "key"),
    )


def ours(item: Object, name: str) -> str:
    return str((item.get("metadata") or {}).get(f"duebell_{name}", ""))


def _code_of(error: Object) -> str:
    return str(error.get("decline_code") or error.get("code") or error.get("type") or "")[:_LONGEST_NAME]


def _is_permanent(decline: Object) -> bool:
    """Card networks fine needless retries, so a decline that is not known to pass is final."""
    if advice := decline.get("advice_code"):
        return bool(advice != "try_again_later")
    return _code_of(decline) not in _WORTH_ANOTHER_TRY


def _error_text(summary: str, request_id: str | None, message: object = None) -> str:
    """The message comes last, because the daemon keeps only the beginning of an error."""
    text = f"{summary}, request {request_id}" if request_id else summary
    return f"{text}: {_SECRET.sub('[redacted]', str(message))}" if message else text
