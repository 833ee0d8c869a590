"""Deleting a queue, with its tables.

One commit marks the queue, and from then on it is gone for callers. Its rows are then removed a part at a
time, by any daemon and also after a crash. A call that would make the queue again waits for that.
"""

from msgspec.structs import replace

from duebell.engine.core import setup
from duebell.engine.core.call import Call
from duebell.engine.core.turn import ROWS_PER_READ, Turn
from duebell.errors import QueueInUse
from duebell.logs import log
from duebell.wire import answers, requests
from duebell.wire.names import owner_of
from duebell_storage.protocol import Damaged
from duebell_storage.records import HELD, MAX_TIME_MS, State

_AFTER_EVERY_TIMER_MS = 4 * MAX_TIME_MS
"""A timer may be the sum of a time and a span."""


async def delete(call: Call, request: requests.DeleteQueue) -> answers.DeletedQueue:
    queue = call.queue

    async def mark(turn: Turn) -> answers.DeletedQueue:
        if (settings := turn.store.queues[queue]).once:
            raise QueueInUse(f"queue {queue} is a once queue, whose ids must never be accepted again")
        if queue in turn.config.queues:
            advice = f". It has groups, so before that {setup.how_to_empty(queue)}" * settings.has_groups
            raise QueueInUse(f"the config names queue {queue}: take it out and reload first{advice}")
        if (shared := turn.store.shared) is not None:
            # A turn that another daemon has begun could otherwise add events after they have been counted.
            await shared.exclude_others()
        await turn.refresh(queue)
        counts = {state.value: count for state, count in turn.store.counts(queue).items()}
        if (pending := sum(counts.get(state, 0) for state in (State.SCHEDULED, *HELD))) and not request.force:
            raise QueueInUse(f"queue {queue} has pending events ({pending:,}): force deletes them too")
        turn.store.stage_queue(queue, replace(settings, is_changing=True, is_deleting=True))
        turn.touched[queue] = None
        return answers.DeletedQueue(counts)

    answer = await call.run(mark)
    # Its audit trail goes with it, so only the log can say who did this.
    log.info("queue deleted", queue=queue, by=call.by, events=sum(answer.counts.values()))
    return answer


async def delete_next_part(turn: Turn, queue: str) -> None:
    if (shared := turn.store.shared) is not None:
        # Another daemon may have finished the deletion, and the rows would then be those of a new queue.
        await shared.lock_queue(queue)
    names = sorted(name for name in turn.store.queues if owner_of(name) == queue)
    has_deleted = [await _delete_events(turn, name) for name in names]
    # The queues go in a commit that deletes no rows, so a new queue starts from counts that are settled.
    if not any(has_deleted) and not turn.is_full:
        for name in names:
            turn.store.stage_removal(name)
            turn.touched[name] = None
        setup.create_if_named(turn, queue)


async def _delete_events(turn: Turn, queue: str) -> bool:
    """As many as the turn allows. Returns whether there were any."""
    if turn.is_full:
        return False
    await turn.refresh(queue)
    counts = dict(turn.store.counts(queue))
    for state, left in counts.items():
        while left > 0 and not turn.is_full:
            events = await turn.take(queue, state, until_ms=_AFTER_EVERY_TIMER_MS, limit=ROWS_PER_READ)
            if not events:
                raise Damaged(f"queue {queue} cannot be deleted: some of its events cannot be read")
            turn.replace(queue, events, [None] * len(events))
            left -= len(events)
    return any(counts.values())
