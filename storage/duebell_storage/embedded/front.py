"""The soonest events, held in memory up to a fixed count and size."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, groupby
from operator import attrgetter

import msgspec

from duebell_storage.embedded.spans import END, START
from duebell_storage.heap import DueHeap
from duebell_storage.records import TIMER_OF, Event, Position, State

BYTES_PER_EVENT = 1200
"""The front's limit in bytes is this times its limit in events."""

_MOST_READ_AHEAD = 2000
"""A read's size is known only afterwards, so this bounds one that runs from small records into large ones."""
_LARGE_RECORD_BYTES = 9000
_EVENTS_PER_MEASURE = 1000

_state_of = attrgetter("state")
_encode = msgspec.msgpack.Encoder().encode


def size_in_bytes(events: list[Event]) -> int:
    """Encoding is faster than adding up the fields in Python, and cannot overlook one."""
    starts = range(0, len(events), _EVENTS_PER_MEASURE)
    return sum(len(_encode(events[start : start + _EVENTS_PER_MEASURE])) for start in starts)


def by_state(events: Iterable[Event]) -> Iterator[tuple[State, list[Event]]]:
    """Runs of events that share a state. A batch is nearly always one run."""
    return ((state, list(run)) for state, run in groupby(events, _state_of))


class Line:
    """The first events of one state of one queue, by timer.

    It holds every such event that comes before `horizon` and none from there on. So its first event is
    truly the first, and nothing on disk can be overtaken.
    """

    __slots__ = ("events", "heap", "horizon", "in_demand", "record_bytes", "timer_of")

    def __init__(self, state: State, horizon: Position) -> None:
        self.heap = DueHeap()
        self.events: dict[str, Event] = {}
        self.horizon = horizon
        self.timer_of = TIMER_OF[state]
        self.in_demand = state is State.SCHEDULED
        """Whether its timers fire. Most leases are answered in time, and most purges are days away."""
        self.record_bytes = _LARGE_RECORD_BYTES
        """The mean size of the records that it was last given."""

    def first_timer_ms(self) -> int:
        first_ms = self.heap.first_ms()
        return self.horizon[0] if first_ms is None else first_ms

    def keep_first(self, count: int) -> None:
        if len(self.events) > count:
            self.horizon = self.heap.keep_first(count)
            self.events = {id: self.events[id] for id in self.heap}

    def keep_bytes(self, size: int) -> int:
        """Keep the first events that fit in `size` bytes, and return how many bytes they take."""
        ordered = sorted(self.events.values(), key=lambda event: (self.timer_of(event), event.id))
        totals = [total for total in accumulate(len(_encode(event)) for event in ordered) if total <= size]
        self.keep_first(len(totals))
        return totals[-1] if totals else 0


class Lines(dict[State, Line]):
    """One queue's lines. Each is made on first use."""

    def __init__(self, counts: Mapping[State, int]) -> None:
        super().__init__({state: Line(state, START) for state, count in counts.items() if count})

    def __missing__(self, state: State) -> Line:
        line = self[state] = Line(state, END)
        return line


class Front:
    """Every line, sharing one allowance of events and bytes."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._lines: dict[str, Lines] = {}
        self._filled: dict[Line, None] = {}
        """The lines that may hold events."""
        self._size = 0
        self._bytes = 0
        """An upper bound: events that leave are not subtracted until `evict` measures again."""

    def __len__(self) -> int:
        return self._size

    def lines(self, queue: str, counts: Mapping[State, int]) -> Lines:
        """A queue's lines. `counts` says which states are empty, and so need no read from the disk."""
        lines = self._lines.get(queue)
        if lines is None:
            lines = self._lines[queue] = Lines(counts)
        return lines

    def drop(self, queue: str) -> None:
        """Forget a queue's lines."""
        for line in self._lines.pop(queue, {}).values():
            self._filled.pop(line, None)
        # A change that stopped halfway may have left the running total wrong.
        self._recount()

    @property
    def share(self) -> int:
        """How many events one line may read ahead."""
        return max(1, self._capacity // (4 * max(1, len(self._filled))))

    def read_ahead(self, line: Line) -> int:
        """How many events a refill reads: the line's share, or fewer if its records are large."""
        return max(1, min(self.share, self.share * BYTES_PER_EVENT // line.record_bytes, _MOST_READ_AHEAD))

    def offer(self, line: Line, events: list[Event]) -> None:
        """Account for events that have just entered a line's state."""
        first = (min(map(line.timer_of, events)), "")
        if first >= line.horizon:
            return
        if line.events or line.in_demand:
            self.add(line, events)
        else:
            line.horizon = first

    def add(self, line: Line, events: list[Event]) -> None:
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
            size = size_in_bytes(events if len(entries) == len(events) else [held[id] for _, id in entries])
            self._bytes += size
            line.record_bytes = size // len(entries)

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
        """When over either limit, shorten the largest lines, so that no queue can crowd out another.

        It goes down to three quarters of the limit, so that it need not run again at once.
        """
        if self._size > self._capacity:
            self._evict_by_count(self._capacity * 3 // 4)
        if self._bytes > self._capacity * BYTES_PER_EVENT:
            self._evict_by_bytes(self._capacity * BYTES_PER_EVENT * 3 // 4)

    def _evict_by_count(self, allowance: int) -> None:
        lines = sorted(self._filled, key=lambda line: len(line.events))
        for index, line in enumerate(lines):
            line.keep_first(allowance // (len(lines) - index))
            allowance -= len(line.events)
        self._recount()

    def _evict_by_bytes(self, allowance: int) -> None:
        sizes = {line: size_in_bytes(list(line.events.values())) for line in self._filled}
        for index, line in enumerate(sorted(sizes, key=sizes.__getitem__)):
            if sizes[line] > (share := allowance // (len(sizes) - index)):
                sizes[line] = line.keep_bytes(share)
            allowance -= sizes[line]
        self._bytes = sum(sizes.values())
        self._recount()

    def _recount(self) -> None:
        self._filled = {line: None for line in self._filled if line.events}
        self._size = sum(len(line.events) for line in self._filled)
