"""A real engine on a clock that your test moves. docs/testing.md describes it."""

from duebell.testing.blocking import SyncManualBell, open_sync
from duebell.testing.manual import ManualBell, open

__all__ = ["ManualBell", "SyncManualBell", "open", "open_sync"]
