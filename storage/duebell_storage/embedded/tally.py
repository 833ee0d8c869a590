"""Noticing that a list has ended early, as it does when damage hides rows from a read."""

from duebell_storage.embedded.schema import QueueRow
from duebell_storage.embedded.spans import START
from duebell_storage.protocol import Query
from duebell_storage.records import MAX_TIME_MS, Position, State


class Tally:
    """Adds up the pages of the latest list that has no filter but its states."""

    def __init__(self) -> None:
        self._row: QueueRow | None = None
        """Each change to a queue replaces its row, and a tally from before that says nothing."""
        self._next_page: tuple[set[State], Position | None] | None = None
        self._listed = 0

    def ends_early(self, row: QueueRow, query: Query, found: int, following: Position | None) -> bool:
        if query.tag is not None or query.until_ms < MAX_TIME_MS:
            return False
        states = set(query.states)
        if query.start == START:
            self._row, self._listed = row, 0
        elif row is not self._row or (states, query.start) != self._next_page:
            return False
        self._next_page = states, following
        self._listed += found
        return following is None and self._listed < sum(row.counts.get(state, 0) for state in states)
