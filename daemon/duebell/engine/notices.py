"""Telling a queue's `notify_queue` of events that need a person, in the commit that makes them so."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from duebell.engine.turn import Turn
from duebell.rules import scheduling
from duebell.wire.answers import Outcome
from duebell_storage.records import MAX_TIME_MS, Event, State


@dataclass(frozen=True)
class _Notice:
    queue: str
    about: str
    reason: str
    delay_ms: int | None
    """None takes it back, if it is still waiting."""

    @property
    def id(self) -> str:
        return f"{self.about}.{self.queue}.{self.reason}"


async def send_notices(turn: Turn) -> None:
    def rule(stored: Event | None, notice: _Notice) -> tuple[Event | None, Outcome]:
        waits = stored is not None and stored.state is State.SCHEDULED and not stored.attempt
        if notice.delay_ms is None:
            return None if waits else stored, Outcome.OK
        if waits:
            return stored, Outcome.EXISTS
        payload = msgspec.json.encode({"queue": notice.queue, "id": notice.about, "reason": notice.reason})
        due_ms = min(turn.now.wall_ms + notice.delay_ms, MAX_TIME_MS)
        fresh = Event(notice.id, State.SCHEDULED, due_ms, turn.random.randbytes(16).hex(), payload.decode())
        return scheduling.schedule(stored, fresh, if_absent=False)

    for queue, changes in list(turn.watched.items()):
        target, delay_ms = turn.policy(queue).notify_queue, turn.policy(queue).notify_after_ms
        notices = [
            _Notice(queue, new.id, *due) for old, new in changes for due in _reasons(old, new, delay_ms)
        ]
        if notices and target is not None:
            await turn.load(target, [notice.id for notice in notices])
            turn.apply(target, notices, rule)


def _reasons(old: Event, new: Event, delay_ms: int) -> Iterator[tuple[str, int | None]]:
    if new.state is State.DEAD:
        yield "dead", 0
    if old.gate is None or new.gate is None:
        return
    if new.state is State.DONE and new.gate.cancel_requested:
        yield "done_despite_cancel", 0
    if new.state is State.IN_DOUBT:
        yield "in_doubt", delay_ms
    elif old.gate.maybe_sent and (new.state is State.SETTLING or not new.gate.maybe_sent):
        yield "in_doubt", None
