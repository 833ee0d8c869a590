"""Finding the gateway's reference for a refund that names its payment by `refunds_event`."""

import anyio
from msgspec.structs import replace

from duebell.client.queue import Queue
from duebell.payments.gateway import LONGEST_CALL_S, Answer, Gateway, Payment, payment_of
from duebell.wire.answers import Event, Leased
from duebell.wire.payments import reference_in
from duebell_storage.records import HELD, State


class NothingToRefund(Exception):
    """The payment was not made, and as things stand never will be."""


class UnknownPayment(NothingToRefund):
    """There is no such event. After a restore, there may have been one."""


class NotPaidYet(Exception):
    """The payment may still be made."""

    def __init__(self, *, is_imminent: bool) -> None:
        self.is_imminent = is_imminent


class ReferenceUnknown(Exception):
    """The payment is done, but neither its result nor the gateway gives its reference."""


async def payment_for(queue: Queue, gateway: Gateway, event: Event | Leased) -> Payment:
    """The event's payment as the gateway needs it. A done event never changes, so neither does this."""
    refund = payment_of(event)
    if (id := refund.refunds_event) is None:
        return refund
    if (paid := await queue.get(id)) is None:
        raise UnknownPayment(f"refunds_event: queue {queue.name} has no event {id}, or no longer keeps it")
    order = payment_of(paid)
    if order.kind == "refund":
        raise NothingToRefund(f"refunds_event: {id} is a refund itself")
    if (order.party, order.currency.lower()) != (refund.party, refund.currency.lower()):
        raise NothingToRefund(f"refunds_event: {id} has another party or currency than this refund")
    if paid.state in (State.DEAD, State.CANCELLED):
        raise NothingToRefund(f"refunds_event: {id} is {paid.state}, so there is nothing to refund")
    if paid.state is not State.DONE:
        is_due = paid.state is State.SCHEDULED and paid.due_ms <= event.due_ms
        raise NotPaidYet(is_imminent=is_due or paid.state in HELD)
    if (reference := reference_in(paid.result_json)) is None:
        found = await look_up_done(gateway, order, paid.first_sent_ms)
        if found is None or found.status != "succeeded" or found.reference is None:
            raise ReferenceUnknown(
                f"refunds_event: {id} is done without a reference, and the gateway does not show it as paid: "
                "amend this refund, and give the reference as `refunds`"
            )
        reference = found.reference
    return replace(refund, refunds=reference)


async def look_up_done(gateway: Gateway, payment: Payment, first_sent_ms: int | None) -> Answer | None:
    """By its key, and then by its id, since a restore changes an event's key."""
    with anyio.fail_after(2 * LONGEST_CALL_S):
        answer = await gateway.look_up(payment, first_sent_ms or 0)
        if answer is None and (by_id := getattr(gateway, "look_up_by_id", None)):
            answer = await by_id(payment)
    return answer
