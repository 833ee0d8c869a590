"""Scheduling inside your own database's transaction, so that a rollback drops the event."""

from duebell.outbox.relay import Relay
from duebell.outbox.writing import Outbox

__all__ = ["Outbox", "Relay"]
