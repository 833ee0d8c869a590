"""What the adapter sends and what the sandbox takes, beside the parameter types of Stripe's SDK."""

import re
import sys
from typing import Literal, get_args, get_origin, get_type_hints

import pytest
import stripe
from typing_extensions import NotRequired, is_typeddict  # noqa: UP035

from duebell import InvalidRequest
from duebell.payments.sandbox_checks import PARAMETERS
from tests.support.payments import payment

SDK_TYPES = {
    "POST payment_intents": "PaymentIntentCreateParams",
    "POST payment_intents/ID/cancel": "PaymentIntentCancelParams",
    "POST transfers": "TransferCreateParams",
    "POST transfers/ID/reversals": "TransferReversalCreateParams",
    "POST refunds": "RefundCreateParams",
    "GET payment_intents": "PaymentIntentListParams",
    "GET payment_intents/search": "PaymentIntentSearchParams",
    "GET transfers": "TransferListParams",
    "GET transfers/ID/reversals": "TransferReversalListParams",
    "GET refunds": "RefundListParams",
}
SDK_OPTIONS = set(stripe.RequestOptions.__annotations__)
CHARGE = {"amount": 1999, "currency": "usd", "customer": "cus_1", "payment_method": "pm_1"}
OFF_SESSION = CHARGE | {"confirm": True, "off_session": True}


def fields_of(table):
    """By name: the type, and whether it is required."""
    names = {**vars(stripe._request_options), "StripeContext": stripe.StripeContext}
    hints = get_type_hints(table, names | vars(sys.modules[table.__module__]), include_extras=True)
    return {
        name: (get_args(hint)[0], False) if get_origin(hint) is NotRequired else (hint, True)
        for name, hint in hints.items()
        if name not in SDK_OPTIONS
    }


def fits(value, hint):
    origin, parts = get_origin(hint), get_args(hint)
    if is_typeddict(hint):
        fields = fields_of(hint)
        return (
            isinstance(value, dict)
            and all(name in fields and fits(part, fields[name][0]) for name, part in value.items())
            and all(name in value for name, (_, is_required) in fields.items() if is_required)
        )
    if origin is Literal:
        return value in parts
    if origin is dict:
        return isinstance(value, dict) and all(fits(part, parts[1]) for part in value.values())
    if origin is list:
        return isinstance(value, list) and all(fits(part, parts[0]) for part in value)
    if origin is stripe._stripe_object.UntypedStripeObject:
        return False
    return any(fits(value, part) for part in parts) if parts else type(value) is hint


def sdk_type(call):
    return getattr(stripe.params, SDK_TYPES[call])


@pytest.fixture
def requests(gateway):
    """Each call that the gateway makes of the SDK, with its keywords."""
    made, raw_request = [], gateway._client.raw_request

    def record(method, path, /, **given):
        route = re.sub(r"/(pi|tr)_\w+/", "/ID/", path.removeprefix("/v1/"))
        made.append((f"{method.upper()} {route}", given))
        return raw_request(method, path, **given)

    gateway._client.raw_request = record
    return made


async def test_every_request_fits_the_sdks_parameter_types(gateway, requests):
    extras = {"description": "Two nights", "metadata": {"booking": "7"}}
    for kind in ("charge", "transfer"):
        original = payment(kind, kind=kind, **extras)
        reference = (await gateway.send(original)).reference
        refund = payment(f"{kind}-back", kind="refund", refunds=reference, **extras)
        assert (await gateway.refund(refund)).status == "succeeded"
        for one in (original, refund):
            assert await gateway.look_up(one, 0) == await gateway.look_up_by_id(one)
    await gateway.refund(payment("by-charge", kind="refund", refunds="ch_1"))
    await gateway.send(payment(method="pm_card_authenticationRequired"))
    assert len([record async for record in gateway.list("q", 0, 10**13)]) == 5
    assert len([record async for record in gateway.list_refunds("q", 0, 10**13)]) == 1

    assert {call for call, _ in requests} == SDK_TYPES.keys() - {"GET payment_intents/search"}
    for call, given in requests:
        assert fits({n: v for n, v in given.items() if n != "idempotency_key"}, sdk_type(call)), (call, given)


@pytest.mark.parametrize(
    "wrong", [{"ammount": 1}, {"amount": "1"}, {"metadata": {"a": 1}}, {"transfer_data": {"amount": 1}}]
)
def test_the_check_of_types_can_fail(wrong):
    intent = sdk_type("POST payment_intents")
    assert (fits(CHARGE, intent), fits(CHARGE | wrong, intent)) == (True, False)


@pytest.mark.parametrize("call", PARAMETERS)
def test_the_sandbox_knows_exactly_the_sdks_parameters(call):
    def compare(shapes, table):
        fields = fields_of(table)
        assert shapes.keys() == fields.keys()
        for name, shape in shapes.items():
            hint = fields[name][0]
            if isinstance(shape, dict):
                compare(shape, next(filter(is_typeddict, (hint, *get_args(hint)))))
            elif shape in (str, int, bool):
                assert shape is hint, name

    compare(PARAMETERS[call], sdk_type(call))


