"""Queues with groups, and events for them."""

import pytest

from tests.support.engine import TINY

QUEUES = {
    "auto_create_queues": True,
    "defaults": {"backoff": {"initial": "10s", "jitter": 0}, "max_attempts": 3},
    "queues": {
        "q": {"groups": {}},
        "two": {"groups": {"max_in_flight": 2}},
        "slow": {"groups": {"rate_limit": "3/s"}},
        "ordered": {"groups": {"ordered": True}},
        "pay": {"once": True, "groups": {"ordered": True}},
    },
}

in_memory_and_on_disk = pytest.mark.parametrize("config", [QUEUES, QUEUES | TINY], ids=["usual", "tiny"])


def events_of(group, count, **fields):
    return [{"id": f"{group}{n:05}", "due_ms": 0, "group": group, **fields} for n in range(count)]


def in_order(group, *names, **fields):
    return [{"id": name, "due_ms": 0, "group": group, **fields} for name in names]


def groups(events):
    return "".join(event.group or "-" for event in events)


async def drain(queue, limit=100):
    """Claim and ack until nothing comes. Returns the deliveries."""
    delivered = []
    while batch := await queue.claim(limit):
        delivered += batch
        await batch.ack()
    return delivered
