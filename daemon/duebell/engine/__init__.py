"""The actor that owns all state, and the calls that reach it."""

from duebell.engine.engine import Engine, open_engine

__all__ = ["Engine", "open_engine"]
