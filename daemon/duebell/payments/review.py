"""Comparing what the event, the ledger and the gateway say of one payment."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from duebell.client.queue import Queue
from duebell.currencies import show_amount
from duebell.payments.gateway import Gateway, Record, payment_of
from duebell.payments.refunds import NothingToRefund, NotPaidYet, ReferenceUnknown, look_up_done, payment_for
from duebell.wire.answers import Event, Outcome
from duebell.wire.payments import Finding, Kind
from duebell_storage.records import DOUBTFUL, HELD, State

Side = defaultdict[str, list[Record]]
"""The records of one account, by the id of their event."""


@dataclass(frozen=True)
class OwnRefund:
    """A refund that Duebell completed."""

    id: str
    amount: int


@dataclass
class Review:
    queue: Queue
    live: Gateway | None
    charges: Side
    ledger: Side
    own_refunds: dict[str, list[OwnRefund]]
    """Oldest first, by the id of the payment that they undo."""
    period: range

    def __post_init__(self) -> None:
        # A statement may show a refund only under its charge's id, or only on its charge's line.
        self._shown_with_charge: set[str] = set()
        for id, refunds in self.own_refunds.items():
            lines = [line for line in self.charges[id] if line.status != "declined"]
            left = max(sum(line.refunded for line in lines), sum(max(0, -line.amount) for line in lines))
            for refund in refunds:
                if not self.charges[refund.id] and refund.amount <= left:
                    left -= refund.amount
                    self._shown_with_charge.add(refund.id)

    async def compare(self, id: str, event: Event | None) -> list[Finding]:
        charges, entries = self.charges[id], [e for e in self.ledger[id] if e.status != "declined"]
        paid = [charge for charge in charges if charge.status != "declined"]
        went_back: list[Finding] = []
        if event is not None and event.state is State.DONE:
            paid, went_back = self._apart_from_refunds(event, paid)
        found = [
            Finding("duplicate", id, f"the {side} has it {len(records)} times: {_references(records)}")
            for side, records in (("gateway", paid), ("ledger", entries))
            if len(records) > 1
        ]
        if event is not None:
            found += _differences(event, "gateway", paid)
            found += _differences(event, "ledger", entries)
        if event is not None and event.state is State.DONE:
            if (event.finished_ms or 0) in self.period and not entries:
                found.append(Finding("missing_from_ledger", id, "the event is done, and the ledger lacks it"))
            if not any(charge.status == "succeeded" for charge in paid):
                found += await self._unpaid(event)
            return found + went_back
        if event is not None and event.state is State.DEAD and payment_of(event).kind == "refund":
            found.append(
                Finding("dead_refund", id, f"the money was not given back: {event.error or 'it failed'}")
            )
        state = "there is no such event" if event is None else f"the event is {event.state}"
        if entries:
            found.append(Finding("ledger_without_event", id, f"the ledger has it, but {state}"))
        if event is not None and event.state in DOUBTFUL:
            if any(charge.status == "succeeded" for charge in paid):
                found.append(
                    Finding("paid_in_doubt", id, f"the gateway has {_references(paid)}, and {state}")
                )
        elif (
            paid
            and not (event and (event.state in HELD or event.maybe_sent))
            and not self._has_failed_since(event)
        ):
            found.append(
                Finding("charge_without_event", id, f"the gateway has {_references(paid)}, but {state}")
            )
        return found

    def _apart_from_refunds(self, event: Event, lines: list[Record]) -> tuple[list[Record], list[Finding]]:
        """The lines that show the payment itself; and a finding if more went back than Duebell sent back."""
        order, own = payment_of(event), self.own_refunds.get(event.id, [])
        reversals = [line for line in lines if _is_reversal(line, order.kind)]
        paid = [line for line in lines if not _is_reversal(line, order.kind)]
        in_all, on_own_lines = sum(line.refunded for line in lines), -sum(line.amount for line in reversals)
        if not paid and (paid := [line for line in reversals if line.amount == -order.amount][:1]):
            # A payment that was wholly refunded may have this single line, which stands for all its refunds.
            in_all, on_own_lines = max(in_all, on_own_lines), 0
        expected = sum(refund.amount for refund in own)
        expected_here = sum(refund.amount for refund in own if not self.charges[refund.id])
        if event.cancel_requested:
            expected = expected_here = order.amount
        if in_all <= expected and on_own_lines <= expected_here:
            return paid, []
        unexplained = max(in_all - expected, on_own_lines - expected_here)
        detail = (
            f"the gateway shows {show_amount(unexplained, order.currency)} of {_references(paid or lines)} "
            "as given back, which Duebell did not refund"
        )
        return paid, [Finding("went_back", event.id, detail)]

    async def mended(self, finding: Finding, event: Event | None) -> Finding:
        # With a cancel asked, resolving could set off a refund.
        if finding.kind != "paid_in_doubt" or self.live is None or event is None or event.cancel_requested:
            return finding
        paid = [charge for charge in self.charges[event.id] if charge.status != "declined"]
        if (
            len(paid) > 1
            or paid[0].idempotency_key != event.idempotency_key
            or any(_differences(event, "gateway", paid))
        ):
            return finding
        outcome = await self.queue.resolve(
            event.id, event.dispatch, "succeeded", result={"reference": paid[0].reference}
        )
        return replace(finding, mended=outcome is Outcome.OK)

    async def _unpaid(self, event: Event) -> list[Finding]:
        """For a done event that the gateway does not list as succeeded."""
        id, finished_ms, kind = event.id, event.finished_ms or 0, payment_of(event).kind
        tries = [line for line in self.charges[id] if not _is_reversal(line, kind)]
        if not tries and (finished_ms not in self.period or id in self._shown_with_charge):
            return []
        missing = Finding(
            "done_without_charge", id, "the event is done, and the gateway has no payment for it"
        )
        if self.live is not None:
            # The list covers what began in the period, so a payment that began before it is looked up.
            answer = None
            with suppress(NothingToRefund, NotPaidYet, ReferenceUnknown):
                payment = await payment_for(self.queue, self.live, event)
                answer = await look_up_done(self.live, payment, event.first_sent_ms)
            if answer is None:
                return [missing]
            failure = Finding("failed_after_success", id, f"{answer.reference} is now {answer.status}")
            return [] if answer.status == "succeeded" else [failure]
        if finished_ms >= self.period.stop:
            return []  # The statement ends before the try that succeeded.
        if pending := [line for line in tries if line.status == "pending"]:
            return [replace(missing, detail=f"the event is done, and {_references(pending)} is only pending")]
        if failed := [line for line in tries if line.idempotency_key in (None, event.idempotency_key)]:
            return [
                Finding("failed_after_success", id, f"{_references(failed)} failed, and the event is done")
            ]
        return [missing]

    def _has_failed_since(self, event: Event | None) -> bool:
        """A payment that was pending when it was listed may have been declined before its event was read."""
        if event is None:
            return False
        return all(
            c.status != "succeeded" and c.idempotency_key != event.idempotency_key
            for c in self.charges[event.id]
        )


def _differences(event: Event, side: str, records: list[Record]) -> Iterator[Finding]:
    order = payment_of(event)
    for record in records:
        if record.currency.lower() != order.currency.lower():
            yield Finding(
                "currency_differs", event.id, f"ordered {order.currency}; the {side} has {record.currency}"
            )
        elif abs(record.amount) != order.amount:
            detail = (
                f"ordered {order.amount}; the {side} has {record.amount}, in minor units of {order.currency}"
            )
            yield Finding("amount_differs", event.id, detail)


def _is_reversal(line: Record, kind: Kind) -> bool:
    """Except on a charge, a sign says nothing: books differ on which way a payout or a refund points."""
    return line.amount < 0 if kind == "charge" else kind == "transfer" and line.is_reversal


def _references(records: list[Record]) -> str:
    return ", ".join(record.reference or "a payment" for record in records)