@pytest.mark.parametrize(
    ("call", "given", "param"),
    [
        (
            "post payment_intents",
            OFF_SESSION | {"error_on_requires_action": True},
            "error_on_requires_action",
        ),
        ("post payment_intents", OFF_SESSION | {"payment_method_types": ["card"]}, "payment_method_types"),
        ("post payment_intents", OFF_SESSION | {"setup_future_usage": "off_session"}, "setup_future_usage"),
        ("post payment_intents", OFF_SESSION | {"transfer_data": {"to": "a"}}, "transfer_data[to]"),
        (
            "post payment_intents",
            OFF_SESSION | {"transfer_data": {"amount": 1}},
            "transfer_data[destination]",
        ),
        ("post payment_intents", OFF_SESSION | {"transfer_data": "acct_1"}, "transfer_data"),
        ("post payment_intents", OFF_SESSION | {"application_fee_amount": 1.5}, "application_fee_amount"),
        ("post payment_intents", OFF_SESSION | {"amount": 10**8}, "amount"),
        ("post payment_intents", OFF_SESSION | {"metadata": {"k" * 41: "v"}}, "metadata"),
        ("post payment_intents", CHARGE | {"off_session": True}, "off_session"),
        ("post payment_intents", CHARGE | {"confirm": True}, "return_url"),
        ("post transfers", {"amount": 1, "currency": "usd"}, "destination"),
        ("post refunds", {"payment_intent": "pi_1", "description": "a"}, "description"),
        ("post refunds", {"payment_intent": "pi_1", "reason": "late"}, "reason"),
        ("post refunds", {"payment_intent": "pi_1", "charge": "ch_1"}, "charge"),
        ("get payment_intents", {"metadata": {"a": "b"}}, "metadata"),
        ("get transfers/tr_1/reversals", {"created": {"gte": 0}}, "created"),
        ("get refunds", {"limit": 101}, "limit"),
    ],
)
def test_the_sandbox_refuses_what_stripe_does(sandbox, gateway, call, given, param):
    method, path = call.split()
    with pytest.raises(stripe.InvalidRequestError) as refused:
        gateway._client.raw_request(method, f"/v1/{path}", **given)
    error = refused.value
    assert (error.http_status, error.param, error.request_id[:4], sandbox.books()) == (400, param, "req_", [])


def test_the_sandbox_pages_in_both_directions_and_refuses_bad_controls(sandbox, gateway):
    def page(**cursor):
        return [intent.id for intent in intents.list({"limit": 2, **cursor}).data]

    intents = gateway._client.v1.payment_intents
    a, b, c, d = (intents.create(CHARGE).id for _ in range(4))
    assert (page(), page(starting_after=c), page(ending_before=a)) == ([d, c], [b, a], [c, b])
    with pytest.raises(InvalidRequest, match="there is no kind 'charges'"):
        sandbox.forbid("charges")
    with pytest.raises(InvalidRequest, match="there is no refund"):
        sandbox.fail_refund(a)


async def test_metadata_and_params_reach_stripe(sandbox, gateway):
    split = {"application_fee_amount": 200, "transfer_data": {"destination": "acct_1"}}
    undo = {"reverse_transfer": True, "refund_application_fee": True, "reason": "requested_by_customer"}
    sent = await gateway.send(payment(metadata={"booking": "7"}, params=split))
    await gateway.refund(payment("b", kind="refund", refunds=sent.reference, params=undo))
    charge, refund = sandbox.books()
    assert ({name: charge[name] for name in split}, {name: refund[name] for name in undo}) == (split, undo)
    ours = {"duebell_queue": "q", "duebell_id": "a", "duebell_key": "key-a"}
    assert charge["metadata"] == {"booking": "7", **ours}


async def test_duebells_own_fields_and_metadata_win(gateway, requests):
    params = {
        "amount": 1,
        "confirm": False,
        "description": "a",
        "idempotency_key": "b",
        "metadata": {"c": "d"},
    }
    await gateway.send(payment())
    await gateway.send(payment(metadata={"duebell_id": "other"}, params=params))
    assert requests[0] == requests[1]


@pytest.mark.parametrize(
    "name",
    [*sorted(SDK_OPTIONS - {"idempotency_key"}), "base", "usage", "self", "url_", "metadata[duebell_id]"],
)
async def test_a_param_never_becomes_an_option_of_the_sdk(gateway, name):
    gateway._client.raw_request = lambda *_, **__: pytest.fail("it was handed to the SDK")
    answer = await gateway.send(payment(params={name: "a"}))
    assert (answer.status, answer.permanent, name in answer.error) == ("not_sent", True, True)
