"""A sorted index on part of the overlay, so that reading a page does not scan every change."""

from bisect import bisect_left
from collections.abc import Container, Iterable, Mapping

from duebell_storage.embedded.spans import Span
from duebell_storage.records import Event, Position

_LEAST_STEP = 64


class Index:
    """The positions of the records that have a span's state and tag.

    Writes far outnumber reads, so a write only notes its batch, and the next read sorts that in. The old
    position of a record that has changed stays until a read passes over it.
    """

    def __init__(self, records: Mapping[str, Event | None], span: Span) -> None:
        self._records = records
        self._state, self._tag, self._position_of = span.state, span.tag, span.position_of
        self._positions: list[Position] = []
        self._unsorted: list[Iterable[Event | None]] = [records.values()]

    def note(self, written: list[Event]) -> None:
        self._unsorted.append(written)

    def first(self, span: Span, *, limit: int, superseded: Container[str]) -> list[Event]:
        """The span's first records in order, leaving out the ids in `superseded`."""
        positions, records = self._sorted(), self._records
        at, until_ms = bisect_left(positions, span.start), span.until_ms
        found: dict[str, Event] = {}
        while len(found) < limit and at < len(positions) and positions[at][0] <= until_ms:
            step = positions[at : at + max(limit - len(found), _LEAST_STEP)]
            matching = self._matching([records[id] for _, id in step])
            by_position = dict(zip(map(self._position_of, matching), matching, strict=True))
            current = [position for position in dict.fromkeys(step) if position in by_position]
            positions[at : at + len(step)] = current
            at += len(current)
            found.update(
                {p[1]: by_position[p] for p in current if p[0] <= until_ms and p[1] not in superseded}
            )
        return list(found.values())[:limit]

    def last_ms(self) -> int | None:
        positions = self._sorted()
        while positions:
            if positions[-1] in map(self._position_of, self._matching([self._records[positions[-1][1]]])):
                return positions[-1][0]
            positions.pop()
        return None

    def _sorted(self) -> list[Position]:
        new = [p for batch in self._unsorted for p in map(self._position_of, self._matching(batch))]
        self._unsorted = []
        if new:
            # New times are mostly later than the old ones, so only the tail is sorted again.
            at = bisect_left(self._positions, min(new))
            self._positions[at:] = sorted(self._positions[at:] + new)
        return self._positions

    def _matching(self, records: Iterable[Event | None]) -> list[Event]:
        state, tag = self._state, self._tag
        events = [event for event in records if event is not None and event.state is state]
        return events if tag is None else [event for event in events if tag in event.all_tags()]
