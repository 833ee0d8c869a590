"""Bringing the stored queues into line with the config, and with the clock."""

from msgspec.structs import replace

from duebell.config import Config
from duebell.engine.turn import Turn
from duebell.errors import ConfigError
from duebell.logs import log
from duebell.times import show_duration
from duebell_storage.protocol import Store
from duebell_storage.records import ClockReading, QueueSettings

_LEAP_MS = 5 * 60_000
"""Wall time that gains this much on elapsed time has leapt."""
_LONGEST_OUTAGE_MS = 366 * 86_400_000
"""Across a restart a leap looks like an outage, and can only be told by its size."""


def create_queues(store: Store, config: Config) -> None:
    """Raises before it stages anything, if the config disagrees with what is stored."""
    for queue, settings in store.queues.items():
        if settings.once and not config.policy(queue).once:
            raise ConfigError(
                f"queues.{queue}.once: this is stored as a once queue, so the config must say true"
            )
        if config.policy(queue).once and not settings.once:
            raise ConfigError(
                f"queues.{queue}.once: this is stored as an ordinary queue: choose another name"
            )
    for queue in sorted(config.queues.keys() - store.queues.keys()):
        store.stage_queue(queue, QueueSettings(once=config.policy(queue).once))


def hold_if_the_clock_leapt(turn: Turn, last: ClockReading | None, *, across_restart: bool) -> None:
    """Otherwise a wrong clock would send every future payment at once."""
    if last is None:
        return
    moved_ms, elapsed_ms = turn.now.wall_ms - last.wall_ms, turn.now.lease_ms - last.lease_ms
    if moved_ms < (_LONGEST_OUTAGE_MS if across_restart else elapsed_ms + _LEAP_MS):
        return
    for queue, settings in list(turn.store.queues.items()):
        if settings.once:
            turn.store.stage_queue(queue, replace(settings, paused=True, held_by_clock=True))
            turn.touched[queue] = None
            log.error("the clock leapt; paused until it is resumed", queue=queue, by=show_duration(moved_ms))
