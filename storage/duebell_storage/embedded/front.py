"""The soonest events, held in memory up to a fixed count."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import attrgetter

from duebell_storage.heap import DueHeap
from duebell_storage.records import TIMER_OF, Event, Position, State

START: Position = (0, "")
END: Position = (2**63 - 1, "")

_state_of = attrgetter("state")


def by_state(events: Iterable[Event]) -> Iterator[tuple[State, list[Event]]]:
    """Runs of events that share a state. A batch is nearly always one run."""
    return ((state, list(run)) for state, run in groupby(events, _state_of))


class Line:
    """The first events of one state of one queue, by timer.

    It holds every such event that comes before `horizon` and none from there on. So its first event is
    truly the first, and nothing on disk can be overtaken.
    """

    __slots__ = ("events", "heap", "horizon", "in_demand", "timer_of")

    def __init__(self, state: State, horizon: Position) -> None:
        self.heap = DueHeap()
        self.events: dict[str, Event] = {}
        self.horizon = horizon
        self.timer_of = TIMER_OF[state]
        self.in_demand = state is State.SCHEDULED
        """Whether its timers fire. Most leases are answered in time, and most purges are days away."""

    def first_timer_ms(self) -> int:
        first_ms = self.heap.first_ms()
        return self.horizon[0] if first_ms is None else first_ms


class Lines(dict[State, Line]):
    """One queue's lines. Each is made on first use."""

    def __init__(self, counts: Mapping[State, int]) -> None:
        super().__init__({state: Line(state, START) for state, count in counts.items() if count})

    def __missing__(self, state: State) -> Line:
        line = self[state] = Line(state, END)
        return line


class Front:
    """Every line, sharing one allowance of events."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._lines: dict[str, Lines] = {}
        self._filled: dict[Line, None] = {}
        """The lines that may hold events."""
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def lines(self, queue: str, counts: Mapping[State, int]) -> Lines:
        """`counts` says which of them are known to be empty."""
        lines = self._lines.get(queue)
        if lines is None:
            lines = self._lines[queue] = Lines(counts)
        return lines

    def drop(self, queue: str) -> None:
        """Forget a queue's lines."""
        for line in self._lines.pop(queue, {}).values():
            self._filled.pop(line, None)
        # A change that stopped halfway may have left the running total wrong.
        self._size = sum(len(line.events) for line in self._filled)

    @property
    def share(self) -> int:
        """How many events one line may read ahead."""
        return max(1, self._capacity // (4 * max(1, len(self._filled))))

    def offer(self, line: Line, events: list[Event]) -> None:
        """Account for events that have just entered a line's state."""
        first = (min(map(line.timer_of, events)), "")
        if first >= line.horizon:
            return
        if line.events or line.in_demand:
            self.add(line, events)
        else:
            line.horizon = first

    def add(self, line: Line, events: Iterable[Event]) -> None:
        """Hold those of these events that come before the horizon."""
        timer_of, horizon, held = line.timer_of, line.horizon, line.events
        entries = []
        for event in events:
            if (entry := (timer_of(event), event.id)) < horizon:
                entries.append(entry)
                held[event.id] = event
        if entries:
            line.heap.add_new(entries)
            self._filled[line] = None
            self._size += len(entries)

    def remove(self, line: Line, events: Iterable[Event]) -> None:
        if held := line.events:
            for id in [event.id for event in events if event.id in held]:
                del held[id]
                line.heap.discard(id)
                self._size -= 1

    def pop(self, line: Line, *, until_ms: int, limit: int) -> list[Event]:
        events = list(map(line.events.pop, line.heap.pop_due(until_ms, limit)))
        self._size -= len(events)
        return events

    def evict(self) -> None:
        """When over capacity, shorten the longest lines, so that no queue can crowd out another."""
        if self._size <= self._capacity:
            return
        lines = sorted(self._filled, key=lambda line: len(line.events))
        allowance = self._capacity * 3 // 4
        for index, line in enumerate(lines):
            keep = allowance // (len(lines) - index)
            if len(line.events) > keep:
                line.horizon = line.heap.keep_first(keep)
                self._size -= len(line.events) - keep
                line.events = {id: line.events[id] for id in line.heap}
            allowance -= len(line.events)
        self._filled = {line: None for line in lines if line.events}
