"""The table of calls. The server's routes, the clients' requests and `/openapi.json` are made from it."""

from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from duebell.wire import answers, derived, forecasts, groups, payments, requests, surveys

R = TypeVar("R")
A = TypeVar("A")
Scope = Literal["read", "schedule", "consume", "admin"]

SUBSCRIPTION_HEADER = "duebell-subscription"
HEARTBEAT_S = 15
"""The longest silence on a stream."""


@dataclass(frozen=True, eq=False)
class Operation(Generic[R, A]):
    name: str
    method: str
    path: str
    summary: str
    request: type[R]
    answer: type[A] | str
    """Its type; or its media type, if it is not JSON."""
    scope: Scope | None
    """What the caller's token needs. With None, any will do."""
    repeatable: bool
    """Whether a client may send it again when it cannot know if the first one took effect."""

    @property
    def has_body(self) -> bool:
        """Otherwise its fields go in the query string."""
        return self.method in ("POST", "PUT")

    @property
    def sent(self) -> type[Any]:
        """The request, less an id that goes in the path. Such a request is its base with the id added."""
        return self.request.__bases__[0] if self.has_body and "{id}" in self.path else self.request


AnyOperation = Operation[Any, Any]

OPERATIONS: list[AnyOperation] = []
"""The server tries routes in this order, so the busiest come first."""


def _call(
    route: str,
    name: str,
    summary: str,
    request: type[R],
    answer: type[A] | str,
    scope: Scope | None,
    *,
    repeatable: bool = False,
) -> Operation[R, A]:
    """In a route, "~" stands for a queue's path."""
    method, path = route.replace("~", "/v1/queues/{queue}").split()
    repeatable = repeatable or (method == "GET" and not isinstance(answer, str))
    OPERATIONS.append(operation := Operation(name, method, path, summary, request, answer, scope, repeatable))
    return operation


# fmt: off
SCHEDULE = _call("POST ~/events", "schedule", "Schedule events, in one commit",
                 requests.Schedule, answers.Results, "schedule")
ACK = _call("POST ~/ack", "ack", "Mark leased events as done",
            requests.Ack, answers.Results, "consume", repeatable=True)
CLAIM = _call("POST ~/claim", "claim", "Lease due events",
              requests.Claim, answers.Leases, "consume")
BEGIN = _call("POST ~/begin", "begin", "Record that a once event's effect is about to happen",
              requests.Begin, answers.Results, "consume", repeatable=True)
PUT = _call("PUT ~/events/{id}", "put", "Schedule or replace one event",
            requests.NewEvent, answers.Stored, "schedule")
GET = _call("GET ~/events/{id}", "get", "Read an event, or wait for it to finish",
            requests.Get, answers.Event, "read")
DELETE = _call("DELETE ~/events/{id}", "delete", "Cancel one event",
               requests.Delete, answers.Deleted, "schedule")
FAIL = _call("POST ~/fail", "fail", "Fail leased events, which are then retried or dead",
             requests.Fail, answers.Results, "consume", repeatable=True)
EXTEND = _call("POST ~/extend", "extend", "Extend leases",
               requests.Extend, answers.Results, "consume", repeatable=True)
RELEASE = _call("POST ~/release", "release", "Give leased events back without using an attempt",
                requests.Release, answers.Results, "consume", repeatable=True)
READY = _call("POST ~/ready", "ready", "Get-ready: return due events and mark them done",
              requests.Ready, answers.ReadyEvents, "consume")
CANCEL = _call("POST ~/cancel", "cancel", "Cancel events: by id, tag or group, or all",
               requests.Cancel, answers.Results, "schedule")
DOUBTS = _call("POST ~/doubts", "doubts", "Get the events that need a gateway lookup",
               requests.Doubts, answers.Doubts, "consume", repeatable=True)
RESOLVE = _call("POST ~/resolve", "resolve", "Say what a lookup at the gateway found",
                requests.Resolve, answers.Results, "consume")
LIST = _call("GET ~/events", "page", "List events, by due time and id",
             requests.List, answers.Page, "read")
RETRY = _call("POST ~/retry", "retry", "Give dead events a fresh budget of attempts",
              requests.RetryDead, answers.Results, "admin")
ERRORS = _call("GET ~/errors", "errors", "Count dead events by kind of error",
               surveys.ListErrors, surveys.ErrorPage, "read")
COUNT = _call("GET ~/count", "count", "Count the events of a tag, a group or a kind of error",
              surveys.Count, surveys.CountPage, "read")
RESCHEDULE = _call("POST ~/reschedule", "reschedule", "Move a scheduled event, and change nothing else",
                   requests.Reschedule, answers.Result, "admin")
AMEND = _call("POST ~/amend", "amend", "Change a once event that has had no effect, and give it a new key",
              requests.Amend, answers.Result, "schedule")
STREAM: AnyOperation = _call("GET ~/stream", "stream", "Receive batches as server-sent events",
                             requests.Stream, "text/event-stream", "consume")
UNSUBSCRIBE = _call("POST ~/unsubscribe", "unsubscribe", "End a stream after its last batch",
                    requests.Unsubscribe, answers.Empty, "consume")
RESIZE = _call("POST ~/resize", "resize", "Change how many events a stream may hold",
               requests.Resize, answers.Empty, "consume")

PAUSE = _call("POST ~/pause", "pause", "Stop delivering events",
              requests.Nothing, answers.QueueStatus, "admin", repeatable=True)
