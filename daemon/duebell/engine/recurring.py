"""Recurring events. Each series is a record in `QUEUE.recurring`.

Its next occurrence, the head, waits in the queue as an ordinary event. Whatever takes that out of the way
stores the one after it in the same commit.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec
from cronsim import CronSim, CronSimError
from msgspec import Raw, Struct
from msgspec.structs import replace

from duebell.engine import advice, hidden
from duebell.engine.turn import Turn
from duebell.engine.views import text_of
from duebell.errors import InvalidRequest, NotFound
from duebell.localtime import days_later, read_span, read_zone, to_local
from duebell.logs import log
from duebell.rules import once, scheduling
from duebell.rules.recurrence import Timing, catch_up, occurrences
from duebell.rules.spread import delay_ms, spread
from duebell.times import instant_ms
from duebell.wire import derived, requests
from duebell.wire.answers import Outcome
from duebell.wire.names import hidden_name
from duebell.wire.payments import read_order
from duebell.wire.reading import in_field, read_document
from duebell_storage.records import FINISHED, MAX_TIME_MS, Event, Occurrence, State

_SHORTEST_INTERVAL_MS = 100
_BYTES_PER_STEP = 2**20
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


class Series(Struct, frozen=True):
    """The payload of its record. This is part of the data format."""

    timing: Timing
    catch_up: requests.CatchUp
    payload: Raw
    created_ms: int
    """An occurrence before this belongs to a series of the same id that was deleted."""
    head_ms: int | None = None


def read_series(new: derived.NewRecurring, now_ms: int) -> Series:
    """In the caller's task."""
    zone, cron, every = in_field("zone", read_zone, new.zone), new.cron, new.every
    start_ms = None if new.start is None else in_field("start", instant_ms, new.start)
    if (cron is None) == (every is None):
        raise InvalidRequest("cron: give exactly one of `cron` and `every`")
    if cron is not None:
        cron = " ".join(_NICKNAMES.get(cron.strip(), cron).split())
        try:
            CronSim(cron, to_local(now_ms, zone))
        except (CronSimError, ValueError, OverflowError) as error:
            raise InvalidRequest(
                f'cron: {str(error).lower():.60}: expected the like of "0 9 * * mon-fri"'
            ) from None
    else:
        every, days, rest_ms = in_field("every", read_span, every or "")
        if not days and rest_ms < _SHORTEST_INTERVAL_MS:
            raise InvalidRequest(f"every: must be {_SHORTEST_INTERVAL_MS}ms or longer")
        if start_ms is None:
            start_ms = MAX_TIME_MS
            with suppress(OverflowError):
                start_ms = days_later(now_ms, days or 0, zone) + rest_ms
    timing = Timing(cron, every, new.zone, start_ms or 0)
    if next(occurrences(timing, now_ms), None) is None:
        raise InvalidRequest(f"{'cron' if cron else 'every'}: this never occurs")
    return Series(timing, new.catch_up, Raw(read_document(new.payload, "payload").encode()), now_ms)


async def put(turn: Turn, queue: str, id: str, new: Series, *, has_start: bool) -> derived.RecurringResult:
    if turn.policy(queue).payments:
        read_order(new.payload)
    outcome, head_ms = await _put(turn, queue, id, new, has_start=has_start)
    return derived.RecurringResult(outcome, head_ms, advice.about_payment(new.payload, turn.policy(queue)))


async def _put(
    turn: Turn, queue: str, id: str, new: Series, *, has_start: bool
) -> tuple[Outcome, int | None]:
    old = (await load(turn, queue, [id])).get(id)
    if old is None:
        return Outcome.CREATED, await _extend(turn, queue, id, new, [], turn.now.wall_ms)
    if not has_start and replace(new.timing, start_ms=old.timing.start_ms) == old.timing:
        new = replace(new, timing=old.timing)
    new = replace(new, created_ms=old.created_ms, head_ms=old.head_ms)
    head = await _head(turn, queue, id, old)
    if head is not None and new == old:
        return Outcome.EXISTS, old.head_ms
    keeps_timing = new.timing == old.timing
    if keeps_timing:
        old = replace(old, catch_up=new.catch_up)
    # What fell due before the change keeps the timing and the payload that it had then.
    while head is not None and head.first_due_ms <= turn.now.wall_ms and new != old:
        await advance(turn, queue, head, old, turn.now.wall_ms + head.due_ms - head.first_due_ms)
        old = (await load(turn, queue, [id]))[id]
        head = await _head(turn, queue, id, old)
    if head is not None and keeps_timing:
        rule = once.schedule if turn.policy(queue).once else scheduling.schedule
        fresh = _occurrence(turn, queue, id, new, head.first_due_ms)
        turn.put(queue, {head.id: rule(head, fresh, if_absent=False)[0]})
        _store(turn, queue, id, replace(new, head_ms=old.head_ms))
        return Outcome.REPLACED, old.head_ms
    if head is not None:
        _withdraw(turn, queue, head)
    new = replace(new, created_ms=min(new.created_ms, turn.now.wall_ms))  # The clock may have stepped back.
    return Outcome.REPLACED, await _extend(turn, queue, id, new, [], turn.now.wall_ms)


async def delete(turn: Turn, queue: str, id: str) -> derived.Removed:
    if (old := (await load(turn, queue, [id])).get(id)) is None:
        return derived.Removed(Outcome.NOT_FOUND)
    hidden.put(turn, hidden_name(queue, "recurring"), {id: None})
    if head := await _head(turn, queue, id, old):
        _withdraw(turn, queue, head)
    return derived.Removed(Outcome.CANCELLED)


