"""The numbers by which groups take turns."""

from duebell_storage.records import ClockReading

_PER_MS = 1000
_WRAP_MS = 10**15
"""Keeps a ticket within 64 bits, whatever a test's clock says."""


class Tickets:
    """Times alone would tie, and a tie that is broken by name starves the later names.

    Tickets follow the lease clock, so they go on rising across restarts, daemons and steps of the wall clock.
    """

    def __init__(self) -> None:
        self._last = 0

    def see(self, ticket: int) -> None:
        self._last = max(self._last, ticket)

    def issue(self, now: ClockReading, count: int) -> range:
        first = max(self._last + 1, now.lease_ms % _WRAP_MS * _PER_MS)
        self._last = first + count - 1
        return range(first, first + count)
