"""Comparing three accounts of the same payments: the scheduler's, a ledger's and the gateway's."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import anyio
from msgspec.structs import replace

from duebell.client.encoding import Duration
from duebell.client.queue import Queue
from duebell.errors import Forbidden, InvalidRequest
from duebell.payments.gateway import LONGEST_CALL_S, Gateway, Record, payment_of
from duebell.times import duration_ms, show_duration, show_instant
from duebell.wire.answers import Event, Outcome
from duebell.wire.names import is_known_id
from duebell.wire.payments import MAX_FINDING_TEXT, MAX_FINDINGS, Finding, LedgerEntry, Report
from duebell_storage.records import DOUBTFUL, HELD, State

_LONGEST_SETTLING_MS = 14 * 86_400_000

Side = defaultdict[str, list[Record]]


async def reconcile(
    queue: Queue,
    gateway: Gateway | Iterable[Record],
    *,
    from_ms: int,
    to_ms: int,
    ledger: Iterable[Record] | None = None,
    stuck_after: Duration = "1h",
    mend: bool = True,
) -> list[Finding]:
    """`gateway` may be a statement, and `ledger` the company's own. It never moves money.

    The one thing that it mends is a doubt which the live gateway shows to have been paid as ordered.
    With `mend`, the daemon also keeps the findings as the queue's latest reconciliation.
    """
    if not (await queue.status()).payments:
        raise InvalidRequest(f"queue: {queue.name} is not a payments queue")
    live = None if isinstance(gateway, Iterable) else gateway
    # The gateway is read first and the events last, so that a payment under way is never ahead of its event.
    listed = (
        gateway
        if isinstance(gateway, Iterable)
        else await _read_all(gateway.list(queue.name, from_ms, to_ms))
    )
    ours = _side([_record_of(entry) async for entry in _entries(queue, from_ms, to_ms)])
    review = _Review(queue, live, _side(listed), ours if ledger is None else _side(ledger))
    now_ms, stuck_ms = (await queue.status()).now_ms, duration_ms(stuck_after)
    events = {
        event.id: event async for event in _events(queue, from_ms, to_ms, overdue_by_ms=now_ms - stuck_ms)
    }

    findings: list[Finding] = []
    for id in sorted({*events, *ours, *review.charges, *review.ledger}):
        event = events.get(id)
        if is_known_id(id) and (event is None or event.state is not State.DONE):
            event = await queue.get(id)
        ended_in_period = event is not None and from_ms <= (event.finished_ms or -1) <= to_ms
        found = await review.compare(id, event, ended_in_period)
        if event is not None and (stuck := _stuck(event, now_ms, stuck_ms)) and not found:
            found = [stuck]
        findings += [await review.mended(finding, event) if mend else finding for finding in found]
    if mend:
        with suppress(Forbidden):  # A token that may only read can still reconcile.
            await queue._report_reconciliation(_report(findings, from_ms, to_ms))
    return findings


async def _read_all(listing: AsyncIterator[Record]) -> list[Record]:
    records = []
    with anyio.fail_after(LONGEST_CALL_S) as patience:
        async for record in listing:
            records.append(record)
            patience.deadline = anyio.current_time() + LONGEST_CALL_S
    return records


def _report(findings: list[Finding], from_ms: int, to_ms: int) -> Report:
    first = sorted(findings, key=lambda finding: finding.mended)[:MAX_FINDINGS]
    listed = [Finding(f.kind, f.id[:MAX_FINDING_TEXT], f.detail[:MAX_FINDING_TEXT], f.mended) for f in first]
    return Report(from_ms, to_ms, len(findings), listed)


@dataclass
class _Review:
    queue: Queue
    live: Gateway | None
    charges: Side
    ledger: Side

    async def compare(self, id: str, event: Event | None, ended_in_period: bool) -> list[Finding]:
        charges, entries = self.charges[id], self.ledger[id]
        paid = [charge for charge in charges if charge.status != "declined"]
        found = [
            Finding("duplicate", id, f"the {side} has it {len(records)} times: {_references(records)}")
            for side, records in (("gateway", paid), ("ledger", entries))
            if len(records) > 1
        ]
        if event is not None:
            found += _differences(event, "gateway", paid)
            found += _differences(event, "ledger", entries)
        if event is not None and event.state is State.DONE:
            if ended_in_period and not entries:
                found.append(Finding("missing_from_ledger", id, "the event is done, and the ledger lacks it"))
            if not paid and (charges or ended_in_period):
                found += await self._unpaid(event, charges)
            return found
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

    async def _unpaid(self, event: Event, charges: list[Record]) -> list[Finding]:
        """The list covers what began in the period, so a payment that began before it is looked up."""
        failed = [charge for charge in charges if charge.idempotency_key in (None, event.idempotency_key)]
        if self.live is not None:
            with anyio.fail_after(2 * LONGEST_CALL_S):
                answer = await self.live.look_up(payment_of(event), event.first_sent_ms or 0)
                if answer is None and (by_id := getattr(self.live, "look_up_by_id", None)):
                    answer = await by_id(payment_of(event))  # A restore changes an event's key.
            if answer is not None and answer.status == "succeeded":
                return []
            if answer is not None:
                return [
                    Finding("failed_after_success", event.id, f"{answer.reference} is now {answer.status}")
                ]
        elif failed:
            return [
                Finding(
                    "failed_after_success", event.id, f"{_references(failed)} failed, and the event is done"
                )
            ]
        return [
            Finding(
                "done_without_charge", event.id, "the event is done, and the gateway has no payment for it"
            )
        ]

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
        # Otherwise signs say nothing: books differ on which way a payout, a refund or a credit points.
        elif record.amount < 0 and (side, order.kind) == ("gateway", "charge") and not event.cancel_requested:
            yield Finding("went_back", event.id, f"the gateway shows {_references([record])} as refunded")


def _stuck(event: Event, now_ms: int, stuck_ms: int) -> Finding | None:
    if event.state in HELD:
        since_ms = event.lease_started_ms or now_ms
        kind, limit_ms = "stale_lease", stuck_ms
    elif event.state in DOUBTFUL:
        since_ms = event.first_sent_ms or now_ms
        kind, limit_ms = "stuck", _LONGEST_SETTLING_MS if event.state is State.SETTLING else stuck_ms
    elif event.state is State.SCHEDULED:
        since_ms, kind, limit_ms = event.due_ms, "stuck", stuck_ms
    else:
        return None
    if now_ms - since_ms < limit_ms:
        return None
    return Finding(
        kind,
        event.id,
        f"{event.state} for {show_duration(now_ms - since_ms)}, since {show_instant(since_ms)}",
    )


async def _events(queue: Queue, from_ms: int, to_ms: int, *, overdue_by_ms: int) -> AsyncIterator[Event]:
    """Those that were due in the period and are done, and all that are unfinished and should not be."""
    ranges: dict[State, tuple[int | None, int | None]] = dict.fromkeys((*HELD, *DOUBTFUL), (None, None))
    ranges |= {State.DONE: (from_ms, to_ms), State.SCHEDULED: (None, max(0, overdue_by_ms))}
    for state, (first_ms, last_ms) in ranges.items():
        cursor = None
        while True:
            page = await queue.list_events(
                state=state, from_ms=first_ms, to_ms=last_ms, limit=1000, cursor=cursor
            )
            for event in page.events:
                yield event
            # A backlog may be of millions, and its first page says as much as all of it.
            if (cursor := page.cursor) is None or state is State.SCHEDULED:
                break


async def _entries(queue: Queue, from_ms: int, to_ms: int) -> AsyncIterator[LedgerEntry]:
    cursor = None
    while True:
        page = await queue.ledger(from_ms=from_ms, to_ms=to_ms, limit=1000, cursor=cursor)
        for entry in page.entries:
            yield entry
        if (cursor := page.cursor) is None:
            return


def _record_of(entry: LedgerEntry) -> Record:
    return Record(id=entry.id, amount=entry.amount, currency=entry.currency, reference=entry.reference)


def _side(records: Iterable[Record]) -> Side:
    side: Side = defaultdict(list)
    for record in records:
        side[record.id].append(record)
    return side


def _references(records: list[Record]) -> str:
    return ", ".join(record.reference or "a payment" for record in records)
