"""`duebell groups`."""

import sys

from duebell.cli.connection import queue_named
from duebell.cli.events import Whole
from duebell.cli.output import Json, print_json, print_table
from duebell.client.queue import Queue
from duebell.errors import InvalidRequest
from duebell.times import show_duration
from duebell.wire.groups import Group
from duebell.wire.requests import MAX_ITEMS

_NOTES = {"max_in_flight": "at its max_in_flight", "rate_limit": "at its rate limit"}


async def groups(
    queue: str,
    group: str | None = None,
    /,
    *,
    max_in_flight: Whole | None = None,
    rate_limit: str | None = None,
    pause: bool = False,
    reset: bool = False,
    idle: bool = False,
    limit: Whole = 100,
    json: Json = False,
) -> None:
    """List the groups that have work, the longest wait first; or show, limit or pause one.

    An override replaces the earlier one, so give every option again when you change it.

    Parameters
    ----------
    max_in_flight
        For this group, in place of the queue's limit for each group.
    rate_limit
        Likewise, such as 10/s.
    pause
        Deliver none of this group's events.
    reset
        Remove the override, which also resumes the group.
    idle
        Also list the groups that have an override and no work.
    """
    is_setting = max_in_flight is not None or rate_limit is not None or pause
    if is_setting and reset:
        raise InvalidRequest("--reset: goes with nothing to set")
    if group is None and (is_setting or reset):
        raise InvalidRequest("give a group after the queue")
    async with queue_named(queue) as target:
        if group is None:
            found = await _listed(target, idle, limit)
        elif is_setting:
            found = [
                await target.set_group(
                    group, max_in_flight=max_in_flight, rate_limit=rate_limit, paused=pause
                )
            ]
        else:
            found = [await (target.reset_group(group) if reset else target.get_group(group))]
    if json:
        print_json(*found)
    elif found:
        print_table(["group", "scheduled", "in flight", "late", "limits", "note"], map(_row, found))
    else:
        print("No group has work.", file=sys.stderr)


async def _listed(queue: Queue, idle: bool, limit: int) -> list[Group]:
    found: list[Group] = []
    cursor = None
    while True:
        page = await queue.list_groups(idle=idle, limit=min(limit - len(found), MAX_ITEMS), cursor=cursor)
        found += page.groups
        if (cursor := page.cursor) is None:
            return found
        if len(found) >= limit:
            print("There are more: raise --limit to see them.", file=sys.stderr)
            return found


def _row(group: Group) -> list[object]:
    limits = [f"{group.max_in_flight:,} in flight" if group.max_in_flight else None, group.rate_limit]
    note = "paused" if group.paused else _NOTES.get(group.blocked_by or "", "")
    if group.blocked_by == "order":
        note = f"waits for {group.current or 'events in doubt'}"
    return [
        group.group or "(none)",
        f"{group.scheduled:,}",
        f"{group.in_flight:,}",
        show_duration(group.lag_ms) if group.lag_ms else "-",
        (", ".join(filter(None, limits)) or "-") + " (overridden)" * group.overridden,
        note,
    ]
