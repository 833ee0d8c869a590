"""The store for one machine: a heap in memory, a journal, and a table. docs/design.md describes it."""

from duebell_storage.embedded.store import EmbeddedStore, Sizes, open_store

__all__ = ["EmbeddedStore", "Sizes", "open_store"]
