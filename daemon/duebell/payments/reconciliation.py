"""Comparing three accounts of the same payments: the scheduler's, a ledger's and the gateway's."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from datetime import timedelta

import anyio

from duebell.client.encoding import Duration
from duebell.client.queue import Queue
from duebell.errors import Forbidden, InvalidRequest, NotStarted, partly_done
from duebell.payments.gateway import LONGEST_CALL_S, Gateway, Record, payment_of
from duebell.payments.review import OwnRefund, Review, Side
from duebell.times import duration_ms, show_duration, show_instant
from duebell.wire.answers import Event
from duebell.wire.names import is_known_id
from duebell.wire.payments import MAX_FINDING_TEXT, MAX_FINDINGS, Finding, LedgerEntry, Report, reference_in
from duebell_storage.records import DOUBTFUL, HELD, State

LOOK_BACK_MS = 31 * 86_400_000
"""A refund can fail up to 30 days after it succeeded."""

_LONGEST_SETTLING_MS = 14 * 86_400_000
_UNSETTLED = (*HELD, *DOUBTFUL, State.DEAD)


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
    """Compare a payments queue with its ledger and its gateway, and return the differences.

    `gateway` may be the records of a statement, and `ledger` those of your own ledger. It never moves money.
    With `mend`, it resolves each doubt that the live gateway shows to have been paid as ordered, and the
    daemon keeps the findings as the queue's latest reconciliation.
    """
    if not (await queue.status()).payments:
        raise InvalidRequest(f"queue: {queue.name} is not a payments queue")
    live = None if isinstance(gateway, Iterable) else gateway
    # The gateway is read first and the events last, so that a payment under way is never ahead of its event.
    theirs = _side(gateway if isinstance(gateway, Iterable) else await _ask(gateway, queue, from_ms, to_ms))
    ours = _side([_record_of(entry) async for entry in _entries(queue, from_ms, to_ms)])
    refunds = await _own_refunds(queue, theirs, from_ms)
    review = Review(
        queue, live, theirs, ours if ledger is None else _side(ledger), refunds, range(from_ms, to_ms + 1)
    )
    now_ms, stuck_ms = (await queue.status()).now_ms, duration_ms(stuck_after)
    events = {
        event.id: event async for event in _events(queue, from_ms, to_ms, overdue_by_ms=now_ms - stuck_ms)
    }

    findings: list[Finding] = []
    try:
        for id in sorted({*events, *ours, *review.charges, *review.ledger}):
            event = events.get(id)
            if is_known_id(id) and (event is None or event.state is not State.DONE):
                event = await queue.get(id)
            found = await review.compare(id, event)
            if event is not None and (stuck := _stuck(event, now_ms, stuck_ms)) and not found:
                found = [stuck]
            findings += [await review.mended(finding, event) if mend else finding for finding in found]
        if mend:
            with suppress(Forbidden):  # A token that may only read can still reconcile.
                await queue._report_reconciliation(_report(findings, from_ms, to_ms))
    except NotStarted as error:
        if any(finding.mended for finding in findings):
            raise partly_done(error) from None
        raise
    return findings


async def _ask(gateway: Gateway, queue: Queue, from_ms: int, to_ms: int) -> list[Record]:
    """All that began in the period, and the earlier refunds that have failed since they were done."""
    records = [record async for record in _timed(gateway, gateway.list(queue.name, from_ms, to_ms))]
    if (since_ms := max(0, to_ms - LOOK_BACK_MS)) < from_ms:
        earlier = getattr(gateway, "list_refunds", gateway.list)(queue.name, since_ms, from_ms - 1)
        for record in [r async for r in _timed(gateway, earlier) if r.status != "succeeded"]:
            event = await queue.get(record.id) if is_known_id(record.id) else None
            if event is not None and event.state is State.DONE and payment_of(event).kind == "refund":
                records.append(record)
    return records


async def _timed(gateway: Gateway, listing: AsyncIterator[Record]) -> AsyncIterator[Record]:
    limit: timedelta | None = getattr(gateway, "list_timeout", timedelta(seconds=LONGEST_CALL_S))
    while True:
        with anyio.fail_after(None if limit is None else limit.total_seconds()):
            record = await anext(listing, None)
        if record is None:
            return
        yield record


async def _own_refunds(queue: Queue, theirs: Side, from_ms: int) -> dict[str, list[OwnRefund]]:
    """Of the payments that a statement shows as refunded. It may have been made after the period ended."""
    refunded: dict[str, list[OwnRefund]] = {}
    ids_by_reference, since_ms = {}, from_ms
    for id, lines in theirs.items():
        if is_known_id(id) and any(line.refunded or line.amount < 0 for line in lines):
            event = await queue.get(id)
            if event is not None and event.state is State.DONE:
                refunded[id] = []
                for reference in (reference_in(event.result_json), *(line.reference for line in lines)):
                    ids_by_reference[reference] = id
                if any(line.amount >= 0 or line.refunded for line in lines):  # It tells of all its refunds.
                    since_ms = min(since_ms, event.finished_ms or from_ms)
    if not refunded:
        return refunded
    async for entry in _entries(queue, since_ms, None):
        if entry.kind == "refund" and (refund := await queue.get(entry.id)):
            order = payment_of(refund)
            if (id := order.refunds_event or ids_by_reference.get(order.refunds, "")) in refunded:
                refunded[id].append(OwnRefund(entry.id, entry.amount))
    return refunded


def _report(findings: list[Finding], from_ms: int, to_ms: int) -> Report:
    first = sorted(findings, key=lambda finding: finding.mended)[:MAX_FINDINGS]
    listed = [Finding(f.kind, f.id[:MAX_FINDING_TEXT], f.detail[:MAX_FINDING_TEXT], f.mended) for f in first]
    return Report(from_ms, to_ms, len(findings), listed)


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
    """Those that were due in the period and are done, the unfinished that should not be, and dead refunds."""
    ranges: dict[State, tuple[int | None, int | None]] = dict.fromkeys(_UNSETTLED, (None, None))
    ranges |= {State.DONE: (from_ms, to_ms), State.SCHEDULED: (None, max(0, overdue_by_ms))}
    for state, (first_ms, last_ms) in ranges.items():
        cursor = None
        while True:
            page = await queue.list_events(
                state=state, from_ms=first_ms, to_ms=last_ms, limit=1000, cursor=cursor
            )
            for event in page.events:
                if state is not State.DEAD or payment_of(event).kind == "refund":
                    yield event
            # A backlog may be of millions, and its first page says as much as all of it.
            if (cursor := page.cursor) is None or state is State.SCHEDULED:
                break


async def _entries(queue: Queue, from_ms: int, to_ms: int | None) -> AsyncIterator[LedgerEntry]:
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
