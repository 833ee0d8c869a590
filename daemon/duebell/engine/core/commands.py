"""The stage of a turn that runs commands."""

from collections import defaultdict
from collections.abc import Container
from itertools import filterfalse

from duebell.engine.core import setup
from duebell.engine.core.inbox import Command, Lane, Taken
from duebell.engine.core.turn import Turn
from duebell.errors import NoSuchQueue, NotStarted, Unavailable

_FEW_IDS = 16
"""The events of a command that names more are loaded only when it is sure to run, and are charged to it."""


async def run_commands(turn: Turn, lane: Lane, taken: Taken, suspended: Container[str], *, most: int) -> None:
    """Adds to `taken` the commands that this turn must answer."""
    queues = turn.store.queues
    lane.release(lambda queue: queue not in queues or not queues[queue].is_changing or queue in suspended)
    if not (commands := lane.take(most)):
        return
    first = len(taken)
    taken += [(lane, command) for command in commands]
    turn.working_on = None
    await _load_named_events(turn, commands)
    turn.renew_allowance()
    ran: dict[Command[object], None] = {}
    for command in commands:
        # After a large change, what waited for it gets a turn before the next such change can begin.
        gives_way = command.can_wait and command.queue in turn.just_changed
        if not (turn.is_full or gives_way or _is_held_up(turn, command)):
            turn.working_on, work = command, turn.work
            await _run(turn, command)
            if command.queue in queues:
                lane.note_cost(command, turn.work - work)
            ran[command] = None
    # The rest stay in `taken` until here, so that an exception above cannot lose them.
    if len(ran) == len(commands):
        return
    taken[first:] = [(lane, command) for command in ran]
    for command in filterfalse(ran.__contains__, commands):
        if command.queue is None or not _is_held_up(turn, command):
            lane.put_back(command)
        elif command.queue in suspended:
            command.reply(NotStarted(f"queue {command.queue} cannot finish a change: the log has the cause"))
            lane.forget(command)
        else:
            lane.hold(command.queue, command)


async def _load_named_events(turn: Turn, commands: list[Command[object]]) -> None:
    """One read for each queue serves all the small commands. Queues are created here on first use."""
    named: defaultdict[str, list[str]] = defaultdict(list)
    queues = turn.store.queues
    for command in commands:
        if (queue := command.queue) is None:
            continue
        may_create = command.creates_queue and not command.is_dry_run and turn.config.auto_create_queues
        if may_create and queue not in queues:
            setup.create_on_demand(turn, queue)
        if turn.exists(queue) and not _is_held_up(turn, command) and len(command.ids) <= _FEW_IDS:
            named[queue] += command.ids
    for queue, ids in named.items():
        await turn.load(queue, ids)


def _is_held_up(turn: Turn, command: Command[object]) -> bool:
    settings = None if command.queue is None else turn.store.queues.get(command.queue)
    if settings is not None and settings.is_deleting:
        return command.creates_queue  # It waits to make the queue again. To the others it is gone.
    return settings is not None and settings.is_changing and not command.answers_for_leases


async def _run(turn: Turn, command: Command[object]) -> None:
    queue = command.queue
    if queue is None:
        await command.execute(turn)
    elif not turn.exists(queue) and not (command.is_dry_run and turn.config.auto_create_queues):
        why = ", and auto_create_queues is off: name it in the config" * command.creates_queue
        command.reply(NoSuchQueue(f"there is no queue named {queue}{why}"))
    elif queue in turn.store.queues and turn.has_config_mismatch(queue):
        command.reply(Unavailable(f"this daemon's config does not say what kind of queue {queue} is"))
    else:
        if len(command.ids) > _FEW_IDS and queue in turn.store.queues:
            await turn.load(queue, command.ids)
        await command.execute(turn)
