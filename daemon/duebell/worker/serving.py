"""Taking tasks from the queues, having them run, and answering for them."""

import math
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial
from typing import Protocol, TypeVar

import anyio

from duebell.client.bell import Bell
from duebell.client.deliveries import Delivery
from duebell.errors import NotFound, Permanent, Snooze, Unavailable
from duebell.tasks.recurring import Recurrences
from duebell.tasks.registry import Tasks
from duebell.tasks.running import Attempt, Report, logger, message_of
from duebell.wire.answers import Outcome
from duebell_storage.tasks import task_group

T = TypeVar("T")

_PAUSE_S = 0.25
_WAIT_FOR_A_SLOT_S = 1
"""After this long an event is given back, since another worker may be idle."""
_LONGEST_SNOOZE_S = 60
_MOST_UNKNOWN_NAMES = 1000


class Runner(Protocol):
    capacity: int

    async def run(self, attempt: Attempt) -> Report: ...


class Worker:
    """Cancelling `serve` takes no more tasks, and waits for those that run, until `give_back`."""

    def __init__(self, tasks: Tasks, queues: tuple[str, ...], runner: Runner) -> None:
        self._tasks = tasks
        self._queues = queues
        self._runner = runner
        self._slots = anyio.Semaphore(runner.capacity, fast_acquire=True)
        self._running: set[anyio.CancelScope] = set()
        self._unknown: dict[str, tuple[float, float]] = {}
        """For each name that no task here has: when it was first met, and when it was last logged."""

    @property
    def running(self) -> int:
        return len(self._running)

    async def serve(self, bell: Bell, on_ready: Callable[[], None]) -> None:
        recurrences = Recurrences(bell, self._tasks)
        await _patiently(recurrences.start)
        are_once = {name: await _patiently(partial(_is_once, bell, name)) for name in self._queues}
        async with task_group() as group:
            group.start_soon(recurrences.keep, self._queues)
            for name, is_once in are_once.items():
                consume = partial(
                    bell.queue(name).consume, concurrency=self._runner.capacity, timeout=math.inf
                )
                group.start_soon(consume, partial(self._handle, is_once=is_once))
            on_ready()

    def give_back(self) -> None:
        for scope in self._running:
            scope.cancel()

    async def _handle(self, delivery: Delivery, *, is_once: bool) -> None:
        attempt = self._attempt(delivery)
        await self._take_a_slot()
        scope = anyio.CancelScope(shield=True)
        self._running.add(scope)
        try:
            with scope:
                if not is_once or await _patiently(delivery.begin) is Outcome.OK:
                    report = await self._runner.run(attempt)
                    await _patiently(partial(report.send, delivery, is_once=is_once))
                return
        finally:
            self._running.remove(scope)
            self._slots.release()
        logger.warning("%s did not end within the grace, and is given back", attempt)
        await anyio.lowlevel.checkpoint()  # `consume` is cancelled by now, and releases the event.

    def _attempt(self, delivery: Delivery) -> Attempt:
        try:
            message = message_of(delivery)
        except Permanent as error:
            logger.error("event %s of queue %s is dead: %s", delivery.id, delivery.queue, error)
            raise
        if (task := self._tasks._definitions.get(message.task)) is None:
            raise Snooze(self._wait_for_unknown(message.task[:200], delivery))
        return Attempt(task, self._tasks._hooks, delivery, message)

    def _wait_for_unknown(self, name: str, delivery: Delivery) -> timedelta:
        """It is short at first, since a newer worker is probably starting."""
        now = time.monotonic()
        if len(self._unknown) >= _MOST_UNKNOWN_NAMES:
            self._unknown.clear()
        met_at, logged_at = self._unknown.get(name, (now, -math.inf))
        if now >= logged_at + _LONGEST_SNOOZE_S:
            logger.warning(
                "task %r (id %s, queue %s) is not known here, and is left for another worker",
                *(name, delivery.id, delivery.queue),
            )
            logged_at = now
        self._unknown[name] = met_at, logged_at
        return timedelta(seconds=min(max(1, (now - met_at) / 10), _LONGEST_SNOOZE_S))

    async def _take_a_slot(self) -> None:
        try:
            self._slots.acquire_nowait()
        except anyio.WouldBlock:
            with anyio.move_on_after(_WAIT_FOR_A_SLOT_S):
                return await self._slots.acquire()
            raise Snooze("0s") from None


async def _is_once(bell: Bell, queue: str) -> bool:
    try:
        return (await bell.queue(queue).status()).once
    except NotFound:
        return False


async def _patiently(call: Callable[[], Awaitable[T]]) -> T:
    """For as long as the daemon is away."""
    has_warned = False
    while True:
        try:
            return await call()
        except Unavailable as error:
            if not has_warned:
                logger.warning("waiting for the daemon: %s", error)
            has_warned = True
            await anyio.sleep(_PAUSE_S)
