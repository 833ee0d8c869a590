"""Taking the events that may go out now. Reminders and occurrences get a last look on the way."""

from duebell.engine import recurring
from duebell.engine.turn import Turn
from duebell.rules import once, reminders
from duebell_storage.records import Event, Occurrence, Reminder, State

_LOOK_AHEAD = 500
_CHANGES_PER_TURN = 2000
_IS_HEAD = "the next occurrence is not stored yet"


async def take_due(turn: Turn, queue: str, *, now_ms: int, limit: int) -> list[Event]:
    """As `Turn.take`. If this turn has no time to clear the way to all of them, `turn.unfinished` says so."""
    wanted = limit
    while True:
        due = await turn.take(queue, State.SCHEDULED, until_ms=now_ms, limit=wanted)
        derived = [event for event in due if event.origin is not None]
        series = await recurring.load(turn, queue, [recurring.series_id(e) for e in derived if _recurs(e)])
        blocking = [event for event in derived if _obstacle(event, series, now_ms)]
        if not blocking or turn.cleared >= _CHANGES_PER_TURN:
            count = min(limit, due.index(blocking[0]) if blocking else len(due))
            turn.store.put_back(queue, due[count:])
            if blocking and count < limit:
                turn.unfinished.add(queue)
            return due[:count]
        turn.store.put_back(queue, due)
        turn.know(queue, blocking)
        await _clear(turn, queue, blocking, series, now_ms)
        if not any(map(_recurs, blocking)):
            wanted = max(limit, _LOOK_AHEAD)  # Missed reminders come in herds.


def _recurs(event: Event) -> bool:
    return isinstance(event.origin, Occurrence)


def _obstacle(event: Event, all_series: dict[str, recurring.Series], now_ms: int) -> str | None:
    if isinstance(event.origin, Reminder):
        return reminders.why_too_late(event.origin, now_ms)
    series = all_series.get(recurring.series_id(event))
    if series is not None and event.first_due_ms == series.head_ms:
        return _IS_HEAD
    return "its series was deleted" if recurring.is_orphan(event, all_series) else None


async def _clear(
    turn: Turn, queue: str, events: list[Event], series: dict[str, recurring.Series], now_ms: int
) -> None:
    skipped: dict[str, Event | None] = {}
    for event in events:
        if turn.cleared >= _CHANGES_PER_TURN:
            break
        if (why := _obstacle(event, series, now_ms)) is _IS_HEAD:
            turn.cleared += await recurring.advance(
                turn, queue, event, series[recurring.series_id(event)], now_ms
            )
        elif why is not None:
            skipped[event.id] = once.skip(event, why, turn.now)
            turn.cleared += 1
    turn.put(queue, skipped)
