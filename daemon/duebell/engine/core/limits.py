"""How many more events a queue's `rate_limit` and `max_in_flight` allow, over all daemons."""

import sys

from duebell.engine.core.turn import Turn
from duebell.rules import rates
from duebell_storage.groups import THROTTLED, groups_of
from duebell_storage.records import HELD


async def lock(turn: Turn, queue: str) -> None:
    """Call this before delivering. No other daemon can then deliver from the queue until this turn ends."""
    if turn.regrouped:  # Whoever holds the queue's lock must not wait for a group's.
        await turn.update_groups()
    policy = turn.policy(queue)
    if policy.rate_limit or policy.max_in_flight:
        await turn.refresh(queue, for_limits=True)


def room_in_rate(turn: Turn, queue: str) -> int:
    rate = turn.policy(queue).rate_limit
    return sys.maxsize if rate is None else rates.room(turn.store.window(queue), rate, turn.now.lease_ms)


def room_in_flight(turn: Turn, queue: str) -> int:
    if (most := turn.policy(queue).max_in_flight) is None:
        return sys.maxsize
    counts = turn.store.counts(queue)
    return max(0, most - sum(counts.get(state, 0) for state in HELD))


def spend(turn: Turn, queue: str, count: int) -> None:
    if count and (rate := turn.policy(queue).rate_limit):
        turn.store.stage_window(queue, rates.spend(turn.store.window(queue), rate, turn.now.lease_ms, count))


def opens_ms(turn: Turn, queue: str) -> int | None:
    """On the lease clock. None unless the queue, or one of its groups, is at its rate limit."""
    rate, now_ms = turn.policy(queue).rate_limit, turn.now.lease_ms
    time_ms = None if rate is None else rates.opens_ms(turn.store.window(queue), rate, now_ms)
    if time_ms is not None or not turn.store.queues[queue].has_groups:
        return time_ms
    time_ms = turn.store.first_timer_ms(groups_of(queue), THROTTLED)
    return time_ms if time_ms is not None and time_ms > now_ms else None
