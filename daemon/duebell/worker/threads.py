"""Running tasks in this process: an `async def` on the event loop, and a `def` in a thread."""

import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor

from duebell.tasks.running import Attempt, Report, logger


class Threads:
    def __init__(self, concurrency: int, *, warns_of_timeouts: bool = True) -> None:
        self.capacity = concurrency
        self.has_abandoned = False
        """Whether a task still runs although its event was given back. Only an exit can stop it."""
        self._warns_of_timeouts = warns_of_timeouts
        self._threads = ThreadPoolExecutor(concurrency, thread_name_prefix="duebell-task")

    async def run(self, attempt: Attempt) -> Report:
        """A thread keeps its event past the timeout, so that the task is never run beside itself."""
        if attempt.task.is_async:
            return await attempt.acall()
        loop, warning = asyncio.get_running_loop(), None
        if attempt.task.timeout_s and self._warns_of_timeouts:
            warning = loop.call_later(attempt.task.timeout_s, _warn_of_timeout, attempt)
        try:
            return await loop.run_in_executor(self._threads, contextvars.copy_context().run, attempt.call)
        except asyncio.CancelledError:
            self.has_abandoned = True
            raise
        finally:
            if warning is not None:
                warning.cancel()


def _warn_of_timeout(attempt: Attempt) -> None:
    logger.error(
        "%s has passed its timeout of %g s, and runs on: only with --processes can it be killed",
        attempt,
        attempt.task.timeout_s,
    )
