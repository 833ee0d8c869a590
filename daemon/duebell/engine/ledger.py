"""What a completed payment leaves behind, in the commit that completes it."""

import msgspec
from msgspec.structs import replace

from duebell.engine import hidden
from duebell.engine.turn import Turn
from duebell.engine.views import text_of
from duebell.rules import once
from duebell.wire import requests
from duebell.wire.names import hidden_name
from duebell.wire.payments import LedgerEntry, LedgerPage, Order, read_order
from duebell_storage.records import MAX_TIME_MS, Event, State

_UNKNOWN_REFERENCE = "unknown"
"""No gateway will refund this, so the refund goes dead and a person hears of it."""


class _Receipt(msgspec.Struct):
    reference: str | None = None


async def record_payments(turn: Turn) -> None:
    for queue, changes in list(turn.watched.items()):
        policy = turn.policy(queue)
        if not policy.payments:
            continue
        entries: dict[str, Event | None] = {}
        refunds: dict[str, Event | None] = {}
        for event in await turn.store.unstow([new for _, new in changes if new.state is State.DONE]):
            order, reference = read_order(text_of(event.payload)), _reference_of(event)
            entry = _entry(event, order, reference, turn.now.wall_ms)
            entries[event.id] = hidden.record(event.id, entry.at_ms, entry, keep_until_ms=MAX_TIME_MS)
            if policy.refund_late_cancels and once.gate_of(event).cancel_requested and order.kind != "refund":
                refund = once.gated(_refund(event, order, reference, turn.now.wall_ms), "derived", policy)
                # A refund that was made after the backup is as unknown as its payment was.
                refunds[refund.id] = once.restored(refund) if once.gate_of(event).restores else refund
        # An event is done only once, so these ids are new.
        hidden.put(turn, hidden_name(queue, "ledger"), entries)
        turn.put(queue, refunds)


async def page(turn: Turn, queue: str, request: requests.Period) -> LedgerPage:
    records, cursor = await hidden.page(turn, hidden_name(queue, "ledger"), request)
    return LedgerPage([msgspec.json.decode(text_of(r.payload), type=LedgerEntry) for r in records], cursor)


def _reference_of(event: Event) -> str | None:
    try:
        reference = msgspec.json.decode(text_of(event.result), type=_Receipt).reference
    except ValueError:
        return None
    return reference if reference and len(reference) <= 255 else None


def _entry(event: Event, order: Order, reference: str | None, now_ms: int) -> LedgerEntry:
    currency = order.currency.lower()
    return LedgerEntry(
        event.id, now_ms, order.kind, order.amount, currency, order.party, reference, event.key
    )


def _refund(event: Event, order: Order, reference: str | None, now_ms: int) -> Event:
    refund = replace(order, kind="refund", method=None, refunds=reference or _UNKNOWN_REFERENCE)
    return Event(f"{event.id}.refund", State.SCHEDULED, now_ms, "", msgspec.json.encode(refund).decode())
