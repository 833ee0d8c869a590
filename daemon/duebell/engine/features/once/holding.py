"""Holding the once queues when the database has been replaced, until an operator says if it lost anything.

A clean pg_upgrade and an old dump look alike from here. Going on could pay twice, and a recovery that is not
needed sends every pending payment to the gateway for a lookup.
"""

from collections.abc import Mapping

from duebell.engine.core.call import Call
from duebell.engine.core.inbox import Command
from duebell.engine.core.turn import Turn
from duebell.engine.features import audit
from duebell.errors import InvalidRequest, NotStarted
from duebell.logs import log
from duebell.wire import answers, requests
from duebell_storage.protocol import History
from duebell_storage.records import UNCONFIRMED, Event, QueueSettings, State

WHAT_TO_DO = "run `duebell confirm intact` if it lost nothing, or `duebell confirm lost` if it may have"
_LOOKS_UNSENT = (State.SCHEDULED, State.LEASED, State.DEAD)


def hold_if_unknown(turn: Turn) -> None:
    if (shared := turn.store.shared) is None:
        return
    if shared.history is History.UNKNOWN:
        # The hold also covers once queues that are made during it, since the database may have lost those.
        unheld = [queue for queue in _once_queues(turn) if not turn.is_held(queue)]
        for queue in unheld:
            audit.record(turn, queue, "the daemon", "hold")
        if unheld:
            turn.store.stage_queue(UNCONFIRMED, QueueSettings(paused=True))
    if held := _held_queues(turn):
        log.error(f"the database may have been replaced, so once queues are held: {WHAT_TO_DO}", queues=held)


def check_change(queue: str, before: Mapping[str, Event | None], after: Mapping[str, Event | None]) -> None:
    """An event that looks unsent may have been sent. Refuse what a recovery could not put right."""
    for id, new in after.items():
        if (old := before.get(id)) is None or old.state not in _LOOKS_UNSENT:
            continue
        if new is None or new.state in (State.DISPATCHING, State.CANCELLED):
            raise NotStarted(refusal(queue))
        if new.payload != old.payload and new.state is not State.TOMBSTONE:
            raise NotStarted(refusal(queue))


def refusal(queue: str) -> str:
    return f"queue {queue} is held, because the database may have been replaced: {WHAT_TO_DO}"


async def confirm(call: Call, request: requests.Confirm) -> answers.Confirmed:
    finding = "lost" if request.lost else "intact"

    async def step(turn: Turn) -> list[str]:
        if (shared := turn.store.shared) is None or not (held := _held_queues(turn)):
            raise InvalidRequest("no queue is held, so there is nothing to confirm")
        for queue in held:
            audit.record(turn, queue, call.by, "confirm", finding=finding)
            # Storing its settings again wakes its subscribers on the other daemons.
            turn.store.stage_queue(queue, turn.store.queues[queue])
            turn.touched[queue] = None
        # Either answer writes this row, so of two that race, the second is undone and sees the first.
        turn.store.stage_queue(UNCONFIRMED, QueueSettings(paused=request.lost))
        if request.lost:
            await shared.mark_lost("")
        return held

    queues = await call.actor.ask(Command(None, step))
    log.info("the database was confirmed", finding=finding, queues=queues, by=call.by)
    return answers.Confirmed(queues)


def _once_queues(turn: Turn) -> list[str]:
    return sorted(queue for queue, settings in turn.store.queues.items() if settings.once)


def _held_queues(turn: Turn) -> list[str]:
    return list(filter(turn.is_held, _once_queues(turn)))
