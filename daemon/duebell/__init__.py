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
    NotStarted,
    Permanent,
    QueueInUse,
    Retry,
    Snooze,
    TaskFailed,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from duebell.scheduler import RetryScheduler
from duebell.tasks.jobs import Job
from duebell.tasks.registry import Tasks
from duebell.tasks.running import TaskDelivery, current_delivery
from duebell.tasks.task import Task
from duebell.wire.answers import (
    Attempt,
    AuditEntry,
    AuditPage,
    Carrier,
    Event,
    Failing,
    Outcome,
    Page,
    QueueStatus,
    Result,
)
from duebell.wire.derived import (
    Deadline,
    DeadlinePage,
    DeadlineResult,
    PlannedReminder,
    Recurring,
    RecurringPage,
    RecurringResult,
)
from duebell.wire.forecasts import Forecast, Spike
from duebell.wire.groups import Group, GroupPage
from duebell.wire.payments import LedgerEntry, LedgerPage, PaymentRecords, Reconciliation
from duebell.wire.surveys import ErrorKind, Errors, Match
from duebell_storage.records import State

__all__ = [
    "Attempt",
    "AuditEntry",
    "AuditPage",
    "Batch",
    "Bell",
    "Carrier",
    "ConfigError",
    "Deadline",
    "DeadlinePage",
    "DeadlineResult",
    "Delivery",
    "DuebellError",
    "ErrorKind",
    "Errors",
    "Event",
    "Failing",
    "Forbidden",
    "Forecast",
    "Group",
    "GroupPage",
    "InvalidRequest",
    "Job",
    "LedgerEntry",
    "LedgerPage",
    "Match",
    "NotFound",
    "NotStarted",
    "Outcome",
    "Page",
    "PaymentRecords",
    "Permanent",
    "PlannedReminder",
    "Queue",
    "QueueInUse",
    "QueueStatus",
    "Reconciliation",
    "Recurring",
    "RecurringPage",
    "RecurringResult",
    "Result",
    "Retry",
    "RetryScheduler",
    "Snooze",
    "Spike",
    "State",
    "SyncBatch",
    "SyncBell",
    "SyncDelivery",
    "SyncQueue",
    "Task",
    "TaskDelivery",
    "TaskFailed",
    "Tasks",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "connect",
    "connect_sync",
    "current_delivery",
    "open",
]
