"""Bringing the stored queues into line with the config."""

from collections.abc import Mapping

from msgspec.structs import replace

from duebell.config import Config
from duebell.engine.core.turn import Turn
from duebell.errors import ConfigError
from duebell_storage.protocol import Store
from duebell_storage.records import RESTORED, QueueSettings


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


def create_if_named(turn: Turn, queue: str) -> None:
    """After a deletion. The config may have been reloaded since, or be another than the deleting daemon's."""
    if queue in turn.config.queues and queue not in turn.store.queues:
        turn.store.stage_queue(queue, settings_of(queue, turn.config))


def settings_of(queue: str, config: Config) -> QueueSettings:
    policy = config.policy(queue)
    return QueueSettings(paused=config.start_paused, once=policy.once, payments=policy.payments)


def paused_for_restore(settings: QueueSettings) -> QueueSettings:
    return replace(settings, paused=True, paused_for_restore=True)
