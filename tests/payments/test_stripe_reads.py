"""Lists and look-ups on an account that throttles, breaks and restricts them."""

import threading

import pytest
import stripe

from duebell import DuebellError
from duebell.payments import StripeGateway
from tests.support.payments import payment

PAUSES_S = (0, 0)
ALWAYS = 0, 10**13


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("duebell.payments.stripe._READ_PAUSES_S", PAUSES_S)


@pytest.fixture
async def one_of_each(gateway):
    charge = await gateway.send(payment("charge"))
    await gateway.send(payment("transfer", kind="transfer"))
    await gateway.refund(refund := payment("refund", kind="refund", refunds=charge.reference))
    return refund


async def ids(records):
    return [record.id async for record in records]


def intercept(gateway, answer):
    """`answer(number, given)` sees each request first. Only if it returns nothing does the request go on."""
    calls, raw_request = [], gateway._client.raw_request

    def request(method, path, **given):
        calls.append(path)
        return answer(len(calls), given) or raw_request(method, path, **given)

    gateway._client.raw_request = request
    return calls


def failing(status, error, *, times):
    def answer(number, _):
        if number <= times:
            raise stripe.StripeError(http_status=status, json_body={"error": error})

    return answer


async def test_a_later_page_is_tried_again_but_is_never_skipped(sandbox, gateway):
    def forbid_the_second_page(_, given):
        sandbox.forbid(*["payment_intents"] * ("starting_after" in given))

    for number in range(101):
        await gateway.send(payment(f"e{number}", queue="other" if number else "q"))
    sandbox.throttle_reads(2, 3)
    assert await ids(gateway.list("q", *ALWAYS)) == ["e0"]
    sandbox.throttle_reads(2, 3, 4)
    with pytest.raises(DuebellError, match=r"^Stripe answered 429: rate_limit$"):
        await ids(gateway.list("q", *ALWAYS))
    intercept(gateway, forbid_the_second_page)
    with pytest.raises(DuebellError, match="403"):
        await ids(gateway.list("q", *ALWAYS))


@pytest.mark.parametrize(
    ("status", "error"), [(None, {}), (500, {"type": "api_error"}), (503, {}), (400, {"code": "rate_limit"})]
)
async def test_a_read_is_tried_again_and_a_write_is_not(gateway, status, error):
    await gateway.send(payment())
    calls = intercept(gateway, failing(status, error, times=1 + len(PAUSES_S)))
    assert ((await gateway.send(payment("b"))).status in ("unknown", "not_sent"), len(calls)) == (True, 1)
    assert (await gateway.look_up(payment(), 0)).status == "succeeded"


@pytest.mark.parametrize(
    ("status", "error", "tries"),
    [(None, {}, 3), (429, {}, 3), (401, {"type": "invalid_request_error"}, 1), (403, {}, 1)],
)
async def test_a_read_that_cannot_succeed_raises_after_a_bounded_number_of_tries(
    gateway, status, error, tries
):
    calls = intercept(gateway, failing(status, error, times=100))
    for read in (
        lambda: gateway.look_up(payment(), 0),
        lambda: gateway.look_up_by_id(payment()),
        lambda: ids(gateway.list("q", *ALWAYS)),
        lambda: ids(gateway.list_refunds("q", *ALWAYS)),
    ):
        calls.clear()
        with pytest.raises(DuebellError):
            await read()
        assert len(calls) == tries


async def test_a_read_that_never_ends_is_given_up(sandbox):
    released = threading.Event()
    with StripeGateway(sandbox.api_key, base_url=sandbox.url, timeout=0.01) as gateway:
        intercept(gateway, lambda *_: released.wait())
        try:
            with pytest.raises(DuebellError, match="no answer from Stripe"):
                await ids(gateway.list("q", *ALWAYS))
        finally:
            released.set()
        assert gateway.list_timeout is None


async def test_a_kind_that_the_key_may_not_read_is_skipped_unless_all_are(sandbox, gateway, one_of_each):
    sandbox.forbid("transfers")
    assert await ids(gateway.list("q", *ALWAYS)) == ["charge", "refund"]
    sandbox.forbid("payment_intents", "refunds")
    assert await ids(gateway.list("q", *ALWAYS)) == ["transfer"]
    assert await ids(gateway.list_refunds("q", *ALWAYS)) == []
    for look_up in (lambda: gateway.look_up(one_of_each, 0), lambda: gateway.look_up_by_id(one_of_each)):
        with pytest.raises(DuebellError, match="403"):
            await look_up()
    sandbox.forbid("payment_intents", "transfers", "refunds")
    with pytest.raises(DuebellError, match=r"^Stripe answered 403: invalid_request_error$"):
        await ids(gateway.list("q", *ALWAYS))


async def test_a_refund_that_failed_later_is_listed_as_declined(sandbox, gateway, one_of_each):
    async def refunds(queue="q", period=ALWAYS):
        return [(record.id, record.status) async for record in gateway.list_refunds(queue, *period)]

    assert (await refunds(), await refunds("other"), await refunds(period=(0, 1))) == (
        [("refund", "succeeded")],
        [],
        [],
    )
    sandbox.fail_refund(sandbox.books()[-1]["id"])
    assert await refunds() == [("refund", "declined")]
    assert (await gateway.look_up(one_of_each, 0)).error == "Stripe declined it: expired_or_canceled_card"
