"""The table of calls, from which the server makes its routes and the clients their requests."""

from dataclasses import dataclass
from typing import Any, Literal

from duebell.wire import derived, requests

Scope = Literal["read", "schedule", "consume", "admin"]

SUBSCRIPTION_HEADER = "duebell-subscription"
HEARTBEAT_S = 15
"""The longest silence on a stream."""


@dataclass(frozen=True)
class Operation:
    name: str
    """The engine's method."""
    method: str
    path: str
    request: type[Any]
    scope: Scope | None
    """What the caller's token needs. With None, any will do."""
    repeatable: bool = False
    """Whether a client may send it again when it cannot know if the first one took effect."""
    audited: bool = False
    """The engine's method is also told who calls."""

    @property
    def has_body(self) -> bool:
        """Otherwise its fields go in the query string."""
        return self.method in ("POST", "PUT")


_QUEUE = "/v1/queues/{queue}"

PUT = Operation("put", "PUT", _QUEUE + "/events/{id}", requests.NewEvent, "schedule")
GET = Operation("get", "GET", _QUEUE + "/events/{id}", requests.Get, "read", repeatable=True)
DELETE = Operation("delete", "DELETE", _QUEUE + "/events/{id}", requests.Delete, "schedule")
SCHEDULE = Operation("schedule", "POST", _QUEUE + "/events", requests.Schedule, "schedule")
LIST = Operation("page", "GET", _QUEUE + "/events", requests.List, "read", repeatable=True)
CANCEL = Operation("cancel", "POST", _QUEUE + "/cancel", requests.Cancel, "schedule")
RETRY = Operation("retry", "POST", _QUEUE + "/retry", requests.RetryDead, "admin", audited=True)
READY = Operation("ready", "POST", _QUEUE + "/ready", requests.Ready, "consume")
CLAIM = Operation("claim", "POST", _QUEUE + "/claim", requests.Claim, "consume")
STREAM = Operation("stream", "GET", _QUEUE + "/stream", requests.Stream, "consume")
UNSUBSCRIBE = Operation("unsubscribe", "POST", _QUEUE + "/unsubscribe", requests.Unsubscribe, "consume")
ACK = Operation("ack", "POST", _QUEUE + "/ack", requests.Ack, "consume", repeatable=True)
FAIL = Operation("fail", "POST", _QUEUE + "/fail", requests.Fail, "consume", repeatable=True)
EXTEND = Operation("extend", "POST", _QUEUE + "/extend", requests.Extend, "consume", repeatable=True)
RELEASE = Operation("release", "POST", _QUEUE + "/release", requests.Release, "consume", repeatable=True)
BEGIN = Operation("begin", "POST", _QUEUE + "/begin", requests.Begin, "consume", repeatable=True)
DOUBTS = Operation("doubts", "POST", _QUEUE + "/doubts", requests.Doubts, "consume", repeatable=True)
RESOLVE = Operation("resolve", "POST", _QUEUE + "/resolve", requests.Resolve, "consume", audited=True)
LEDGER = Operation("ledger", "GET", _QUEUE + "/ledger", requests.Period, "read", repeatable=True)
AUDIT = Operation("audit", "GET", _QUEUE + "/audit", requests.Period, "read", repeatable=True)
PAUSE = Operation(
    "pause", "POST", _QUEUE + "/pause", requests.Nothing, "admin", repeatable=True, audited=True
)
RESUME = Operation(
    "resume", "POST", _QUEUE + "/resume", requests.Nothing, "admin", repeatable=True, audited=True
)
STATUS = Operation("status", "GET", _QUEUE, requests.Nothing, None, repeatable=True)
QUEUES = Operation("queues", "GET", "/v1/queues", requests.Nothing, None, repeatable=True)
BACKUP = Operation("backup", "GET", "/v1/backup", requests.Nothing, "admin")

_DEADLINES, _RECURRING = _QUEUE + "/deadlines", _QUEUE + "/recurring"

SET_DEADLINE = Operation("set_deadline", "PUT", _DEADLINES + "/{id}", derived.NewDeadline, "schedule")
SET_DEADLINES = Operation("set_deadlines", "POST", _DEADLINES, derived.SetDeadlines, "schedule")
DELETE_DEADLINE = Operation(
    "delete_deadline", "DELETE", _DEADLINES + "/{id}", derived.DeleteDeadline, "schedule"
)
GET_DEADLINE = Operation("get_deadline", "GET", _DEADLINES + "/{id}", derived.Named, "read", repeatable=True)
LIST_DEADLINES = Operation("list_deadlines", "GET", _DEADLINES, requests.Period, "read", repeatable=True)
SET_RECURRING = Operation("set_recurring", "PUT", _RECURRING + "/{id}", derived.NewRecurring, "schedule")
DELETE_RECURRING = Operation("delete_recurring", "DELETE", _RECURRING + "/{id}", derived.Named, "schedule")
GET_RECURRING = Operation(
    "get_recurring", "GET", _RECURRING + "/{id}", derived.Named, "read", repeatable=True
)
LIST_RECURRING = Operation("list_recurring", "GET", _RECURRING, requests.Period, "read", repeatable=True)

# The server tries routes in this order, so the busiest come first.
OPERATIONS = (
    *(SCHEDULE, ACK, CLAIM, BEGIN, PUT, GET, DELETE, FAIL, EXTEND, RELEASE, READY, CANCEL),
    *(
        DOUBTS,
        RESOLVE,
        LEDGER,
        AUDIT,
        LIST,
        RETRY,
        STREAM,
        UNSUBSCRIBE,
        PAUSE,
        RESUME,
        STATUS,
        QUEUES,
        BACKUP,
    ),
    *(SET_DEADLINE, SET_DEADLINES, DELETE_DEADLINE, GET_DEADLINE, LIST_DEADLINES),
    *(SET_RECURRING, DELETE_RECURRING, GET_RECURRING, LIST_RECURRING),
)
