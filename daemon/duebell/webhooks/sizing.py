"""Learning how large a request the receiver accepts."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from duebell.wire.answers import Leased

_REMEMBER_S = 600
"""The receiver's limit may be raised, and learning it again costs only a few requests."""
_FIELDS_BYTES = 150
"""About what an event's other fields take. The limit is in the same measure, so it need not be exact."""


def size_bytes(event: Leased) -> int:
    return (
        len(event.payload_json)
        + len("".join((event.id, event.group or "", *event.tags)).encode())
        + _FIELDS_BYTES
    )


class BatchSizer:
    """It limits bytes, not events, so that one huge event does not shrink the batches of small ones.

    Times are seconds on any monotonic clock.
    """

    def __init__(self, batch_size: int) -> None:
        self._batch_size = batch_size
        self._most_bytes = 0
        self._forget_at = float("-inf")
        self._mean_event_bytes = 1

    def claim_size(self, now: float) -> int:
        """How many events are likely to fit, so that few are claimed only to be released."""
        if now >= self._forget_at:
            return self._batch_size
        return max(1, min(self._batch_size, self._most_bytes // self._mean_event_bytes))

    def count_fitting(self, events: Sequence[Leased], now: float) -> int:
        """How many of the first events to send. One always goes, since only the receiver can refuse it."""
        if now >= self._forget_at:
            return len(events)
        totals = list(accumulate(map(size_bytes, events)))
        self._mean_event_bytes = totals[-1] // len(events)
        return max(1, bisect_right(totals, self._most_bytes))

    def shrink(self, refused: Sequence[Leased], now: float) -> bool:
        """Returns whether the limit fell. Requests that were under way together lower it only once."""
        total = sum(map(size_bytes, refused))
        falls = now >= self._forget_at or total // 2 < self._most_bytes
        if falls:
            self._most_bytes, self._mean_event_bytes = total // 2, total // len(refused)
        self._forget_at = now + _REMEMBER_S
        return falls
