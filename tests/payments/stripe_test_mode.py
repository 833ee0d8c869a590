"""`make test-stripe`: a charge, a decline, a 3DS card and a refund, in Stripe's test mode."""

import os
import secrets
import sys
import time

import anyio
import stripe

from duebell.payments import Payment, StripeGateway

QUEUE = "test-stripe"


async def run(key, **options):
    """The exit status. `options` go to the gateway."""
    if not key.startswith(("sk_test_", "rk_test_")):
        print(
            "Set STRIPE_TEST_KEY to a test key (sk_test_ or rk_test_). Any other is refused.", file=sys.stderr
        )
        return 2
    failures = 0
    with StripeGateway(key, **options) as gateway:
        try:
            async for name, seen, expected, error in _checks(gateway):
                failures += seen != expected
                detail = f": expected {expected}, got {seen}. {error or ''}"
                print(f"ok      {name}" if seen == expected else f"FAILED  {name}{detail}")
        except stripe.StripeError as error:  # Its message could quote a part of the key.
            print(f"FAILED  with {type(error).__name__}, request {error.request_id}")
            return 1
    return 1 if failures else 0


async def _checks(gateway):
    """Each is a name, what was seen, what was expected, and the gateway's error."""
    api, run_id = gateway._client.v1, secrets.token_hex(8)
    customer = api.customers.create({"description": "Made by Duebell's make test-stripe"})
    start_ms = time.time_ns() // 10**6

    def payment(id, amount=1999, **fields):
        names = {"queue": f"{QUEUE}-{run_id}", "id": id, "idempotency_key": f"{run_id}-{id}"}
        return Payment(amount=amount, currency="usd", party=customer.id, **names, **fields)

    async def found(payment):
        answer = await gateway.look_up(payment, start_ms)
        return answer and answer.status

    charge = payment("charge", method="pm_card_visa", description="Two nights", metadata={"booking": "7"})
    charged = await gateway.send(charge)
    yield "a charge", (charged.status, await found(charge)), ("succeeded",) * 2, charged.error
    again = await gateway.send(charge)
    yield "its repeat makes no second charge", again, charged, again.error

    decline = payment("decline", method="pm_card_visa_chargeDeclined")
    answer = await gateway.send(decline)
    yield "a decline", (answer.status, await found(decline)), ("declined",) * 2, answer.error

    answer = await gateway.send(payment("3ds", method="pm_card_authenticationRequired"))
    status = answer.reference and api.payment_intents.retrieve(answer.reference).status
    yield "a 3DS card", (answer.status, status), ("declined", "canceled"), answer.error

    if charged.status != "succeeded":
        return
    refund = payment("refund", 500, kind="refund", refunds=charged.reference)
    answer = await gateway.refund(refund)
    yield "a partial refund", (answer.status, await found(refund)), ("succeeded",) * 2, answer.error

    hour_ms = 3_600_000  # Room for a clock that differs from Stripe's.
    records = gateway.list(charge.queue, start_ms - hour_ms, start_ms + hour_ms)
    expected = {"charge": "succeeded", "decline": "declined", "3ds": "declined", "refund": "succeeded"}
    yield "the list", {record.id: record.status async for record in records}, expected, None


if __name__ == "__main__":
    sys.exit(anyio.run(run, os.environ.get("STRIPE_TEST_KEY", "")))
