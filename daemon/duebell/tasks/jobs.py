"""A task that has been enqueued."""

import math
import time
from datetime import timedelta
from typing import Generic, TypeVar

import anyio

from duebell.client import under_test
from duebell.client.encoding import Duration, seconds
from duebell.errors import NotFound, TaskFailed
from duebell.tasks.link import Link
from duebell.tasks.signatures import Signature
from duebell.wire.answers import Event, Outcome
from duebell_storage.records import State

R = TypeVar("R")

_LONGEST_WAIT_S = 50
"""For one request. Proxies often cut one that is silent for a minute."""
_ENDED = (State.DONE, State.DEAD, State.CANCELLED, State.TOMBSTONE)


class Job(Generic[R]):
    """`outcome` is that of its schedule. It is None after an outbox, and from `Task.job`."""

    def __init__(
        self, link: Link, signature: Signature, queue: str, id: str, outcome: Outcome | None = None
    ) -> None:
        self.id = id
        self.queue = queue
        self.outcome = outcome
        self._link = link
        self._signature = signature

    def __repr__(self) -> str:
        return f"Job({self.id!r}, queue={self.queue!r})"

    def get(self) -> Event | None:
        """Its event as it is now, with its state and attempts."""
        return self._link.bell.queue(self.queue).get(self.id)

    def result(self, timeout: float | Duration | None = None) -> R:
        """Wait until it is done. Raises `TaskFailed` if it is dead or cancelled, and else `TimeoutError`."""
        queue, until = self._link.bell.queue(self.queue), _end_of(timeout)
        event = queue.get(self.id)
        while wait := self._next_wait(event, until):
            event = queue.get(self.id, wait=wait)
        return self._result_of(event)

    def cancel(self) -> Outcome:
        """As `Queue.cancel`. A task that is running is not stopped."""
        return self._link.bell.queue(self.queue).cancel(self.id)

    async def aget(self) -> Event | None:
        return await anyio.to_thread.run_sync(self.get)

    async def aresult(self, timeout: float | Duration | None = None) -> R:
        if under_test.engine:
            return self.result(timeout)
        async with self._link.connect() as bell:  # A wait needs a connection to itself anyway.
            queue, until = bell.queue(self.queue), _end_of(timeout)
            event = await queue.get(self.id)
            while wait := self._next_wait(event, until):
                event = await queue.get(self.id, wait=wait)
        return self._result_of(event)

    async def acancel(self) -> Outcome:
        return await anyio.to_thread.run_sync(self.cancel)

    def _next_wait(self, event: Event | None, until: float) -> timedelta | None:
        if event is None and self.outcome is not None:
            raise NotFound(f"job {self.id} is gone from queue {self.queue}: its retention has passed")
        if (event and event.state in _ENDED) or (left_s := until - time.monotonic()) <= 0:
            return None
        return timedelta(seconds=min(left_s, _LONGEST_WAIT_S))

    def _result_of(self, event: Event | None) -> R:
        if event is None or event.state not in _ENDED:
            hint = "; in a test, `advance` runs it" if under_test.engine else ""
            state = f"is still {event.state}" if event else f"has not reached queue {self.queue}"
            raise TimeoutError(f"job {self.id} {state}{hint}")
        if event.state is State.TOMBSTONE:
            raise NotFound(f"job {self.id} has ended, and its retention has passed")
        if event.state is not State.DONE:
            raise TaskFailed(f"job {self.id} is {event.state}" + (f": {event.error}" if event.error else ""))
        result: R = self._signature.read_result(event.result_json)
        return result


def _end_of(timeout: float | Duration | None) -> float:
    """In a test nothing happens unless the test advances time, so there is no use in waiting."""
    if under_test.engine or timeout == 0:
        return -math.inf
    return math.inf if timeout is None else time.monotonic() + seconds("timeout", timeout)
