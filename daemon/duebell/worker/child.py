"""A child of `duebell worker --processes`. It runs what its parent sends, and never reaches the daemon."""

import asyncio
import os
import signal
import socket
import sys

from duebell.tasks.registry import Tasks
from duebell.tasks.running import Attempt, Report, logger, message_of
from duebell.worker.channel import Channel, Order, Reply, Setup
from duebell.worker.loading import load
from duebell.worker.threads import Threads

_UNKNOWN_WAIT_MS = 5000


async def _serve(channel: Channel, tasks: Tasks, threads: Threads) -> None:
    running: set[asyncio.Task[None]] = set()

    async def run(order: Order) -> None:
        message = message_of(order.delivery)
        if (definition := tasks._definitions.get(message.task)) is None:
            logger.warning("task %r is gone from the code since the worker started: restart it", message.task)
            channel.send(Reply(order.number, Report("release", wait_ms=_UNKNOWN_WAIT_MS)))
            return
        attempt = Attempt(definition, tasks._hooks, order.delivery, message)
        channel.send(Reply(order.number, await threads.run(attempt)))

    channel.send(True)
    while (order := await channel.receive(Order)) is not None:
        running.add(task := asyncio.create_task(run(order)))
        task.add_done_callback(running.discard)
    if running:
        os.killpg(0, signal.SIGKILL)  # The parent has died, and another worker will get these events.
    channel.close()


def main() -> None:
    # A service manager may signal every process, and only the parent knows when the grace has ended.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    end = socket.socket(fileno=int(sys.argv[1]))
    end.set_inheritable(False)
    with asyncio.Runner() as runner:
        channel = runner.run(Channel.open(end))
        if (setup := runner.run(channel.receive(Setup))) is not None:
            sys.path[:] = setup.path
            tasks = load(setup.target)  # Outside the loop, where an application expects to be imported.
            runner.run(_serve(channel, tasks, Threads(setup.concurrency, warns_of_timeouts=False)))


if __name__ == "__main__":
    main()
