"""Bringing the stored queues into line with the config."""

from collections.abc import Mapping

from msgspec.structs import replace

from duebell.config import Config
from duebell.engine.core.turn import Turn
from duebell.errors import ConfigError
from duebell_storage.groups import groups_of
from duebell_storage.protocol import Store
from duebell_storage.records import PENDING, RESTORED, QueueSettings, State


def check_against(queues: Mapping[str, QueueSettings], config: Config) -> None:
    for queue, settings in queues.items():
        for key in ("once", "payments"):
            if (stored := getattr(settings, key)) != getattr(config.policy(queue), key):
                raise ConfigError(
                    f"queues.{queue}.{key}: this is stored as {str(stored).lower()} and never changes: "
                    "say so in the config, or use a queue of another name"
                )


def check_groups(queue: str, stored: QueueSettings, counts: Mapping[State, int], config: Config) -> None:
    asked = _with_groups(stored, queue, config)
    if asked != stored and (pending := sum(counts.get(s, 0) for s in PENDING)):
        raise ConfigError(
            f"queues.{queue}.groups: the queue is stored with {_kind(stored)}, and the config gives it "
            f"{_kind(asked)}. That can change only while it has no pending events. It has {pending:,}: "
            f"under the old config, let them finish, or {how_to_empty(queue)}"
        )


def how_to_empty(queue: str) -> str:
    return f"delete any recurring events and run `duebell cancel {queue} --all`"


async def change_groups(store: Store, config: Config) -> None:
    kept = {queue: settings for queue, settings in store.queues.items() if not settings.is_deleting}
    changed = {q: new for q, old in kept.items() if (new := _with_groups(old, q, config)) != old}
    if changed and store.shared is not None:
        await store.shared.exclude_others()  # Another daemon could be adding an event under the old setting.
    for queue in changed:
        await store.refresh(queue)
        check_groups(queue, store.queues[queue], store.counts(queue), config)
    for queue, settings in changed.items():
        store.stage_queue(queue, settings)


def create_queues(store: Store, config: Config) -> None:
    was_restored = store.queues.get(RESTORED, QueueSettings()).paused_for_restore
    for queue in sorted(config.queues.keys() - store.queues.keys()):
        settings = settings_of(queue, config)
        # A once queue that the backup lacks may have been made, and used, since.
        store.stage_queue(queue, paused_for_restore(settings) if was_restored and settings.once else settings)
    for queue in [queue for queue, settings in store.queues.items() if settings.has_groups]:
        if groups_of(queue) not in store.queues:
            store.stage_queue(groups_of(queue), QueueSettings())
    if was_restored:
        store.stage_queue(RESTORED, QueueSettings())


def create_if_named(turn: Turn, queue: str) -> None:
    """After a deletion. The config may have been reloaded since, or be another than the deleting daemon's."""
    if queue in turn.config.queues and queue not in turn.store.queues:
        create_on_demand(turn, queue)


def create_on_demand(turn: Turn, queue: str) -> None:
    turn.store.stage_queue(queue, settings := settings_of(queue, turn.config))
    if settings.has_groups:
        turn.store.stage_queue(groups_of(queue), QueueSettings())


def settings_of(queue: str, config: Config) -> QueueSettings:
    policy = config.policy(queue)
    settings = QueueSettings(paused=config.start_paused, once=policy.once, payments=policy.payments)
    return _with_groups(settings, queue, config)


def paused_for_restore(settings: QueueSettings) -> QueueSettings:
    return replace(settings, paused=True, paused_for_restore=True)


def _kind(settings: QueueSettings) -> str:
    return (
        "ordered groups" if settings.ordered else "unordered groups" if settings.has_groups else "no groups"
    )


def _with_groups(settings: QueueSettings, queue: str, config: Config) -> QueueSettings:
    groups = config.policy(queue).groups
    return replace(settings, has_groups=groups is not None, ordered=groups is not None and groups.ordered)
