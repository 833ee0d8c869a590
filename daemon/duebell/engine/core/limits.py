"""How many more events a queue's `rate_limit` and `max_in_flight` allow, over all daemons."""

import sys

from duebell.engine.core.turn import Turn
from duebell.rules import rates
from duebell_storage.records import HELD


async def lock(turn: Turn, queue: str) -> None:
    """Call this before delivering. No other daemon can then deliver from the queue until this turn ends."""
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
    """On the lease clock. None unless the queue is at its rate limit."""
    rate = turn.policy(queue).rate_limit
    return None if rate is None else rates.opens_ms(turn.store.window(queue), rate, turn.now.lease_ms)
