"""Duebell holds events until they are due, then pushes them to consumers.

The names here, and in `duebell.outbox`, `.payments` and `.testing`, are the public interface.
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
from duebell.wire.derived import Deadline, DeadlineResult, Recurring, RecurringResult
from duebell.wire.forecasts import Forecast
from duebell_storage.records import State

__all__ = [
    "Batch",
    "Bell",
    "ConfigError",
    "Deadline",
    "DeadlineResult",
    "Delivery",
    "DuebellError",
    "Event",
    "Forbidden",
    "Forecast",
    "InvalidRequest",
    "NotFound",
    "Outcome",
    "Page",
    "Permanent",
    "Queue",
    "QueueStatus",
    "Recurring",
    "RecurringResult",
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
