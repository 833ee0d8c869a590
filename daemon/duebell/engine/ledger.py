"""What a completed payment leaves behind, in the commit that completes it.

Entries are stored in the order of their commits, so that a reader can resume from a cursor and miss none.
Each commit gives its entries a position: its time, or one more than the last position if that is later. The
last position is a record of its own, and its lock makes daemons take turns.
"""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from duebell.engine import hidden
from duebell.engine.turn import Turn
from duebell.engine.views import text_of
from duebell.rules import once
from duebell.wire import requests
from duebell.wire.names import hidden_name
from duebell.wire.payments import LedgerEntry, LedgerPage, Order, read_order, reference_in
from duebell_storage.protocol import Query
from duebell_storage.records import MAX_TIME_MS, Event, Position, State

_END = "end"
_UNDONE_BY = {"transfer_data": "reverse_transfer", "application_fee_amount": "refund_application_fee"}
"""Without these, Stripe would leave a seller its share of a refunded charge. Other `params` are dropped."""


class _End(Struct, frozen=True):
    """This is part of the data format."""

    position: int
    most_ahead_ms: int = 0
    """No entry's position is further ahead of its time than this."""


async def refund_late_cancels(turn: Turn) -> None:
    for queue, changes in list(turn.watched.items()):
        if not (policy := turn.policy(queue)).refund_late_cancels:
            continue
        late = [new for _, new in changes if new.state is State.DONE and once.gate_of(new).cancel_requested]
        refunds: dict[str, Event | None] = {}
        for event in await turn.store.load_documents(late):
            if (order := read_order(text_of(event.payload))).kind != "refund":
                refund = once.gated(_refund(event, order, turn.now.wall_ms), "derived", policy)
                # A refund that was made after the backup is as unknown as its payment was.
                refunds[refund.id] = once.restored(refund) if once.gate_of(event).restores else refund
        turn.put(queue, refunds)  # An event is done only once, so these ids are new.


async def record_payments(turn: Turn) -> None:
    """This is the last step of a turn, so that other daemons wait for its lock as briefly as they can."""
    now_ms = turn.now.wall_ms
    for queue in sorted(queue for queue in turn.watched if turn.policy(queue).payments):
        if not (done := [new for _, new in turn.watched[queue] if new.state is State.DONE]):
            continue
        entries = [_entry(event, now_ms) for event in await turn.store.load_documents(done)]
        end = await _locked_end(turn, queue)
        position = max(now_ms, end.position + 1)
        _store_end(turn, queue, _End(position, max(end.most_ahead_ms, position - now_ms)))
        hidden.put(
            turn,
            hidden_name(queue, "ledger"),
            {e.id: hidden.record(e.id, position, e, keep_until_ms=MAX_TIME_MS) for e in entries},
        )


async def page(turn: Turn, queue: str, request: requests.Period) -> LedgerPage:
    if not turn.policy(queue).payments:
        return LedgerPage([], None, "0.")
    if record := (await hidden.peek(turn, hidden_name(queue, "ledger_end"))).get(_END):
        end = _end_of(record)
    else:
        _store_end(turn, queue, end := await _locked_end(turn, queue))
    # Whatever another daemon commits while this is read lies past `end`, and is left for the next call.
    period = replace(request, to_ms=min(request.to_ms + end.most_ahead_ms, end.position))
    records, cursor = await hidden.page(turn, hidden_name(queue, "ledger"), period)
    entries = (msgspec.json.decode(text_of(record.payload), type=LedgerEntry) for record in records)
    wanted = [entry for entry in entries if request.from_ms <= entry.at_ms <= request.to_ms]
    return LedgerPage(wanted, cursor, cursor or f"{end.position + 1}.")


async def _locked_end(turn: Turn, queue: str) -> _End:
    if record := (await hidden.load(turn, hidden_name(queue, "ledger_end"), [_END])).get(_END):
        return _end_of(record)
    # A ledger of data format 1 has no such record, and each entry's position is its time.
    name, last_ms = hidden_name(queue, "ledger"), turn.now.wall_ms - 1
    start: Position | None = (last_ms + 1, "") if name in turn.store.queues else None
    while start is not None:
        records, start = await turn.store.query(name, Query(states=[State.DONE], start=start, limit=1000))
        last_ms = records[-1].due_ms if records else last_ms
    return _End(last_ms)


def _end_of(record: Event) -> _End:
    return msgspec.json.decode(text_of(record.payload), type=_End)


def _store_end(turn: Turn, queue: str, end: _End) -> None:
    record = hidden.record(_END, 0, end, keep_until_ms=MAX_TIME_MS)
    hidden.put(turn, hidden_name(queue, "ledger_end"), {_END: record})


def _entry(event: Event, now_ms: int) -> LedgerEntry:
    order, reference = read_order(text_of(event.payload)), reference_in(text_of(event.result))
    return LedgerEntry(
        event.id, now_ms, order.kind, order.amount, order.currency.lower(), order.party, reference, event.key
    )


def _refund(event: Event, order: Order, now_ms: int) -> Event:
    """Without a reference it names the event, and the dispatcher then asks the gateway for the reference."""
    reference = reference_in(text_of(event.result))
    params = {undo: True for name, undo in _UNDONE_BY.items() if name in (order.params or ())}
    refund = replace(order, kind="refund", method=None, params=params or None, refunds=reference)
    if reference is None:
        refund = replace(refund, refunds_event=event.id)
    return Event(f"{event.id}.refund", State.SCHEDULED, now_ms, "", msgspec.json.encode(refund).decode())
