"""A queue's settings, as the rules need them."""

import math
from dataclasses import dataclass
from typing import Literal

from duebell.times import Rate

Reason = Literal["done", "declined", "dead", "in_doubt", "done_despite_cancel"]
"""What a notice can be about."""


@dataclass(frozen=True, kw_only=True)
class Backoff:
    initial_ms: int = 1000
    factor: float = 2
    max_ms: int = 3_600_000
    jitter: float = 0.2

    def delay_ms(self, *, attempt: int, chance: float) -> int:
        """The wait after this attempt fails. `chance`, from 0 to 1, places it within the jitter."""
        if not self.initial_ms or not self.max_ms:
            return 0
        # Growth stops just past the cap, so that no attempt number can overflow a float.
        steps_to_cap = math.log(self.max_ms / self.initial_ms, self.factor) + 1 if self.factor > 1 else 0
        delay = min(self.initial_ms * self.factor ** min(attempt - 1, max(0, steps_to_cap)), self.max_ms)
        shortest, longest = delay * (1 - self.jitter), min(delay * (1 + self.jitter), self.max_ms)
        return min(round(shortest + chance * (longest - shortest)), self.max_ms)


@dataclass(frozen=True, kw_only=True)
class GroupPolicy:
    """What holds for each group of a queue."""

    ordered: bool = False
    max_in_flight: int | None = None
    rate_limit: Rate | None = None


@dataclass(frozen=True, kw_only=True)
class Policy:
    lease_ms: int = 30_000
    max_attempts: int = 10
    backoff: Backoff = Backoff()
    retention_ms: int = 7 * 86_400_000
    rate_limit: Rate | None = None
    max_in_flight: int | None = None
    groups: GroupPolicy | None = None
    spread_ms: int = 0
    notify_queue: str | None = None
    notify_on: frozenset[Reason] = frozenset(("dead", "in_doubt", "done_despite_cancel"))
    notify_after_ms: int = 15 * 60_000
    """How long an event may stay in doubt before `notify_queue` hears of it."""
    once: bool = False
    key_window_ms: int = 23 * 3_600_000
    payments: bool = False
    """Payloads are payments, and completed ones go into a ledger."""
    charges_need_method: bool = False
    """Its gateway is Stripe, which does not pick a customer's payment method by itself."""
    refund_late_cancels: bool = False
    reconcile_every_ms: int | None = None
    key_scope: str = ""
    """The key namespace and the queue's name."""
