"""The store that several daemons share, on PostgreSQL. docs/cluster.md describes it."""

from duebell_storage.cluster.opening import open_store
from duebell_storage.cluster.store import ClusterStore

__all__ = ["ClusterStore", "open_store"]
