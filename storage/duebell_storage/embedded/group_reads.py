"""Finding the first scheduled events of many groups at once, in the table and in the overlay."""

from bisect import bisect_left, insort
from collections.abc import Container, Iterable, Mapping

from duebell_storage.records import Event, Position, State


def _for_each_group(places: str) -> str:
    """SQLite has no lateral join, so each group's places come as one array, in no particular order."""
    return f"""
        SELECT CAST('[' || group_concat('[' || wanted.key || ',' || (
            SELECT json_group_array(json_array(time_ms, key)) FROM ({places} LIMIT :limit)
        ) || ']') || ']' AS BLOB) FROM json_each(:wanted) AS wanted"""


_TAG, _SECOND, _THIRD = (f"json_extract(wanted.value, '$[{index}]')" for index in range(3))
FIRST_BY_TIME = _for_each_group(f"""
    SELECT due_ms AS time_ms, CAST(tags.id AS TEXT) AS key FROM tags
    WHERE queue = :queue AND tag = {_TAG} AND state = 0 AND (due_ms, tags.id) >= (+{_SECOND}, +{_THIRD})
    ORDER BY due_ms, tags.id""")
FIRST_BY_ARRIVAL = _for_each_group(f"""
    SELECT due_ms AS time_ms, substr(tag, -16) || tags.id AS key FROM tags
    WHERE queue = :queue AND tag >= {_TAG} AND tag < {_SECOND} ORDER BY tag""")


class GroupIndex:
    """The places of one patch's scheduled events, by group. As in `Index`, the work is left to reads."""

    def __init__(self, records: Mapping[str, Event | None]) -> None:
        self._records = records
        self._places: dict[str, list[tuple[Position, str]]] = {}
        self._unsorted: list[Iterable[Event | None]] = [records.values()]

    def note(self, written: list[Event]) -> None:
        self._unsorted.append(written)

    def first(
        self, starts: Mapping[str, Position], *, limit: int, superseded: Container[str]
    ) -> dict[str, list[Position]]:
        self._sort()
        found = {}
        for group in self._places.keys() & starts.keys():
            entries = self._places[group]
            at = end = bisect_left(entries, (starts[group], ""))
            current: list[tuple[Position, str]] = []
            places: list[Position] = []
            while end < len(entries) and len(places) < limit:
                place, id = entry = entries[end]
                end += 1
                if self._is_at(id, group, place) and entry not in current[-1:]:
                    current.append(entry)
                    if id not in superseded:
                        places.append(place)
            entries[at:end] = current
            found[group] = places
        return found

    def _is_at(self, id: str, group: str, place: Position) -> bool:
        event = self._records[id]
        if event is None or event.state is not State.SCHEDULED:
            return False
        return event.group == group and event.place_in_group() == place

    def _sort(self) -> None:
        batches, self._unsorted, scheduled = self._unsorted, [], State.SCHEDULED
        for event in [e for batch in batches for e in batch if e is not None and e.state is scheduled]:
            if event.group is not None:
                insort(self._places.setdefault(event.group, []), (event.place_in_group(), event.id))
