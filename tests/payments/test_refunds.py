"""Refunds that name their payment by its event, and the fields that go to the gateway."""

import pytest

from duebell import InvalidRequest
from duebell.payments import reconcile
from duebell.payments.gateway import payment_of
from tests.support.payments import ORDER, paid

pytestmark = pytest.mark.both_stores

REFUND = {"kind": "refund", "refunds_event": "a", "amount": 500, "currency": "usd", "party": "cus_1"}


async def test_any_id_reaches_the_gateway_as_it_is_and_is_reconciled(queue, sandbox, gateway, run):
    id = "order:1/注 a+b&metadata[duebell_id]=%41"
    await queue.schedule(id, due_ms=0, payload=ORDER)
    await run(queue, "done", id=id)
    await queue.schedule(f"{id}.back", due_ms=0, payload=ORDER | {"kind": "refund", "refunds_event": id})
    await run(queue, "done", id=f"{id}.back")
    assert [item["metadata"]["duebell_id"] for item in sandbox.books()] == [id, f"{id}.back"]
    assert await reconcile(queue, gateway, from_ms=0, to_ms=10**15) == []


async def test_a_refund_waits_for_its_charge_at_no_cost_in_attempts(bell, queue, sandbox, run):
    sandbox.inject("pending", "timeout_after_capture")
    await queue.schedule("a", due_ms=0, payload=ORDER)
    await run(queue, "settling")
    await queue.schedule("back", due_ms=0, payload=REFUND)
    await run(queue, lambda event: event.due_ms > bell.now_ms(), id="back")
    sandbox.advance("1h")
    done = await run(queue, "done", id="back", step="10s")
    charge, refund = sandbox.books()
    assert (refund["payment_intent"], refund["amount"], done.attempt) == (charge["id"], 500, 1)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({}, "a is cancelled"),
        ({"refunds_event": "b"}, "has no event b"),
        ({"refunds_event": "back"}, "is a refund itself"),
        ({"currency": "eur"}, "another party or currency"),
        ({"party": "cus_2"}, "another party or currency"),
    ],
)
async def test_a_refund_of_nothing_goes_dead_and_says_why(queue, sandbox, run, changes, error):
    await queue.schedule("a", due_ms=0, payload=ORDER)
    await queue.cancel("a")
    await queue.schedule("back", due_ms=0, payload=REFUND | changes)
    assert (error in (await run(queue, "dead", id="back")).error, sandbox.books()) == (True, [])


async def resolved_after_a_late_cancel(queue, order, send):
    await queue.schedule("a", due_ms=0, payload=order)
    [held] = await queue.claim()
    await held.begin()
    await send(payment_of(held))
    await held.fail()
    assert await queue.cancel("a") == "too_late"
    assert await queue.resolve("a", (await queue.get("a")).dispatch, "succeeded") == "ok"


async def test_a_late_cancel_that_is_resolved_without_a_reference_is_refunded(bell, sandbox, gateway, run):
    queue = bell.queue("refunding")
    params = {"application_fee_amount": 100, "transfer_data": {"destination": "acct_1"}}
    await resolved_after_a_late_cancel(
        queue, ORDER | {"params": params, "metadata": {"n": "7"}}, gateway.send
    )
    done = await run(queue, "done", id="a.refund")
    assert (paid(sandbox), sandbox.books()[1]["metadata"]["n"]) == (["payment_intent", "refund"], "7")
    assert done.payload["params"] == {"reverse_transfer": True, "refund_application_fee": True}


async def test_a_param_that_is_null_is_not_undone(bell, gateway):
    queue = bell.queue("refunding")
    await resolved_after_a_late_cancel(queue, ORDER | {"params": {"transfer_data": None}}, gateway.send)
    assert "params" not in (await queue.get("a.refund")).payload


async def test_a_refund_whose_reference_cannot_be_found_can_be_corrected(bell, sandbox, gateway, run):
    async def by_hand(payment):
        await gateway.send(type(payment)(**ORDER, queue="other", id="other", idempotency_key="other"))

    await resolved_after_a_late_cancel(queue := bell.queue("refunding"), ORDER, by_hand)
    dead = await run(queue, "dead", id="a.refund")
    assert "give the reference as `refunds`" in dead.error
    corrected = dead.payload | {"refunds_event": None, "refunds": sandbox.books()[0]["id"]}
    assert await queue.amend("a.refund", idempotency_key=dead.idempotency_key, payload=corrected) == "ok"
    await run(queue, "done", id="a.refund")
    assert paid(sandbox) == ["payment_intent", "refund"]


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (ORDER | {"metadata": {"duebell_id": "b"}}, "cannot be a key"),
        (ORDER | {"metadata": {"n": 7}}, "expected `str`"),
        (ORDER | {"params": {"customer": "cus_2"}}, "Duebell sets customer itself"),
        (ORDER | {"params": {"metadata[duebell_id]": "b"}}, "cannot be a name"),
        (ORDER | {"refunds_event": "a"}, "exactly one of"),
        (REFUND | {"refunds": "pi_1"}, "exactly one of"),
    ],
)
async def test_a_payment_that_would_override_duebell_or_is_unclear_is_refused(queue, payload, cause):
    with pytest.raises(InvalidRequest, match=cause):
        await queue.schedule("b", due_ms=0, payload=payload)
