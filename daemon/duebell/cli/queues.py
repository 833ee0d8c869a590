"""The commands on whole queues."""

from collections.abc import Sequence

from duebell.cli.connection import daemon, queue_named
from duebell.cli.output import Json, print_json, print_table
from duebell.engine.queries import MAX_OVERDUE
from duebell.times import show_duration, show_instant
from duebell.wire.answers import QueueStatus
from duebell_storage.records import State

_NOTES = {
    "no_consumer": "no consumer",
    "consumers_full": "consumers full",
    "clock": "paused: the clock leapt",
}


async def status(queue: str | None = None, /, *, json: Json = False) -> None:
    """Show each queue's counts, and why due events wait."""
    async with daemon() as bell:
        _print(await bell.queues() if queue is None else [await bell.queue(queue).status()], json)


async def pause(queue: str, /, *, json: Json = False) -> None:
    """Stop handing out a queue's events. Scheduling goes on."""
    async with queue_named(queue) as target:
        await target.status()  # Pausing a misspelt name must not look like success.
        _print([await target.pause()], json)


async def resume(queue: str, /, *, json: Json = False) -> None:
    """Hand out a paused queue's events again."""
    async with queue_named(queue) as target:
        await target.status()
        _print([await target.resume()], json)


def _print(statuses: list[QueueStatus], json: bool) -> None:
    if json:
        print_json(*statuses)
    elif not statuses:
        print("There are no queues yet.")
    else:
        states = [
            s for s in State if s is not State.TOMBSTONE and any(s in queue.counts for queue in statuses)
        ]
        headings = ["queue", *states, "overdue", "lag", "next due", "subscribers", "note"]
        print_table(headings, (_row(queue, states) for queue in statuses))


def _row(queue: QueueStatus, states: Sequence[State]) -> list[object]:
    return [
        queue.name,
        *(f"{queue.counts[state]:,}" if state in queue.counts else "-" for state in states),
        f"{queue.overdue:,}{'+' if queue.overdue == MAX_OVERDUE else ''}",
        show_duration(queue.lag_ms) if queue.overdue else "-",
        "-" if queue.next_due_ms is None else show_instant(queue.next_due_ms),
        queue.subscribers,
        _NOTES.get(queue.blocked_by or "", queue.blocked_by) or ("paused" if queue.paused else ""),
    ]
