"""The adapter and Stripe's SDK, against the sandbox."""

import time

import pytest
import stripe

from duebell.payments import StripeGateway
from duebell.payments.stripe import _classify, _Refusal
from tests.support.payments import paid, payment


@pytest.mark.parametrize(
    ("fault", "answer", "found"),
    [
        ("timeout_before_capture", ("unknown", False), None),
        ("timeout_after_capture", ("unknown", False), "succeeded"),
        ("error_before_capture", ("unknown", True), None),
        ("error_after_capture", ("unknown", True), "succeeded"),
        ("throttle", ("not_sent", False), None),
        ("conflict", ("unknown", False), None),
        ("decline", ("declined", False), "declined"),
        ("final_decline", ("declined", True), "declined"),
        ("pending", ("pending", False), "pending"),
    ],
)
async def test_each_answer_is_classed_is_not_retried_and_can_be_looked_up(
    sandbox, gateway, fault, answer, found
):
    sandbox.inject(fault)
    sent = await gateway.send(payment())
    looked = await gateway.look_up(payment(), 0)
    assert ((sent.status, sent.permanent), looked and looked.status) == (answer, found)
    assert found != "declined" or looked.permanent == sent.permanent


@pytest.mark.parametrize(
    ("status", "error", "expected"),
    [
        (400, {"code": "rate_limit"}, ("not_sent", False)),
        (400, {"code": "balance_insufficient"}, ("declined", False)),
        (402, {"type": "card_error", "code": "authentication_required"}, ("declined", True)),
        (402, {"type": "api_error"}, ("unknown", False)),
        (403, {"type": "invalid_request_error"}, ("unauthorized", False)),
        (424, {"type": "api_error"}, ("unknown", False)),
        (503, {"type": "api_error"}, ("unknown", False)),
        (404, {}, ("unknown", False)),
    ],
)
def test_answers_that_the_sandbox_never_gives(status, error, expected):
    answer = _classify(_Refusal(status, error))
    assert (answer.status, answer.permanent) == expected


async def test_a_key_is_honoured_for_a_day_and_then_forgotten(sandbox, gateway):
    first = await gateway.send(payment())
    assert await gateway.send(payment()) == first
    changed = await gateway.send(payment(amount=5))
    assert (changed.status, changed.permanent, len(paid(sandbox))) == ("unknown", True, 1)
    sandbox.advance("24h")
    assert (await gateway.send(payment())).reference != first.reference


async def test_a_500_is_replayed(sandbox, gateway):
    sandbox.inject("error_before_capture")
    assert [(await gateway.send(payment())).status for _ in range(2)] == ["unknown", "unknown"]


async def test_bad_credentials_and_a_bad_request(sandbox, gateway):
    with StripeGateway("sk_test_wrong", base_url=sandbox.url) as wrong:
        refused = await wrong.send(payment())
    incomplete = await gateway.send(payment(method=None))
    assert (refused.status, "sk_test" in refused.error) == ("unauthorized", False)
    assert (incomplete.status, incomplete.permanent, sandbox.books()) == ("not_sent", True, [])


@pytest.mark.parametrize(("kind", "undoing"), [("charge", "refund"), ("transfer", "transfer_reversal")])
async def test_a_payment_and_its_refund_are_sent_found_and_listed(sandbox, gateway, kind, undoing):
    original = payment(kind=kind)
    refund = payment("b", kind="refund", refunds=(await gateway.send(original)).reference)
    assert await gateway.look_up(refund, 0) is None
    answers = [await gateway.refund(refund) for _ in range(2)]
    assert [await gateway.look_up(refund, 0)] * 2 == answers
    assert ((await gateway.look_up(original, 0)).status, paid(sandbox)[1:]) == ("succeeded", [undoing])
    records = [record async for record in gateway.list("q", 0, time.time_ns() // 10**6)]
    assert [(r.id, r.amount, r.currency) for r in records] == [("a", 1999, "usd"), ("b", 1999, "usd")]


async def test_lists_go_past_one_page_and_leave_out_other_queues(gateway):
    for number in range(110):
        await gateway.send(payment(f"e{number}", queue="q" if number < 105 else "other"))
    assert len([record async for record in gateway.list("q", 0, 10**13)]) == 105
    assert (await gateway.look_up(payment("e0"), 0)).status == "succeeded"


async def test_search_lags(sandbox, gateway):
    def search():
        return len(gateway._client.v1.payment_intents.search({"query": "metadata['duebell_id']:'a'"}).data)

    reference = (await gateway.send(payment())).reference
    assert isinstance(gateway._client.v1.payment_intents.retrieve(reference), stripe.PaymentIntent)
    before = search()
    sandbox.advance("1m")
    assert (before, search()) == (0, 1)


@pytest.mark.parametrize("ahead_s", [-30 * 86_400, 30 * 86_400])
async def test_a_payment_is_found_although_our_clock_is_far_from_stripes(sandbox, gateway, ahead_s):
    await gateway.send(payment())
    sandbox.advance("1h")
    await gateway.send(payment("later"))
    assert (await gateway.look_up(payment(), int(time.time() + ahead_s) * 1000)).status == "succeeded"
