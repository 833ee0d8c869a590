"""The adapter and Stripe's SDK, against the sandbox."""

import re
import time

import pytest
import stripe

from duebell.payments import StripeGateway
from duebell.payments.stripe_answers import Refusal, best_answer, classify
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
        ("slow_create", ("unknown", False), "unknown"),
        ("authentication_required", ("declined", True), "declined"),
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
    answer = classify(Refusal(status, error))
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


async def test_an_untried_intent_is_unknown_and_unlisted_until_its_create_ends(sandbox, gateway):
    async def seen():
        answers = await gateway.look_up(payment(), 0), await gateway.look_up_by_id(payment())
        return [a.status for a in answers], [record.status async for record in gateway.list("q", 0, 10**13)]

    sandbox.inject("decline", "slow_create")
    await gateway.send(payment(idempotency_key="earlier"))
    await gateway.send(payment())
    assert [sandbox.books()[1][name] for name in ("status", "last_payment_error")] == [
        "requires_payment_method",
        None,
    ]
    assert await seen() == (["unknown", "unknown"], ["declined"])
    assert "409: idempotency_key_in_use" in (await gateway.send(payment())).error
    sandbox.advance("1h")
    assert await seen() == (["succeeded", "succeeded"], ["succeeded", "declined"])
    assert ((await gateway.send(payment())).status, paid(sandbox)) == ("succeeded", ["payment_intent"])


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ("requires_confirmation", "unknown"),
        ("requires_action", "pending"),
        ("requires_capture", "pending"),
        ("canceled", "declined"),
    ],
)
def test_an_intent_with_no_error_is_declined_only_if_it_is_cancelled(status, expected):
    assert best_answer([{"object": "payment_intent", "id": "pi_1", "status": status}]).status == expected


async def test_a_card_that_needs_authentication_is_declined_only_once_its_intent_is_cancelled(
    sandbox, gateway
):
    sandbox.inject("authentication_required", "throttle")
    first, looked = await gateway.send(payment()), await gateway.look_up(payment(), 0)
    assert (first.status, first.permanent, looked.status) == ("unknown", False, "pending")
    again = await gateway.send(payment())
    assert (again.status, again.permanent, "authentication_required" in again.error) == (
        "declined",
        True,
        True,
    )
    assert [intent["status"] for intent in sandbox.books()] == ["canceled"]


async def test_an_error_has_stripes_code_request_id_and_message(sandbox, gateway):
    sandbox.inject("decline")
    sent, looked = await gateway.send(payment()), await gateway.look_up(payment(), 0)
    message = "Your card has insufficient funds."
    assert re.fullmatch(rf"Stripe answered 402: insufficient_funds, request req_\w+: {message}", sent.error)
    assert looked.error == f"Stripe declined it: insufficient_funds: {message}"


async def test_the_code_and_request_id_survive_the_cut_of_a_long_error(gateway):
    error = (await gateway.send(payment(params={"é" * 600: 1}))).error.encode()
    assert len(error) > 500
    assert re.search(rb"parameter_unknown .*, request req_\w+: ", error[:500])


@pytest.mark.parametrize("key", ["sk_test_opening0closing", "rk_live_opening0closing", "opening0-closing"])
async def test_no_part_of_a_refused_key_is_kept(sandbox, key):
    with StripeGateway(key, base_url=sandbox.url) as wrong:
        assert (await wrong.send(payment())).error.endswith(": The API key [redacted] is not valid.")


async def test_a_whole_key_or_a_client_secret_in_a_message_is_not_kept(sandbox):
    with StripeGateway("homemade", base_url=sandbox.url) as gateway:

        def refuse(*_, **__):
            error = {"message": "homemade, sk_live_other1 and pi_1_secret_2"}
            raise stripe.StripeError(http_status=400, json_body={"error": error})

        gateway._client.raw_request = refuse
        assert (await gateway.send(payment())).error.endswith(": [redacted], [redacted] and [redacted]")


async def test_partial_refunds_add_up_to_the_charge_and_a_failed_one_does_not_count(sandbox, gateway):
    async def refund(id, amount):
        return await gateway.refund(payment(id, kind="refund", refunds=charge, amount=amount))

    charge = (await gateway.send(payment())).reference
    first, over, rest, more = [await refund(*one) for one in zip("bcde", (500, 1500, 1499, 1), strict=True)]
    assert (first.status, rest.status) == ("succeeded", "succeeded")
    assert (over.status, over.permanent, "400: invalid_request_error (amount)" in over.error) == (
        "not_sent",
        True,
        True,
    )
    assert "400: charge_already_refunded" in more.error
    sandbox.fail_refund(first.reference)
    assert (await refund("f", 500)).status == "succeeded"


async def test_a_transfer_that_takes_its_charges_group_is_still_found(sandbox, gateway):
    transfer = payment(kind="transfer", params={"source_transaction": "ch_1"})
    sent = await gateway.send(transfer)
    assert (sandbox.books()[0]["transfer_group"], await gateway.look_up(transfer, 0)) == ("group_ch_1", sent)
