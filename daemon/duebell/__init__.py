"""Duebell holds events until they are due, then pushes them to consumers.

The names here, in `duebell.payments` and in `duebell.testing` are the public interface. All else is internal.
"""

from duebell.client.bell import Bell, connect, open
from duebell.client.blocking import SyncBatch, SyncBell, SyncDelivery, SyncQueue, connect_sync
from duebell.client.deliveries import Batch, Delivery
from duebell.client.queue import Queue
from duebell.errors import (
    ConfigError,
    DuebellError,
    Forbidden,
    InvalidRequest,
    NotFound,
    Permanent,
    Retry,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from duebell.scheduler import RetryScheduler
from duebell.wire.answers import Event, Outcome, Page, QueueStatus, Result
from duebell_storage.records import State

__all__ = [
    "Batch",
    "Bell",
    "ConfigError",
    "Delivery",
    "DuebellError",
    "Event",
    "Forbidden",
    "InvalidRequest",
    "NotFound",
    "Outcome",
    "Page",
    "Permanent",
    "Queue",
    "QueueStatus",
    "Result",
    "Retry",
    "RetryScheduler",
    "State",
    "SyncBatch",
    "SyncBell",
    "SyncDelivery",
    "SyncQueue",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "connect",
    "connect_sync",
    "open",
]
