"""The gateway for Stripe, on Stripe's own SDK: off-session charges, transfers, and refunds of either."""

import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from datetime import timedelta
from typing import Any, Literal, Self
from urllib.parse import quote

import anyio
import msgspec

from duebell.errors import ConfigError, DuebellError
from duebell.payments.gateway import Answer, Payment, Record

Object = dict[str, Any]

API_VERSION = "2026-12-16.endive"

_INTENTS, _TRANSFERS, _REFUNDS = "/v1/payment_intents", "/v1/transfers", "/v1/refunds"
_THREADS = 100
_MARGIN_S = 86_400
_FAILED = ("requires_payment_method", "canceled", "failed")
_WORTH_ANOTHER_TRY = ("insufficient_funds", "processing_error", "issuer_not_available", "generic_decline")


class _Refusal(DuebellError):
    """A request that got no object back. The message quotes nothing that was sent."""

    def __init__(self, status: int | None, error: Object) -> None:
        self.http_status, self.error = status, error
        code = error.get("decline_code") or error.get("code") or error.get("type")
        code = f"{code} ({error['param']})" if error.get("param") else code
        super().__init__(f"Stripe answered {status}: {code}" if status else "no answer from Stripe")


class StripeGateway:
    key_window = timedelta(hours=24)

    def __init__(
        self, api_key: str, *, base_url: str = "https://api.stripe.com", timeout: float = 25
    ) -> None:
        try:
            import requests
            import stripe
        except ImportError:
            raise ConfigError("the Stripe gateway needs its SDK: pip install 'duebell[stripe]'") from None
        self._session = requests.Session()
        self._session.mount(base_url, requests.adapters.HTTPAdapter(pool_maxsize=_THREADS))
        self._client = stripe.StripeClient(
            api_key,
            stripe_version=API_VERSION,
            base_addresses={"api": base_url.rstrip("/")},
            max_network_retries=0,  # Each send must pass the gate.
            http_client=stripe.RequestsClient(timeout=timeout, session=self._session),
        )
        self._stripe_error = stripe.StripeError
        self._threads = anyio.CapacityLimiter(_THREADS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()

    async def send(self, payment: Payment) -> Answer:
        fields = {"currency": payment.currency.lower(), "description": payment.description}
        if payment.kind == "transfer":
            return await self._create(
                _TRANSFERS,
                payment,
                **fields,
                destination=payment.party,
                transfer_group=payment.idempotency_key,
            )
        return await self._create(
            _INTENTS,
            payment,
            **fields,
            customer=payment.party,
            payment_method=payment.method,
            confirm=True,
            off_session=True,
            error_on_requires_action=True,
        )

    async def refund(self, payment: Payment) -> Answer:
        path, fields = _place_of_refund(payment)
        return await self._create(path, payment, **fields)

    async def look_up(self, payment: Payment, since_ms: int) -> Answer | None:
        """By list and never by search, which lags."""
        fields: Object
        if payment.kind == "refund":
            path, fields = _place_of_refund(payment)
        elif payment.kind == "transfer":
            path, fields = _TRANSFERS, {"transfer_group": payment.idempotency_key}
        else:
            path, fields = _INTENTS, {"customer": payment.party}
        found, since_s = [], None
        async with aclosing(self._all(path, fields)) as newest_first:
            async for item in newest_first:
                # Counted back from Stripe's latest time too, in case our clock is ahead of Stripe's.
                age_s = max(0, time.time() - since_ms / 1000)
                since_s = since_s or min(since_ms / 1000, item["created"] - age_s) - _MARGIN_S
                if item["created"] < since_s:
                    break
                if _ours(item, "key") == payment.idempotency_key:
                    found.append(item)
        return _best_answer(found)

    async def look_up_by_id(self, payment: Payment) -> Answer | None:
        if payment.kind == "refund":
            path, fields = _place_of_refund(payment)
        elif payment.kind == "transfer":
            path, fields = _TRANSFERS, {"destination": payment.party}
        else:
            path, fields = _INTENTS, {"customer": payment.party}
        names = payment.queue, payment.id
        found = [i async for i in self._all(path, fields) if (_ours(i, "queue"), _ours(i, "id")) == names]
        ordered = payment.amount, payment.currency.lower()
        if any(_status_of(i) != "declined" and (i["amount"], i["currency"]) != ordered for i in found):
            return Answer("unknown", error="Stripe has another amount or currency for this id")
        return _best_answer(found)

    async def list(self, queue: str, from_ms: int, to_ms: int) -> AsyncIterator[Record]:
        period = {"created": {"gte": from_ms // 1000, "lte": to_ms // 1000}}
        for path in (_INTENTS, _TRANSFERS, _REFUNDS):
            async for item in self._all(path, period):
                if _ours(item, "queue") == queue:
                    yield _record_of(item)
                    if item.get("amount_reversed"):
                        async for reversal in self._all(f"{_TRANSFERS}/{item['id']}/reversals", {}):
                            if _ours(reversal, "queue") == queue:
                                yield _record_of(reversal)

    async def _create(self, path: str, payment: Payment, **fields: object) -> Answer:
        names = {
            "duebell_queue": payment.queue,
            "duebell_id": payment.id,
            "duebell_key": payment.idempotency_key,
        }
        fields |= {"amount": payment.amount, "metadata": names, "idempotency_key": payment.idempotency_key}
        try:
            return _answer_of(await self._request("post", path, fields))
        except _Refusal as refusal:
            return _classify(refusal)

    async def _all(self, path: str, fields: Object) -> AsyncGenerator[Object]:
        after = None
        while True:
            page = await self._request("get", path, {**fields, "limit": 100, "starting_after": after})
            for item in page["data"]:
                yield item
            if not page["has_more"]:
                return
            after = page["data"][-1]["id"]

    async def _request(self, method: str, path: str, fields: Object) -> Object:
        def request() -> Object:
            given = {name: value for name, value in fields.items() if value is not None}
            try:
                return msgspec.json.decode(self._client.raw_request(method, path, **given).body, type=Object)
            except self._stripe_error as error:
                detail = error.json_body.get("error") if isinstance(error.json_body, dict) else None
                raise _Refusal(error.http_status, detail if isinstance(detail, dict) else {}) from None

        return await anyio.to_thread.run_sync(request, limiter=self._threads, abandon_on_cancel=True)


def _classify(refusal: _Refusal) -> Answer:
    status, error, text = refusal.http_status, refusal.error, str(refusal)
    if not error:  # Not Stripe's own answer, so a proxy may have passed the request on.
        return Answer("unknown", error=text, permanent=status == 500)
    if status in (401, 403):
        return Answer("unauthorized", error=text)
    if status == 429 or error.get("code") == "rate_limit":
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


def _is_permanent(decline: Object) -> bool:
    """Card networks fine needless retries, so a decline that is not known to pass is final."""
    if advice := decline.get("advice_code"):
        return bool(advice != "try_again_later")
    return (decline.get("decline_code") or decline.get("code")) not in _WORTH_ANOTHER_TRY


def _status_of(item: Object) -> Literal["succeeded", "pending", "declined"]:
    status = item["status"] if item["object"] in ("payment_intent", "refund") else "succeeded"
    return "succeeded" if status == "succeeded" else "declined" if status in _FAILED else "pending"


def _best_answer(newest_first: list[Object]) -> Answer | None:
    """Of several tries, any success is what counts."""
    ranked = sorted(
        newest_first, key=lambda item: ("succeeded", "pending", "declined").index(_status_of(item))
    )
    return _answer_of(ranked[0]) if ranked else None


def _answer_of(item: Object) -> Answer:
    if (status := _status_of(item)) != "declined":
        return Answer(status, item["id"])
    decline = item.get("last_payment_error") or {}
    cause = decline.get("decline_code") or item.get("failure_reason") or item["status"]
    return Answer(status, item["id"], error=f"Stripe declined it: {cause}", permanent=_is_permanent(decline))


def _record_of(item: Object) -> Record:
    return Record(
        id=_ours(item, "id"),
        amount=item["amount"],
        currency=item["currency"],
        status=_status_of(item),
        reference=item["id"],
        idempotency_key=_ours(item, "key"),
    )


def _ours(item: Object, name: str) -> str:
    return str((item.get("metadata") or {}).get(f"duebell_{name}", ""))


def _place_of_refund(payment: Payment) -> tuple[str, Object]:
    reference = payment.refunds or ""
    if reference.startswith("tr_"):
        return f"{_TRANSFERS}/{quote(reference, safe='')}/reversals", {}
    return _REFUNDS, {"charge" if reference.startswith(("ch_", "py_")) else "payment_intent": reference}
