"""The commands on events."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any

from cyclopts import Parameter

from duebell.cli.connection import queue_named
from duebell.cli.options import Whole, read_json
from duebell.cli.output import Json, print_json, print_more, print_table, shortened, show_time, text_of
from duebell.client.encoding import given, milliseconds
from duebell.errors import Forbidden, InvalidRequest, NotFound
from duebell.times import moment_ms
from duebell.wire.answers import Event, Outcome, Result
from duebell.wire.requests import MAX_ITEMS
from duebell_storage.records import State

_HINTS = {
    Outcome.CONFLICT: " (a once queue uses an id once, and this one was tried, amended or cancelled: "
    "use a new id, or `duebell amend`)",
    Outcome.WRONG_STATE: " (it is not dead)",
    Outcome.FINISHED: " (it was done already, so it is not cancelled)",
    Outcome.CANCELLED_IN_FLIGHT: " (a consumer may be at work)",
}
_UNMOVABLE = " (it is not scheduled, or is a reminder or occurrence that cannot go there)"
_CANCELLED = (Outcome.CANCELLED, Outcome.CANCELLED_IN_FLIGHT)
_SHOWN_OF_A_DRY_RUN = 20


async def schedule(
    queue: str,
    id: str,
    /,
    *,
    delay: Annotated[str | None, Parameter(name="--in")] = None,
    at: str | None = None,
    due_ms: Whole | None = None,
    payload: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    tag: list[str] | None = None,
    if_absent: bool = False,
    revision: Whole | None = None,
    max_attempts: Whole | None = None,
    group: str | None = None,
    json: Json = False,
) -> int:
    """Schedule an event, or replace the pending event that has the same id.

    Parameters
    ----------
    delay
        Due this long from now, such as 10m or 1h30m.
    at
        Due at this time, with its zone: 2040-03-04T09:00:00+01:00.
    due_ms
        Due at this many milliseconds since 1970.
    payload
        JSON, or - to read it from standard input.
    tag
        A label by which to list, cancel or retry events together. May be repeated.
    if_absent
        Change nothing if the id is known.
    revision
        Your own counter: a lower one than the stored one changes nothing.
    max_attempts
        How many attempts this event gets. The default is the queue's.
    group
        The event's group, such as a tenant or an order, on a queue with groups.
    """
    when = _when(delay, at, due_ms)
    async with queue_named(queue) as target:
        document = None if payload is None else read_json("--payload", payload)
        result = await target._schedule(
            given(id=id, **when, payload=document, tags=tag, if_absent=if_absent, revision=revision)
            | given(max_attempts=max_attempts, group=group)
        )
        event = None
        with suppress(Forbidden):  # A token may schedule without permission to read.
            event = await target.get(id)
    outcome, due = result.outcome, (event.next or event).due_ms if event else None
    will_not_run = outcome is Outcome.EXISTS and result.warning is not None
    if json:
        print_json({"id": id, "outcome": outcome, "due_ms": due, **given(warning=result.warning)})
    elif will_not_run or (outcome is Outcome.CONFLICT and result.state in (State.CANCELLED, State.DONE)):
        advice = "" if will_not_run else " (a once queue uses an id once, so use a new id)"
        print(f"{id}: {outcome}, and is {result.state}: nothing was scheduled{advice}")
    else:
        print(
            f"{id}: {outcome}" + ("" if due is None else f", due {show_time(due)}") + _HINTS.get(outcome, "")
        )
    return int(outcome is Outcome.CONFLICT or will_not_run)


async def reschedule(
    queue: str,
    id: str,
    /,
    *,
    delay: Annotated[str | None, Parameter(name="--in")] = None,
    at: str | None = None,
    due_ms: Whole | None = None,
    json: Json = False,
) -> int:
    """Change the due time of a scheduled event, and keep its payload, idempotency key and attempts.

    Parameters
    ----------
    delay
        Due this long from now. With 0s it runs now.
    at
        Due at this time, with its zone.
    due_ms
        Due at this many milliseconds since 1970.
    """
    when = _when(delay, at, due_ms)
    async with queue_named(queue) as target:
        outcome = await target.reschedule(id, **when)
        event = await target.get(id) if outcome is Outcome.OK else None
    if json:
        print_json({"id": id, "outcome": outcome})
    else:
        due = f", due {show_time(event.due_ms)}" if event else ""
        print(f"{id}: {outcome}{due}" + _UNMOVABLE * (outcome is Outcome.WRONG_STATE))
    return int(outcome is not Outcome.OK)


async def ready(
    queue: str, /, *, now_ms: Whole | None = None, limit: Whole | None = None, json: Json = False
) -> None:
    """Remove and print the events that are due, which are then never delivered again.

    Parameters
    ----------
    now_ms
        Judge by this time instead of the daemon's clock.
    limit
        Take no more than this many.
    """
    async with queue_named(queue) as target:
        if (await target.status()).paused:
            print(f"Queue {queue} is paused.", file=sys.stderr)
        while True:
            wanted = MAX_ITEMS if limit is None else min(limit, MAX_ITEMS)
            events = await target.get_ready(now_ms, limit=wanted)
            _print_events(events, json, whole=True)
            if len(events) < wanted or len(events) == limit:
                return
            limit = limit and limit - len(events)


async def cancel(
    queue: str,
    /,
    *ids: str,
    tag: str | None = None,
    group: str | None = None,
    all: bool = False,
    dry_run: bool = False,
    json: Json = False,
) -> int:
    """Cancel the events with these ids, those of a tag or a group, or all events.

    Parameters
    ----------
    all
        Cancel every event that is neither done nor cancelled, dead ones too. Recurring events go on.
    dry_run
        Show what would happen, and change nothing.
    """
    if bool(ids) + (tag is not None) + (group is not None) + all != 1:
        raise InvalidRequest("say which events, with one of ids, --tag, --group and --all")
    async with queue_named(queue) as target:
        await target.status()
        results = await target.cancel_many(ids or None, tag=tag, group=group, all=all, dry_run=dry_run)
    return _report(results, _CANCELLED, json, would_be="cancelled" if dry_run else None)


async def retry(
    queue: str,
    /,
    *ids: str,
    tag: str | None = None,
    group: str | None = None,
    all: bool = False,
    error: str | None = None,
    kind: str | None = None,
    since: str | None = None,
    before: str | None = None,
    dry_run: bool = False,
    json: Json = False,
) -> int:
    """Make dead events due now with a fresh budget of attempts, chosen by id, tag, group, error or time.

    Parameters
    ----------
    error
        Only those whose last error contains this text.
    kind
        Only those whose error is of this kind, from `duebell errors`.
    since
        Only those that died since then: a time with its zone, or how long ago.
    before
        Only those that died before then.
    dry_run
        Show what would happen, and change nothing.
    """
    ways = bool(ids) + (tag is not None) + (group is not None) + all
    is_filtered = error is not None or since is not None
    if ways > 1 or not (ways or is_filtered or kind is not None or before is not None):
        raise InvalidRequest("say which events, with one of ids, --tag, --group and --all")
    if ids and is_filtered:
        raise InvalidRequest(
            "--error and --since go with --tag, --group or --all, or by themselves, and not with ids"
        )
    async with queue_named(queue) as target:
        now_ms = (await target.status()).now_ms
        since_ms, before_ms = (None if time is None else moment_ms(time, now_ms) for time in (since, before))
        filters = given(error=error, error_kind=kind, since_ms=since_ms, before_ms=before_ms)
        results = await target.retry(ids or None, tag=tag, group=group, all=all, dry_run=dry_run, **filters)
    return _report(results, [Outcome.OK], json, would_be="retried" if dry_run else None)


async def show(queue: str, id: str, /, *, wait: str | None = None, json: Json = False) -> None:
    """Show one event, with its attempts.

    Parameters
    ----------
    wait
        First wait this long, such as 30s, for it to be done, dead or cancelled.
    """
    milliseconds("--wait", wait)
    async with queue_named(queue) as target:
        if (event := await target.get(id, wait=wait)) is None:
            await target.status()
            raise NotFound(f"queue {queue} has no event {id}")
    if json:
        print_json(event)
    else:
        print_table([], _details(event))


async def list_events(
    queue: str,
    /,
    *,
    state: State | None = None,
    tag: str | None = None,
    group: str | None = None,
    kind: str | None = None,
    limit: Whole = 100,
    json: Json = False,
) -> None:
    """List a queue's events by due time.

    Parameters
    ----------
    kind
        Only the dead events whose error is of this kind, from `duebell errors`.
    """
    cursor, wanted = None, limit
    async with queue_named(queue) as target:
        while True:
            page = await target.list_events(
                state=state, tag=tag, group=group, error_kind=kind, limit=min(limit, MAX_ITEMS), cursor=cursor
            )
            if page.events or (page.cursor is None and limit == wanted):
                _print_events(page.events, json, whole=False)
            cursor, limit = page.cursor, limit - len(page.events)
            if cursor is None or not limit:
                break
    if cursor is not None:
        print_more()


def _when(delay: str | None, at: str | None, due_ms: int | None) -> dict[str, Any]:
    if sum(option is not None for option in (delay, at, due_ms)) != 1:
        raise InvalidRequest("say when, with exactly one of --in, --at and --due-ms")
    return {
        "delay": None if delay is None else f"{milliseconds('--in', delay)}ms",
        "at": at,
        "due_ms": due_ms,
    }


def _report(results: list[Result], wanted: Sequence[Outcome], json: bool, *, would_be: str | None) -> int:
    if json:
        print_json(*results)
    elif would_be is not None:
        _print_dry_run(results, wanted, would_be)
    else:
        print(
            "\n".join(f"{r.id}: {r.outcome}{_HINTS.get(r.outcome, '')}" for r in results)
            or "No event matches."
        )
    return int(any(result.outcome not in wanted for result in results))


def _print_dry_run(results: list[Result], wanted: Sequence[Outcome], verb: str) -> None:
    count = sum(result.outcome in wanted for result in results)
    print(f"This is a dry run, and nothing was changed. {count:,} would be {verb}.")
    # The exceptions come first, so that they are among those shown.
    for result in sorted(results, key=lambda result: result.outcome is wanted[0])[:_SHOWN_OF_A_DRY_RUN]:
        fate = f"would be {verb}" if result.outcome in wanted else f"would not be {verb}: {result.outcome}"
        print(f"{result.id}: {fate}{_HINTS.get(result.outcome, '')}")
    if (rest := len(results) - _SHOWN_OF_A_DRY_RUN) > 0:
        print(f"There are {rest:,} more, which --json lists.")


def _print_events(events: list[Event], json: bool, *, whole: bool) -> None:
    has_errors = any(event.state is State.DEAD for event in events)

    def row(event: Event) -> list[object]:
        payload = text_of(event.payload_json)
        shown = payload if whole else shortened(payload)
        error = [shortened(event.error or "")] if has_errors else []
        return [
            event.id,
            event.state,
            show_time(event.due_ms),
            event.attempt,
            ",".join(event.tags),
            *error,
            shown,
        ]

    if json:
        print_json(*events)
    elif events:
        print_table(
            ["id", "state", "due", "attempt", "tags", *["error"] * has_errors, "payload"], map(row, events)
        )
    else:
        print("No events.", file=sys.stderr)


def _details(event: Event) -> Iterator[tuple[str, object]]:
    yield from (("id", event.id), ("queue", event.queue), ("state", event.state))
    yield "due", show_time(event.due_ms)
    yield "payload", text_of(event.payload_json)
    yield "idempotency key", event.idempotency_key
    if event.asked_ms != event.due_ms:
        yield "first due", show_time(event.asked_ms)
    if event.deadline_ms is not None:
        yield "reminder", f"{event.before} before {event.deadline_id}, {show_time(event.deadline_ms)}"
    if event.tags:
        yield "tags", ", ".join(event.tags)
    if event.group is not None:
        yield "group", event.group
    if event.revision is not None:
        yield "revision", event.revision
    if event.max_attempts is not None:
        yield "max attempts", event.max_attempts
    if event.dispatch is not None:
        notes = {"may have been sent": event.maybe_sent, "a cancel came too late": event.cancel_requested}
        yield "dispatch", "; ".join([event.dispatch, *(note for note, holds in notes.items() if holds)])
    for attempt in event.attempts:
        cause = f": {attempt.error}" if attempt.error else ""
        yield f"attempt {attempt.number}", f"{show_time(attempt.started_ms)} {attempt.ending}{cause}"
        yield from (("", f"  {line.expandtabs(4)}") for line in (attempt.traceback or "").splitlines())
    if event.lease_ends_ms is not None:
        yield f"attempt {event.attempt}", f"leased until {show_time(event.lease_ends_ms)}"
    if event.next is not None:
        yield "next", f"due {show_time(event.next.due_ms)}, {text_of(event.next.payload_json)}"
    if event.finished_ms is not None:
        yield "finished", show_time(event.finished_ms)
    if text_of(event.result_json) != "null":
        yield "result", text_of(event.result_json)
