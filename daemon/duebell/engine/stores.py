"""Opening the store that a config names."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from duebell.config import Config, read_secret
from duebell.errors import ConfigError
from duebell_storage import embedded
from duebell_storage.protocol import Store

if TYPE_CHECKING:
    from duebell_storage.cluster import ClusterStore
    from duebell_storage.cluster.dump import Dump

OnWait = Callable[[str], Awaitable[None]]
"""Is told, every few seconds, why the store cannot be opened yet."""


def address_of(config: Config) -> str | None:
    return config.store or (config.store_env and read_secret(config.store_env, "store_env"))


def open_store(
    folder: Path, config: Config, *, keeps_time: bool, on_wait: OnWait
) -> AbstractAsyncContextManager[Store]:
    if url := address_of(config):
        return cluster_store(url, keeps_time=keeps_time, on_wait=on_wait, folder=folder)
    return embedded.open_store(folder, config.storage)


def cluster_store(
    url: str, *, keeps_time: bool = True, on_wait: OnWait | None = None, folder: Path | None = None
) -> "AbstractAsyncContextManager[ClusterStore]":
    _check_usable(url)
    from duebell_storage.cluster import open_store

    return open_store(url, keeps_time=keeps_time, on_wait=on_wait, folder=folder)


def cluster_dump(url: str) -> "AbstractAsyncContextManager[Dump]":
    _check_usable(url)
    from duebell_storage.cluster.dump import open_dump

    return open_dump(url)


def _check_usable(url: str) -> None:
    if not url.startswith(("postgresql://", "postgres://")):
        raise ConfigError("store: expected an address that begins with postgresql://")
    try:
        import_module("duebell_storage.cluster")
    except ImportError:
        raise ConfigError("store: PostgreSQL needs its driver: pip install 'duebell[postgres]'") from None
