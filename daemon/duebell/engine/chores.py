"""What the actor does unasked. Each chore is one bounded step; what it leaves stays on its timer."""

from duebell.engine.timers import Timers
from duebell.engine.turn import Turn
from duebell.rules import leasing
from duebell_storage.records import FINISHED, State

_QUEUES_PER_STEP = 32
_EXPIRIES_PER_STEP = 2000
_PURGES_PER_STEP = 500


async def expire_leases(turn: Turn, timers: Timers) -> None:
    allowance = _EXPIRIES_PER_STEP
    for queue in timers.expiries.pop_due(turn.now.lease_ms, _QUEUES_PER_STEP):
        ended = await turn.take(queue, State.LEASED, until_ms=turn.now.lease_ms, limit=allowance)
        policy = turn.policy(queue)
        turn.replace(queue, ended, [leasing.expire(event, turn.now, policy) for event in ended])
        allowance -= len(ended)


async def purge(turn: Turn, timers: Timers) -> None:
    """Delete finished events that are past their queue's retention."""
    allowance = _PURGES_PER_STEP
    for queue in timers.purges.pop_due(turn.now.wall_ms, _QUEUES_PER_STEP):
        until_ms = turn.now.wall_ms - turn.policy(queue).retention_ms
        for state in FINISHED:
            old = await turn.take(queue, state, until_ms=until_ms, limit=allowance)
            turn.replace(queue, old, [None] * len(old))
            allowance -= len(old)
