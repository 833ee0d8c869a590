"""What the actor does unasked. Each chore is one bounded step; what it leaves stays on its timer."""

from duebell.engine.timers import Timers
from duebell.engine.turn import Turn
from duebell.rules import leasing, once
from duebell_storage.records import FINISHED, HELD

_QUEUES_PER_STEP = 32
_EXPIRIES_PER_STEP = 2000
_PURGES_PER_STEP = 500


async def hear_of_others(turn: Turn) -> None:
    """Other daemons may have scheduled events for this one's subscribers, or taken their acks."""
    if (shared := turn.store.shared) is None:
        return
    for queue in shared.changed_queues():
        turn.touched[queue] = None
        if tokens := turn.subscribers.tokens(queue):
            turn.subscribers.recount(tokens, await shared.still_held(queue, tokens))


async def expire_leases(turn: Turn, timers: Timers) -> None:
    allowance = _EXPIRIES_PER_STEP
    for queue in timers.expiries.pop_due(turn.now.lease_ms, _QUEUES_PER_STEP):
        policy = turn.policy(queue)
        expire = once.expire if policy.once else leasing.expire
        for state in HELD:
            ended = await turn.take(queue, state, until_ms=turn.now.lease_ms, limit=allowance)
            turn.replace(queue, ended, [expire(event, turn.now, policy) for event in ended])
            allowance -= len(ended)


async def purge(turn: Turn, timers: Timers) -> None:
    """Delete finished events that are past their queue's retention. A once queue keeps their tombstones."""
    allowance = _PURGES_PER_STEP
    for queue in timers.purges.pop_due(turn.now.wall_ms, _QUEUES_PER_STEP):
        policy, settings = turn.policy(queue), turn.store.queues[queue]
        if settings.paused_for_clock:
            continue
        until_ms = turn.now.wall_ms - policy.retention_ms
        for state in FINISHED:
            old = await turn.take(queue, state, until_ms=until_ms, limit=allowance)
            turn.replace(queue, old, map(once.make_tombstone, old) if policy.once else [None] * len(old))
            allowance -= len(old)