RESUME = _call("POST ~/resume", "resume", "Deliver events again",
               requests.Nothing, answers.QueueStatus, "admin", repeatable=True)
STATUS = _call("GET ~", "status", "Read a queue's counts, and why its events wait",
               requests.Nothing, answers.QueueStatus, None)
DELETE_QUEUE = _call("DELETE ~", "delete_queue", "Delete a queue, with all that belongs to it",
                     requests.DeleteQueue, answers.DeletedQueue, "admin")
FORECAST = _call("GET ~/forecast", "forecast", "See what falls due in the next hour, day or month",
                 forecasts.ForecastRequest, forecasts.Forecast, "read")
AUDIT = _call("GET ~/audit", "audit", "List what operators did",
              requests.Period, answers.AuditPage, "read")
LEDGER = _call("GET ~/ledger", "ledger", "List completed payments",
               requests.Period, payments.LedgerPage, "read")
GET_PAYMENT = _call("GET ~/payments/{id}", "get_payment", "Read a payment's refunds and ledger entries",
                    payments.NamedPayment, payments.PaymentRecords, "read")
LIST_REFUNDS = _call("GET ~/refunds", "list_refunds", "List the refunds that are in one state",
                     payments.ListRefunds, answers.Page, "read")
GET_RECONCILIATION = _call("GET ~/reconciliation", "get_reconciliation", "Read the latest reconciliation",
                           requests.Nothing, payments.Reconciliation, "read")
SET_RECONCILIATION = _call("PUT ~/reconciliation", "set_reconciliation", "Report a reconciliation",
                           payments.Report, payments.Reconciliation, "consume", repeatable=True)

SET_DEADLINE = _call("PUT ~/deadlines/{id}", "set_deadline", "Set or move a deadline and its reminders",
                     derived.NewDeadline, derived.DeadlineResult, "schedule")
SET_DEADLINES = _call("POST ~/deadlines", "set_deadlines", "Set deadlines, in one commit",
                      derived.SetDeadlines, derived.DeadlineResults, "schedule")
DELETE_DEADLINE = _call("DELETE ~/deadlines/{id}", "delete_deadline", "Remove a deadline and its reminders",
                        derived.DeleteDeadline, derived.Removed, "schedule")
GET_DEADLINE = _call("GET ~/deadlines/{id}", "get_deadline", "Read a deadline",
                     derived.Named, derived.Deadline, "read")
LIST_DEADLINES = _call("GET ~/deadlines", "list_deadlines", "List deadlines, by time",
                       derived.ListDeadlines, derived.DeadlinePage, "read")
MOVE_DEADLINES = _call("POST ~/move-deadlines", "move_deadlines", "Move the deadlines that have a tag",
                       derived.MoveDeadlines, answers.Results, "schedule")
DELETE_DEADLINES = _call("POST ~/delete-deadlines", "delete_deadlines", "Remove deadlines, by id or by tag",
                         derived.DeleteDeadlines, answers.Results, "schedule")
SET_RECURRING = _call("PUT ~/recurring/{id}", "set_recurring", "Set a recurring event",
                      derived.NewRecurring, derived.RecurringResult, "schedule")
DELETE_RECURRING = _call("DELETE ~/recurring/{id}", "delete_recurring", "End a recurring event",
                         derived.Named, derived.Removed, "schedule")
GET_RECURRING = _call("GET ~/recurring/{id}", "get_recurring", "Read a recurring event",
                      derived.Named, derived.Recurring, "read")
LIST_RECURRING = _call("GET ~/recurring", "list_recurring", "List recurring events, oldest first",
                       requests.Period, derived.RecurringPage, "read")

LIST_GROUPS = _call("GET ~/groups", "list_groups", "List the groups that have work, the longest wait first",
                    groups.ListGroups, groups.GroupPage, "read")
GET_GROUP = _call("GET ~/groups/{id}", "get_group", "Read a group's counts and limits",
                  groups.NamedGroup, groups.Group, "read")
SET_GROUP = _call("PUT ~/groups/{id}", "set_group", "Override one group's limits, or pause it",
                  groups.SetGroup, groups.Group, "admin", repeatable=True)
RESET_GROUP = _call("DELETE ~/groups/{id}", "reset_group", "Remove a group's override",
                    groups.NamedGroup, groups.Group, "admin", repeatable=True)

QUEUES = _call("GET /v1/queues", "queues", "List the queues, each with its status",
               requests.Nothing, answers.Queues, None)
FORECAST_ALL = _call("GET /v1/forecast", "forecast_all", "See what falls due in all queues together",
                     forecasts.SpanRequest, forecasts.Forecast, "read")
SEARCH = _call("GET /v1/search", "search", "Find an id, a tag or a group in all queues",
               surveys.Search, surveys.MatchPage, "read")
CALLER = _call("GET /v1/caller", "caller", "See what this token may do",
               requests.Nothing, answers.Access, None)
BACKUP: AnyOperation = _call("GET /v1/backup", "backup", "Download the whole store",
                             requests.Nothing, "application/vnd.sqlite3", "admin")
EXPORT: AnyOperation = _call("GET /v1/export", "export", "Download the store as JSON Lines",
                             requests.Export, "application/jsonl", "admin")
CONFIRM_DATABASE = _call("POST /v1/database/confirm", "confirm_database", "Say if a database lost data",
                         requests.Confirm, answers.Confirmed, "admin")
# fmt: on
