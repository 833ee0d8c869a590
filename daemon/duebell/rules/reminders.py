"""A deadline's reminders: when they fall, what a move does to them, and when one is too late to send."""

from collections.abc import Iterable
from datetime import time, tzinfo

from msgspec.structs import replace

from duebell.localtime import Span, days_later
from duebell.quiet_hours import QuietHours
from duebell.rules import leasing, scheduling
from duebell_storage.records import ClockReading, Ending, Event, Reminder, State

_LAST_MOMENT_MS = 60_000
"""One that falls on the deadline itself is always a little late."""


def plan(
    deadline_ms: int, offsets: Iterable[Span], zone: tzinfo, at: time | None, quiet: QuietHours | None = None
) -> dict[str, tuple[int, int] | None]:
    """For each offset, soonest first: its time, and the last moment to send it. None if it has no place."""
    names: dict[int, str] = {}
    unplaced = []
    for offset in offsets:
        due_ms = _time_of(deadline_ms, offset, zone, at)
        if 0 <= due_ms <= deadline_ms and due_ms not in names:
            names[due_ms] = offset.name
        else:
            unplaced.append(offset.name)
    if quiet is not None:
        unplaced += names.values()
        names = _outside_quiet_hours(names, deadline_ms, quiet, zone)
    times = sorted(names)
    last_ms = deadline_ms + (_LAST_MOMENT_MS if deadline_ms in names else 0)
    ends = [*(due_ms - 1 for due_ms in times[1:]), last_ms]
    placed: dict[str, tuple[int, int] | None] = {
        names[ms]: (ms, end) for ms, end in zip(times, ends, strict=False)
    }
    return placed | {name: None for name in unplaced if name not in placed}


def arm(
    stored: Event | None, fresh: Event, *, was_planned: bool, is_owed: bool, now: ClockReading
) -> tuple[Event | None, bool]:
    """Also says whether it counts, sent or not. `was_planned`: the deadline had it already, at this time.

    `is_owed`: it takes the place of one that has not gone out, so it is armed even if its time has passed.
    """
    if stored is not None and stored.first_due_ms == fresh.first_due_ms:
        if stored.state is State.DONE:
            return stored, True
        if stored.state is not State.CANCELLED:
            # How far it may be spread depends on the deadline. One from `as_late` goes on waiting.
            is_waiting = fresh.due_ms < now.wall_ms < stored.due_ms and not is_too_late(fresh, stored.due_ms)
            if is_untried(stored) and not is_waiting:
                stored = replace(stored, due_ms=fresh.due_ms, asked_ms=fresh.asked_ms)
            return with_contents(stored, fresh), True
    if was_planned:
        return stored, True
    stored = disarm(stored, now)
    if fresh.first_due_ms < now.wall_ms and not is_owed:
        return stored, False
    return scheduling.schedule(stored, fresh, if_absent=False)[0], True


def as_late(fresh: Event, quiet: QuietHours | None, zone: tzinfo, now_ms: int) -> Event | None:
    """A reminder that a move has put in the past, as it is to go out. None if it is not worth sending."""
    origin = fresh.origin
    assert isinstance(origin, Reminder)
    if now_ms > origin.last_ms:
        return None
    if quiet is None or (end_ms := quiet.first_outside(now_ms, zone)) == now_ms:
        return fresh
    if end_ms <= origin.last_ms and end_ms < origin.deadline_ms:
        return leasing.due_again(fresh, end_ms)
    # The last reminder is better sent in the quiet hours than not at all.
    return fresh if origin.last_ms >= origin.deadline_ms else None


def with_contents(stored: Event, fresh: Event) -> Event:
    """One that is held stays in its group, since the other group may have no room for it."""
    group = stored.group if stored.state is State.LEASED else fresh.group
    return replace(stored, payload=fresh.payload, tags=fresh.tags, origin=fresh.origin, group=group)


def is_pending(event: Event | None) -> bool:
    return event is not None and event.state in (State.SCHEDULED, State.LEASED)


def is_cancelled_by_caller(event: Event) -> bool:
    """When Duebell drops a reminder that is too late, it gives a reason."""
    last = event.history[-1] if event.history else None
    return event.state is State.CANCELLED and not (last and last.ending is Ending.CANCELLED and last.error)


def has_gone_out(stored: Event | None) -> bool:
    """For a planned reminder that was not cancelled. One that has been purged is taken to have been sent."""
    return stored is None or stored.state is State.DONE or (is_pending(stored) and not is_untried(stored))


def is_unsent(stored: Event | None) -> bool:
    """For a planned reminder. Whoever cancelled one does not want it."""
    return stored is not None and stored.state is not State.DONE and not is_cancelled_by_caller(stored)


def is_untried(event: Event) -> bool:
    return event.state is State.SCHEDULED and not event.attempt and not event.history


def disarm(stored: Event | None, now: ClockReading) -> Event | None:
    """A lease is ended too, so that its holder can learn of this. A dead one must not be retried either."""
    return stored if stored is None or stored.state is State.DONE else scheduling.mark_cancelled(stored, now)


def is_too_late(event: Event, time_ms: int) -> bool:
    return isinstance(event.origin, Reminder) and time_ms > event.origin.last_ms


def why_too_late(reminder: Reminder, now_ms: int) -> str | None:
    if now_ms <= reminder.last_ms:
        return None
    return "the deadline has passed" if now_ms > reminder.deadline_ms else "a later reminder is due"


def _outside_quiet_hours(
    names: dict[int, str], deadline_ms: int, quiet: QuietHours, zone: tzinfo
) -> dict[int, str]:
    """The offsets by their new times. Of those that move to one time, the earliest keeps it."""
    moved: dict[int, str] = {}
    times = sorted(names)
    for time_ms, next_ms in zip(times, [*times[1:], deadline_ms], strict=False):
        due_ms = quiet.first_outside(time_ms, zone)
        if due_ms != time_ms and due_ms >= next_ms:
            due_ms = quiet.minute_before(time_ms, zone)
        if due_ms >= 0:
            moved.setdefault(due_ms, names[time_ms])
    return moved


def _time_of(deadline_ms: int, offset: Span, zone: tzinfo, at: time | None) -> int:
    if offset.days is None:
        return deadline_ms - offset.rest_ms
    try:
        return days_later(deadline_ms, -offset.days, zone, None if offset.rest_ms else at) - offset.rest_ms
    except OverflowError:
        return -1