async def get(turn: Turn, queue: str, id: str) -> derived.Recurring:
    if (series := (await load(turn, queue, [id])).get(id)) is None:
        raise NotFound(f"queue {queue} has no recurring event {id}")
    return _view(id, series)


async def page(turn: Turn, queue: str, request: requests.Period) -> derived.RecurringPage:
    records, cursor = await hidden.page(turn, hidden_name(queue, "recurring"), request)
    return derived.RecurringPage([_view(record.id, _series_of(record)) for record in records], cursor)


async def load(turn: Turn, queue: str, ids: Sequence[str]) -> dict[str, Series]:
    return {
        id: _series_of(record)
        for id, record in (await hidden.load(turn, hidden_name(queue, "recurring"), ids)).items()
    }


async def advance(turn: Turn, queue: str, head: Event, series: Series, now_ms: int) -> int:
    """The head is about to go out: store those that are due with it, and the next head. Returns how many."""
    head_ms = head.first_due_ms
    now_ms = max(head_ms, now_ms - delay_ms(head.id, turn.policy(queue).spread_ms))
    due = catch_up(series.timing, series.catch_up, head_ms, now_ms)
    if head_ms not in due:
        turn.put(queue, {head.id: once.skip(head, "it was missed, and catch_up leaves it out", turn.now)})
    fitting = due[: max(1, _BYTES_PER_STEP // len(series.payload))]
    after_ms = now_ms if fitting == due else fitting[-1]
    await _extend(turn, queue, series_id(head), series, fitting, after_ms, parent=head)
    return len(fitting) + 1


async def carry_on(turn: Turn) -> None:
    """A head that ended without going out, as by a cancel, does not end its series."""
    for queue, changes in list(turn.watched.items()):
        ended = [new for _, new in changes if isinstance(new.origin, Occurrence) and new.state in FINISHED]
        all_series = await load(turn, queue, [series_id(event) for event in ended])
        for event in ended:
            series = all_series.get(id := series_id(event))
            if series is not None and series.head_ms == event.first_due_ms:
                await _extend(turn, queue, id, series, [], event.first_due_ms, parent=event)


def is_orphan(occurrence: Event, all_series: dict[str, Series]) -> bool:
    series = all_series.get(series_id(occurrence))
    return series is None or occurrence.first_due_ms < series.created_ms


def series_id(occurrence: Event) -> str:
    return occurrence.id.partition(".")[0]


async def _extend(
    turn: Turn,
    queue: str,
    id: str,
    series: Series,
    due: Iterable[int],
    after_ms: int,
    parent: Event | None = None,
) -> int | None:
    """Store these occurrences and a head after `after_ms`. An id that is taken has had its turn."""
    times, head_ms = list(due), None
    await turn.load(queue, [f"{id}.{time_ms}" for time_ms in times])
    for candidate_ms in occurrences(series.timing, after_ms):
        await turn.load(queue, [candidate := f"{id}.{candidate_ms}"])
        if turn.event(queue, candidate) is None:
            head_ms = candidate_ms
            break
    if head_ms is None:
        log.error("a recurring event has no next occurrence, and has ended", queue=queue, id=id)
    is_restored = parent is not None and parent.gate is not None and parent.gate.restores > 0
    events: dict[str, Event | None] = {}
    for time_ms in times if head_ms is None else [*times, head_ms]:
        if turn.event(queue, f"{id}.{time_ms}") is None:
            event = _occurrence(turn, queue, id, series, time_ms)
            # One whose time has come may have been made, and paid, after the backup.
            events[event.id] = once.restored(event) if is_restored and time_ms <= turn.now.wall_ms else event
    turn.put(queue, events)
    _store(turn, queue, id, replace(series, head_ms=head_ms))
    return head_ms


def _occurrence(turn: Turn, queue: str, id: str, series: Series, time_ms: int) -> Event:
    policy, text = turn.policy(queue), bytes(series.payload).decode()
    key = turn.random.randbytes(16).hex()
    event = spread(
        Event(f"{id}.{time_ms}", State.SCHEDULED, time_ms, key, text, origin=Occurrence()), policy.spread_ms
    )
    return once.gated(event, key, policy) if policy.once else event


async def _head(turn: Turn, queue: str, id: str, series: Series) -> Event | None:
    await turn.load(queue, [head_id := f"{id}.{series.head_ms}"])
    return turn.event(queue, head_id)


def _withdraw(turn: Turn, queue: str, head: Event) -> None:
    """It never went out, so it leaves no trace, and a later series may have the same time."""
    is_unsure = head.gate is not None and head.gate.dispatch is not None
    turn.put(queue, {head.id: once.skip(head, "its series was changed", turn.now) if is_unsure else None})


def _store(turn: Turn, queue: str, id: str, series: Series) -> None:
    record = hidden.record(id, series.created_ms, series, keep_until_ms=MAX_TIME_MS)
    hidden.put(turn, hidden_name(queue, "recurring"), {id: record})


def _series_of(record: Event) -> Series:
    return msgspec.json.decode(text_of(record.payload), type=Series)


def _view(id: str, series: Series) -> derived.Recurring:
    cron, every, zone, start_ms = msgspec.structs.astuple(series.timing)
    return derived.Recurring(id, cron, every, zone, start_ms, series.catch_up, series.payload, series.head_ms)
