"""The soonest events, held in memory up to a fixed count."""

from collections.abc import Iterable, Mapping

from duebell_storage.heap import DueHeap
from duebell_storage.records import TIMER_OF, Event, Position, State

START: Position = (0, "")
END: Position = (2**63 - 1, "")


class Line:
    """The first events of one state of one queue, by timer.

    It holds every such event that comes before `horizon` and none from there on. So its first event is
    truly the first, and nothing on disk can be overtaken.
    """

    __slots__ = ("events", "heap", "horizon", "timer_of")

    def __init__(self, state: State, horizon: Position) -> None:
        self.heap = DueHeap()
        self.events: dict[str, Event] = {}
        self.horizon = horizon
        self.timer_of = TIMER_OF[state]

    def first_timer_ms(self) -> int:
        first_ms = self.heap.first_ms()
        return self.horizon[0] if first_ms is None else first_ms


class Front:
    """Every line, sharing one allowance of events."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._lines: dict[str, dict[State, Line]] = {}
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def lines(self, queue: str, counts: Mapping[State, int]) -> dict[State, Line]:
        """A queue's lines, made on first use. `counts` says which of them are known to be empty."""
        lines = self._lines.get(queue)
        if lines is None:
            lines = self._lines[queue] = {s: Line(s, START if counts[s] else END) for s in State}
        return lines

    @property
    def share(self) -> int:
        """How many events one line may read ahead."""
        return max(1, self._capacity // (4 * max(1, len(self._lines))))

    def add(self, lines: Mapping[State, Line], events: Iterable[Event]) -> None:
        """Hold those of these events that come before their line's horizon."""
        added = 0
        for event in events:
            line = lines[event.state]
            timer_ms = line.timer_of(event)
            if (timer_ms, event.id) < line.horizon:
                line.heap.put(event.id, timer_ms)
                line.events[event.id] = event
                added += 1
        self._size += added

    def remove(self, lines: Mapping[State, Line], events: Iterable[Event]) -> None:
        for event in events:
            line = lines[event.state]
            if line.events.pop(event.id, None) is not None:
                line.heap.discard(event.id)
                self._size -= 1

    def pop(self, line: Line, *, until_ms: int, limit: int) -> list[Event]:
        events = list(map(line.events.pop, line.heap.pop_due(until_ms, limit)))
        self._size -= len(events)
        return events

    def evict(self) -> None:
        """When over capacity, shorten the longest lines, so that no queue can crowd out another."""
        if self._size <= self._capacity:
            return
        lines = [line for lines in self._lines.values() for line in lines.values() if line.events]
        lines.sort(key=lambda line: len(line.events))
        allowance = self._capacity * 3 // 4
        for index, line in enumerate(lines):
            keep = allowance // (len(lines) - index)
            if len(line.events) > keep:
                evicted = line.heap.keep_first(keep)
                line.horizon = evicted[0]
                for _, id in evicted:
                    del line.events[id]
                line.events = dict(line.events)  # A dict never gives back its slots by itself.
                self._size -= len(evicted)
            allowance -= len(line.events)
