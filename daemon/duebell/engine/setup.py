"""Bringing the stored queues into line with the config, and with the clock."""

from collections.abc import Mapping

from msgspec.structs import replace

from duebell.config import Config
from duebell.engine.restoring import paused_for_restore
from duebell.engine.turn import Turn
from duebell.errors import ConfigError
from duebell.logs import log
from duebell.times import show_duration
from duebell_storage.protocol import Store
from duebell_storage.records import RESTORED, ClockReading, QueueSettings

_LEAP_MS = 5 * 60_000
"""Wall time that gains this much on elapsed time has leapt."""
_LONGEST_OUTAGE_MS = 366 * 86_400_000
"""Across a restart a leap looks like an outage, and can only be told by its size."""


def check_against(queues: Mapping[str, QueueSettings], config: Config) -> None:
    for queue, settings in queues.items():
        for key in ("once", "payments"):
            if (stored := getattr(settings, key)) != getattr(config.policy(queue), key):
                raise ConfigError(
                    f"queues.{queue}.{key}: this is stored as {str(stored).lower()} and never changes: "
                    "say so in the config, or use a queue of another name"
                )


def create_queues(store: Store, config: Config) -> None:
    was_restored = store.queues.get(RESTORED, QueueSettings()).paused_for_restore
    for queue in sorted(config.queues.keys() - store.queues.keys()):
        settings = settings_of(queue, config)
        # A once queue that the backup lacks may have been made, and used, since.
        store.stage_queue(queue, paused_for_restore(settings) if was_restored and settings.once else settings)
    if was_restored:
        store.stage_queue(RESTORED, QueueSettings())


def settings_of(queue: str, config: Config) -> QueueSettings:
    policy = config.policy(queue)
    return QueueSettings(paused=config.start_paused, once=policy.once, payments=policy.payments)


def hold_if_the_clock_leapt(turn: Turn, last: ClockReading | None, elapsed_ms: int | None) -> None:
    """Otherwise a wrong clock would send every future payment at once. None stands for a restart."""
    if last is None:
        return
    moved_ms = turn.now.wall_ms - last.wall_ms
    if moved_ms < (_LONGEST_OUTAGE_MS if elapsed_ms is None else elapsed_ms + _LEAP_MS):
        return
    for queue, settings in list(turn.store.queues.items()):
        if settings.once:
            turn.store.stage_queue(queue, replace(settings, paused=True, paused_for_clock=True))
            turn.touched[queue] = None
            log.error("the clock leapt; paused until it is resumed", queue=queue, by=show_duration(moved_ms))
