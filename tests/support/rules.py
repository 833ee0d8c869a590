"""Events at each point of their life, for tests that call the rules directly."""

from duebell.rules import leasing
from duebell.rules.policy import Backoff, Policy
from duebell_storage.records import ClockReading, Event, State

POLICY = Policy(max_attempts=4, backoff=Backoff(jitter=0.5), key_window_ms=50_000, key_scope="\nq")
LEASE_MS = 5000
WALL_MS = 2_000_000_000_000


def at(ms):
    """The two clocks differ, so that reading the wrong one shows."""
    return ClockReading(WALL_MS + ms, ms)


def fresh(due_ms=WALL_MS, **fields):
    return Event(**{"id": "a", "state": State.SCHEDULED, "due_ms": due_ms, "key": "k", **fields})


def leased(event, token="t", ms=0):
    return leasing.grant(event, leasing.new_lease(token, lease_ms=LEASE_MS, now=at(ms)))


def failure(error=None, *, retry_in_ms=None, permanent=False):
    return leasing.Failure(error, retry_in_ms, permanent, chance=0.5)
