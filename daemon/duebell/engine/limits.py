"""How many more events each queue's `rate_limit` and `max_in_flight` allow."""

import sys
from collections import deque
from collections.abc import Mapping

from duebell.rules.policy import Policy
from duebell.times import Rate
from duebell_storage.records import HELD, State

_SLOTS = 100
"""Hand-outs in the same such part of a period are counted as one, at the time of the last."""


class _Window:
    """What was handed out in the latest period, on the lease clock."""

    def __init__(self) -> None:
        self.entries: deque[tuple[int, int]] = deque()
        self.total = 0

    def slide(self, rate: Rate, now_ms: int) -> None:
        while self.entries and self.entries[0][0] + rate.period_ms <= now_ms:
            self.total -= self.entries.popleft()[1]

    def add(self, rate: Rate, now_ms: int, count: int) -> None:
        self.total += count
        slot_ms = rate.period_ms // _SLOTS
        if self.entries and self.entries[-1][0] // slot_ms == now_ms // slot_ms:
            count += self.entries.pop()[1]
        self.entries.append((now_ms, count))


class RateLimits:
    def __init__(self) -> None:
        self._windows: dict[str, _Window] = {}

    def room(self, queue: str, policy: Policy, now_ms: int) -> int:
        if (rate := policy.rate_limit) is None:
            return sys.maxsize
        if (window := self._windows.get(queue)) is None:
            return rate.events
        window.slide(rate, now_ms)
        return max(0, rate.events - window.total)

    def spend(self, queue: str, policy: Policy, now_ms: int, count: int) -> None:
        if policy.rate_limit is not None and count:
            self._windows.setdefault(queue, _Window()).add(policy.rate_limit, now_ms, count)

    def opens_ms(self, queue: str, policy: Policy, now_ms: int) -> int | None:
        """When a queue that has no room may next have some. None if it has room."""
        if policy.rate_limit is None or self.room(queue, policy, now_ms):
            return None
        return self._windows[queue].entries[0][0] + policy.rate_limit.period_ms


def room_in_flight(policy: Policy, counts: Mapping[State, int]) -> int:
    if policy.max_in_flight is None:
        return sys.maxsize
    return max(0, policy.max_in_flight - sum(counts.get(state, 0) for state in HELD))
