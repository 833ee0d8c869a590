"""The store that several daemons share, on PostgreSQL. docs/cluster.md describes it."""

from duebell_storage.cluster.store import ClusterStore, open_store

__all__ = ["ClusterStore", "open_store"]
