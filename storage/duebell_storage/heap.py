"""A heap of ids by time, in which an id can be moved or removed cheaply."""

from collections.abc import Iterable, Iterator
from heapq import heapify, heappop, heappush

from duebell_storage.records import Position

_SPARE_ENTRIES = 64


class DueHeap:
    """Each id has at most one time. Ids come out by time, then by id.

    Moving or removing an id leaves its old entry in the heap, to be skipped when it reaches the top. An
    entry's identity is its version: a move from A to B and back leaves two equal entries, and only the
    one that `_live` holds counts. The heap is rebuilt when stale entries outnumber live ones.
    """

    __slots__ = ("_entries", "_live")

    def __init__(self) -> None:
        self._entries: list[Position] = []
        self._live: dict[str, Position] = {}

    def __len__(self) -> int:
        return len(self._live)

    def __iter__(self) -> Iterator[str]:
        return iter(self._live)

    def add_new(self, entries: Iterable[Position]) -> None:
        """Like `put`, for ids that are not here."""
        heap, live = self._entries, self._live
        for entry in entries:
            live[entry[1]] = entry
            heappush(heap, entry)

    def put(self, id: str, time_ms: int) -> None:
        """Give `id` this time, in place of any that it had."""
        entries, live = self._entries, self._live
        live[id] = entry = (time_ms, id)
        heappush(entries, entry)
        if len(entries) > 2 * len(live) + _SPARE_ENTRIES:
            self._rebuild()

    def discard(self, id: str) -> None:
        self._live.pop(id, None)
        if len(self._entries) > 2 * len(self._live) + _SPARE_ENTRIES:
            self._rebuild()

    def first_ms(self) -> int | None:
        """The earliest time, if there is any."""
        entries, live = self._entries, self._live
        while entries:
            entry = entries[0]
            if live.get(entry[1]) is entry:
                return entry[0]
            heappop(entries)
        return None

    def pop_due(self, now_ms: int, limit: int = -1) -> list[str]:
        """Remove and return, in order, the ids whose time is `now_ms` or earlier: all, or up to `limit`."""
        entries, live = self._entries, self._live
        due: list[str] = []
        while limit and entries and entries[0][0] <= now_ms:
            entry = heappop(entries)
            id = entry[1]
            if live.get(id) is entry:
                del live[id]
                due.append(id)
                limit -= 1
        if len(entries) > 2 * len(live) + _SPARE_ENTRIES:
            self._rebuild()
        return due

    def count_due(self, now_ms: int) -> int:
        return sum(time_ms <= now_ms for time_ms, _ in self._live.values())

    def keep_first(self, count: int) -> Position:
        """Remove all but the first `count` ids, and return the first of those removed."""
        ordered = sorted(self._live.values())
        self._entries = ordered[:count]
        self._live = {entry[1]: entry for entry in self._entries}
        return ordered[count]

    def _rebuild(self) -> None:
        self._entries = list(self._live.values())
        heapify(self._entries)
