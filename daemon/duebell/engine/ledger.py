"""What a completed payment leaves behind, in the commit that completes it.

A ledger is stored as a queue that no call can name, and whose events never change or expire. So it is
ordered by time, and kept safe like everything else.
"""

import msgspec
from msgspec.structs import replace

from duebell.engine.turn import Turn
from duebell.engine.views import text_of
from duebell.rules import once
from duebell.wire import requests
from duebell.wire.payments import LedgerEntry, LedgerPage, Order, read_order
from duebell.wire.reading import read_cursor, write_cursor
from duebell_storage.protocol import Query
from duebell_storage.records import MAX_TIME_MS, Event, State

_UNKNOWN_REFERENCE = "unknown"
"""No gateway will refund this, so the refund goes dead and a person hears of it."""


class _Receipt(msgspec.Struct):
    reference: str | None = None


def ledger_of(queue: str) -> str:
    return f"{queue}.ledger"


def is_ledger(name: str) -> bool:
    return "." in name


async def record_payments(turn: Turn) -> None:
    for queue, changes in list(turn.watched.items()):
        policy = turn.policy(queue)
        if not policy.payments:
            continue
        entries, refunds = [], []
        for event in await turn.store.unstow([new for _, new in changes if new.state is State.DONE]):
            order, reference = read_order(text_of(event.payload)), _reference_of(event)
            entries.append(_entry(event, order, reference, turn.now.wall_ms))
            if policy.refund_late_cancels and once.gate_of(event).cancel_requested and order.kind != "refund":
                refund = _refund(event, order, reference, turn.now.wall_ms)
                refunds.append(once.gated(refund, "derived", policy))
        # An event is done only once, so these ids are new.
        turn.add(ledger_of(queue), entries)
        turn.add(queue, refunds)


async def page(turn: Turn, queue: str, request: requests.Ledger) -> LedgerPage:
    name = ledger_of(queue)
    if name not in turn.store.queues:
        return LedgerPage([], None)
    start = max((request.from_ms, ""), read_cursor(request.cursor))
    limit = min(request.limit, requests.MAX_ITEMS)
    query = Query(states=[State.DONE], start=start, until_ms=request.to_ms, limit=limit)
    events, following = await turn.store.query(name, query)
    turn.fitting(events)
    texts = (text_of(event.payload) for event in await turn.store.unstow(events))
    return LedgerPage(
        [msgspec.json.decode(text, type=LedgerEntry) for text in texts], write_cursor(following)
    )


def _reference_of(event: Event) -> str | None:
    try:
        reference = msgspec.json.decode(text_of(event.result), type=_Receipt).reference
    except ValueError:
        return None
    return reference if reference and len(reference) <= 255 else None


def _entry(event: Event, order: Order, reference: str | None, now_ms: int) -> Event:
    currency = order.currency.lower()
    entry = LedgerEntry(
        event.id, now_ms, order.kind, order.amount, currency, order.party, reference, event.key
    )
    return Event(
        event.id, State.DONE, now_ms, "", msgspec.json.encode(entry).decode(), finished_ms=MAX_TIME_MS
    )


def _refund(event: Event, order: Order, reference: str | None, now_ms: int) -> Event:
    refund = replace(order, kind="refund", method=None, refunds=reference or _UNKNOWN_REFERENCE)
    return Event(f"{event.id}.refund", State.SCHEDULED, now_ms, "", msgspec.json.encode(refund).decode())
