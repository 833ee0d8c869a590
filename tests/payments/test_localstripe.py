"""The adapter against localstripe, an imitation of Stripe that shares no code or author with the sandbox."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from duebell import DuebellError
from duebell.payments import StripeGateway
from tests.support.payments import payment
from tests.support.waiting import PATIENCE_S, killed_at_the_end


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, number = listener.getsockname()[1], listener.fileno()
        command = [sys.executable, "-B", Path(__file__).with_name("serve_localstripe.py"), str(number)]
        process = subprocess.Popen(command, pass_fds=[number], cwd=tmp_path_factory.mktemp("localstripe"))
    with killed_at_the_end(process):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def gateway(url):
    with StripeGateway("sk_test_local", base_url=url, timeout=PATIENCE_S) as gateway:
        yield gateway


def charge_of_a_saved_card(gateway, number):
    api = gateway._client.v1
    customer = api.customers.create().id
    card = {"number": number, "exp_month": 12, "exp_year": 2099, "cvc": "123"}
    method = api.payment_methods.create({"type": "card", "card": card}).id
    api.payment_methods.attach(method, {"customer": customer})
    return payment(party=customer, method=method, metadata={"booking": "7"})


async def test_a_charge_and_a_partial_refund(gateway):
    api = gateway._client.v1
    charged = await gateway.send(charge_of_a_saved_card(gateway, "4242424242424242"))
    intent = api.payment_intents.retrieve(charged.reference)
    assert (charged.status, intent.status, intent.amount) == ("succeeded", "succeeded", 1999)
    assert (intent.metadata["booking"], intent.metadata["duebell_key"]) == ("7", "key-a")

    refund = payment("b", kind="refund", refunds=charged.reference, amount=500)
    assert await gateway.look_up(refund, 0) is None
    refunded = await gateway.refund(refund)
    assert (refunded.status, await gateway.look_up(refund, 0)) == ("succeeded", refunded)
    assert [one.amount for one in api.refunds.list({"payment_intent": intent.id}).data] == [500]


async def test_an_intent_that_requires_action_is_cancelled(gateway):
    answer = await gateway.send(charge_of_a_saved_card(gateway, "4000002760003184"))
    intent = gateway._client.v1.payment_intents.retrieve(answer.reference)
    assert (answer.status, answer.permanent, intent.status) == ("declined", True, "canceled")


async def test_a_list_that_is_refused_is_not_taken_for_an_empty_one(gateway):
    """Unlike Stripe, localstripe cannot list intents by customer."""
    with pytest.raises(DuebellError, match="400"):
        await gateway.look_up(payment(), 0)
