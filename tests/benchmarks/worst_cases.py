"""The cases of the part `worst-calls`: each call at its legal worst, on the data that is worst for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec import Raw

from tests.benchmarks import worst_steps as steps
from tests.benchmarks.worst_steps import (
    FUTURE_MS,
    begin,
    by_ids,
    by_tag,
    get,
    hold,
    read,
    schedule,
    set_deadlines,
    set_series,
    settle,
    take,
)

CROWD = 40
SHAPES = {"alone": (1, 1), "one-queue": (CROWD, 1), "40-queues": (CROWD, CROWD)}
"""How many callers there are, and how many queues."""


@dataclass(frozen=True)
class Group:
    """Calls that each start from their own copy of the same data."""

    prepare: Sequence[Callable]
    calls: Mapping[str, Callable]
    alone: int
    """How many events, deadlines or series a lone caller has. No caller has more."""
    in_crowd: int = 0
    """The same for each of 40 callers, often less to keep the run short. With 0 there is no crowd."""
    settings: str = ""
    """Of each queue, in TOML."""


def step(function, *arguments, **options):
    return lambda caller: function(caller, *arguments, **options)


def array_of(token):
    """Nearly the largest payload allowed."""
    return Raw(b"[%b]" % b",".join([token] * (262_000 // (len(token) + 1))))


LARGE, OTHER_LARGE, MEDIUM = "l" * 250_000, "o" * 250_000, "m" * 200_000
ONCE = "once = true, backoff = { initial = '1ms' }"
ORDER = {"amount": 1999, "currency": "usd", "party": "cus_1"}
EVERY_EVENT = "/events?limit=10000"

fail_for_good = step(settle, "/fail", permanent=True, error="e" * 500)
fatten = [
    partial(schedule, payload="f" * 1198),
    *[hold, step(settle, "/fail", error="e" * 500, retry_in_ms=0)] * 10,
]
three_days_ago = steps.set_series_three_days_ago

TAKING = {"claim": step(take, "/claim"), "ready": step(take, "/ready")}
READING = {"list": step(read, EVERY_EVENT, "events"), "get": get}
CANCEL_BY_TAG = {"cancel-by-tag": step(by_tag, "/cancel", "cancelled")}

GROUPS = {
    "empty": Group([], {"schedule": schedule}, 10_000, 5000),
    "50000-reminders": Group(
        [],
        {"deadlines": partial(set_deadlines, offsets=5, zone="Europe/Berlin", time_of_day="09:00")},
        10_000,
        500,
    ),
    "empty-once": Group([], {"schedule": schedule}, 10_000, 1500, ONCE),
    "16-mib": Group([], {"schedule": partial(schedule, payload=LARGE)}, 66, 66),
    "16-mib-of-events": Group([], {"schedule": partial(schedule, payload="p" * 1490)}, 10_000, 1500),
    "32-mib": Group([], {"deadlines": partial(set_deadlines, offsets=32, payload=LARGE)}, 4, 2),
    "backlog": Group(
        [schedule],
        {**CANCEL_BY_TAG, "status": step(read, "", "overdue")},
        10_000,
        10_000,
    ),
    "month-ahead": Group([steps.schedule_over_a_month], {"forecast": steps.forecast}, 10_000, 1500),
    "due": Group(
        [schedule],
        {**TAKING, "list": READING["list"], "cancel": step(by_ids, "/cancel", "cancelled")},
        10_000,
        1500,
    ),
    "held": Group(
        [schedule, hold],
        {
            "ack": step(settle, "/ack", result="r" * 1400),
            "fail": step(settle, "/fail", error="e" * 1400),
            "extend": step(settle, "/extend"),
            "release": step(settle, "/release"),
            "leases-end": steps.end_leases,
        },
        10_000,
        1500,
    ),
    "done": Group([schedule, hold, step(settle, "/ack")], {"purge": steps.purge}, 10_000, 1500),
    "dead": Group(
        [schedule, hold, fail_for_good],
        {"retry": step(by_ids, "/retry", "ok"), "retry-by-tag": step(by_tag, "/retry", "ok")},
        10_000,
        1500,
    ),
    "retried": Group(
        [schedule, *[hold, fail_for_good, step(by_ids, "/retry", "ok")] * 4],
        {"audit": step(read, "/audit?limit=10000", "entries")},
        10_000,
        250,
    ),
    "once-held": Group([schedule, hold], {"begin": begin}, 10_000, 1500, ONCE),
    "in-doubt": Group(
        [schedule, hold, begin, step(settle, "/fail", cause="unknown")],
        {"doubts": step(take, "/doubts"), "resolve": steps.resolve},
        10_000,
        1500,
        ONCE,
    ),
    "paid": Group(
        [partial(schedule, payload=ORDER), hold, begin, step(settle, "/ack")],
        {"ledger": step(read, "/ledger?limit=10000", "entries")},
        10_000,
        1000,
        "once = true, payments = true",
    ),
    "large": Group(
        [partial(schedule, payload=LARGE)],
        {**TAKING, **READING, **CANCEL_BY_TAG, "replace": step(schedule, "replaced", payload=OTHER_LARGE)},
        66,
        33,
    ),
    "2000-large": Group(
        [partial(schedule, payload=MEDIUM)],
        {
            "dry-run": step(schedule, "replaced", payload=0, if_changed=True, dry_run=True),
            "replace": step(schedule, "replaced", payload=0, if_changed=True),
            **CANCEL_BY_TAG,
        },
        2000,
    ),
    "5200-large": Group(
        [partial(schedule, payload=MEDIUM)],
        {"dry-run": step(schedule, "replaced", payload=0, if_changed=True, dry_run=True)},
        5200,
    ),
    "fat": Group(fatten, {**TAKING, **READING, **CANCEL_BY_TAG}, 10_000, 250, "max_attempts = 20"),
    "fat-and-dead": Group(
        [*fatten, hold, fail_for_good],
        {
            "filtered-list": step(read, f"{EVERY_EVENT}&before_ms={10**15}", "events"),
            "errors": step(read, "/errors", "kinds"),
        },
        10_000,
        250,
        "max_attempts = 20",
    ),
    "30-offsets": Group(
        [partial(set_deadlines, offsets=30)],
        {
            "to-1-offset": step(set_deadlines, "replaced", offsets=1),
            "list-deadlines": step(read, "/deadlines?limit=10000", "deadlines"),
        },
        10_000,
        100,
    ),
    "series": Group(
        [partial(set_series, every="1d", payload="s" * 400)],
        {
            "list-series": step(read, "/recurring?limit=10000", "recurring"),
            "cancel-occurrences": steps.cancel_occurrences,
        },
        10_000,
        150,
    ),
    "missed-large": Group(
        [partial(three_days_ago, every="1m", catch_up="all", payload=LARGE)],
        {"new-timing": step(set_series, "replaced", every="2m", catch_up="all", payload=LARGE)},
        1,
    ),
    "missed-quarter-hours": Group([partial(three_days_ago, cron="*/15 * * * *")], {"claim": hold}, 10_000),
    "missed-minutes": Group(
        [partial(three_days_ago, cron="* * * * *", catch_up="all")], {"claim": TAKING["claim"]}, 300
    ),
    "uploads": Group([], {"put-beside-slow-ones": steps.put_beside_slow_uploads}, 1),
    "16-mib-of-spaces": Group([], {"upload": steps.send_spaces}, 16, 16),
    "tiny-tokens": Group(
        [],
        {
            "arrays": partial(schedule, payload=array_of(b"[]")),
            "flood": steps.send_a_flood,
        },
        63,
    ),
    "tiny-tokens-once": Group(
        [],
        {
            "deep": partial(schedule, payload=array_of(b"[" * 63 + b"]" * 63)),
            "floats": partial(schedule, payload=array_of(b"0.1")),
        },
        63,
        settings=ONCE,
    ),
    "tags": Group(
        [],
        {
            "eight": partial(schedule, due_ms=FUTURE_MS, more_tags=[letter * 100 for letter in "abcdefg"]),
            "repeated": partial(schedule, more_tags=["a" * 10] * 99),
        },
        10_000,
    ),
}
