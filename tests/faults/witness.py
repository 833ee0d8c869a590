"""Loads a daemon that is about to be harmed, remembers every answer, and afterwards looks for each."""

from collections import Counter
from contextlib import suppress
from itertools import count

import anyio

import duebell
from tests.support.engine import background_tasks

CONFIG = """
defaults = { lease = "2s", max_attempts = 1000 }
storage = { heap_events = 500, fold_bytes = 300000 }
"""
"""A fold is nearly always under way."""

_ANY = frozenset(("scheduled", "leased", "done"))
_SCHEDULED, _CANCELLED, _DONE = (frozenset([state]) for state in ("scheduled", "cancelled", "done"))
_EITHER = _SCHEDULED | _CANCELLED


class Witness:
    def __init__(self):
        self.answered = 0
        self.lost = Counter()
        self._allowed = {}
        self._numbers = count()

    async def load_until(self, connecting, answers, harm):
        """`harm` comes after this many more answered writes, while others are on their way."""
        goal = self.answered + answers
        async with connecting as bell, background_tasks() as tasks:
            for work in (self._produce, self._produce, self._consume):
                tasks.start_soon(self._repeat, work, bell.queue("q"))
            with anyio.fail_after(300):
                while self.answered < goal:
                    await anyio.sleep(0.002)
            harm()

    async def look_for_everything(self, connecting):
        missing, cursor = dict(self._allowed), None
        async with connecting as bell:
            while True:
                page = await bell.queue("q").list_events(limit=5000, cursor=cursor)
                self.lost.update(
                    "changes"
                    for event in page.events
                    if event.state not in missing.pop(event.id, [event.state])
                )
                if (cursor := page.cursor) is None:
                    break
        self.lost.update("schedules" for _ in missing)
        return self.lost.total()

    async def _repeat(self, work, queue):
        while True:
            with suppress(duebell.Unavailable):
                await work(queue)
            await anyio.lowlevel.checkpoint()

    async def _produce(self, queue):
        now, later = ([f"e{next(self._numbers)}" for _ in range(10)] for _ in range(2))
        events = [{"id": id, "delay_ms": 0, "payload": "x" * 100} for id in now]
        events += [
            {"id": id, "delay": "9d", "payload": "x" * (2000 if id == later[0] else 100)} for id in later
        ]
        await queue.schedule_many(events)
        self._allowed |= {id: _ANY for id in now if id not in self._allowed} | dict.fromkeys(
            later, _SCHEDULED
        )
        self.answered += len(events)
        self._allowed[later[0]] = _EITHER
        assert await queue.cancel(later[0]) == "cancelled"
        self._allowed[later[0]] = _CANCELLED
        self.answered += 1

    async def _consume(self, queue):
        batch = await queue.claim(100, wait="100ms")
        self.lost.update("acks" for event in batch if self._allowed.get(event.id) is _DONE)
        acked = [result.id for result in await batch.ack() if result.outcome == "ok"]
        self._allowed |= dict.fromkeys(acked, _DONE)
        self.answered += len(acked)
