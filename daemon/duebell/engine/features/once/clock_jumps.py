"""Pausing once queues when the clock jumps, since a wrong clock would send every future payment at once."""

from msgspec.structs import replace

from duebell.engine.core.turn import Turn
from duebell.logs import log
from duebell.times import show_duration


def pause_once_queues(turn: Turn, moved_ms: int) -> None:
    for queue, settings in list(turn.store.queues.items()):
        if settings.once:
            turn.store.stage_queue(queue, replace(settings, paused=True, paused_for_clock=True))
            turn.touched[queue] = None
            log.error("the clock jumped; paused until it is resumed", queue=queue, by=show_duration(moved_ms))
