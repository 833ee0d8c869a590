"""The table of calls, from which the server makes its routes and the clients their requests."""

from dataclasses import dataclass
from typing import Any

from duebell.wire import requests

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
    repeatable: bool = False
    """Whether a client may send it again when it cannot know if the first one took effect."""

    @property
    def has_body(self) -> bool:
        """Otherwise its fields go in the query string."""
        return self.method in ("POST", "PUT")


_QUEUE = "/v1/queues/{queue}"

PUT = Operation("put", "PUT", _QUEUE + "/events/{id}", requests.NewEvent)
GET = Operation("get", "GET", _QUEUE + "/events/{id}", requests.Get, repeatable=True)
DELETE = Operation("delete", "DELETE", _QUEUE + "/events/{id}", requests.Delete)
SCHEDULE = Operation("schedule", "POST", _QUEUE + "/events", requests.Schedule)
LIST = Operation("page", "GET", _QUEUE + "/events", requests.List, repeatable=True)
CANCEL = Operation("cancel", "POST", _QUEUE + "/cancel", requests.Cancel)
RETRY = Operation("retry", "POST", _QUEUE + "/retry", requests.RetryDead)
READY = Operation("ready", "POST", _QUEUE + "/ready", requests.Ready)
CLAIM = Operation("claim", "POST", _QUEUE + "/claim", requests.Claim)
STREAM = Operation("stream", "GET", _QUEUE + "/stream", requests.Stream)
UNSUBSCRIBE = Operation("unsubscribe", "POST", _QUEUE + "/unsubscribe", requests.Unsubscribe)
ACK = Operation("ack", "POST", _QUEUE + "/ack", requests.Ack, repeatable=True)
FAIL = Operation("fail", "POST", _QUEUE + "/fail", requests.Fail, repeatable=True)
EXTEND = Operation("extend", "POST", _QUEUE + "/extend", requests.Extend, repeatable=True)
RELEASE = Operation("release", "POST", _QUEUE + "/release", requests.Release, repeatable=True)
BEGIN = Operation("begin", "POST", _QUEUE + "/begin", requests.Begin, repeatable=True)
DOUBTS = Operation("doubts", "POST", _QUEUE + "/doubts", requests.Doubts, repeatable=True)
RESOLVE = Operation("resolve", "POST", _QUEUE + "/resolve", requests.Resolve)
LEDGER = Operation("ledger", "GET", _QUEUE + "/ledger", requests.Ledger, repeatable=True)
PAUSE = Operation("pause", "POST", _QUEUE + "/pause", requests.Nothing, repeatable=True)
RESUME = Operation("resume", "POST", _QUEUE + "/resume", requests.Nothing, repeatable=True)
STATUS = Operation("status", "GET", _QUEUE, requests.Nothing, repeatable=True)
QUEUES = Operation("queues", "GET", "/v1/queues", requests.Nothing, repeatable=True)

# The server tries routes in this order, so the busiest come first.
OPERATIONS = (
    *(SCHEDULE, ACK, CLAIM, BEGIN, PUT, GET, DELETE, FAIL, EXTEND, RELEASE, READY, CANCEL),
    *(DOUBTS, RESOLVE, LEDGER, LIST, RETRY, STREAM, UNSUBSCRIBE, PAUSE, RESUME, STATUS, QUEUES),
)
