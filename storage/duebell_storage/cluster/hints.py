"""What one daemon believes of each queue's first timers. Others change the rows, so it is only a hint."""

from collections.abc import Collection, Iterable

from duebell_storage.records import State


class Hints:
    def __init__(self) -> None:
        self._timers: dict[tuple[str, State], int] = {}
        self._due: dict[str, int | None] = {}
        """For scheduled events, and only in the queues that this daemon has been asked about."""
        self.stirred: set[str] = set()
        self.rung: set[str] = set()
        """Heard of since the turn began. A read under way may be older, so these wait for the next."""

    def first_ms(self, queue: str, state: State) -> int | None:
        return (
            self._due.setdefault(queue, 0) if state is State.SCHEDULED else self._timers.get((queue, state))
        )

    def set(self, queue: str, state: State, time_ms: int | None) -> None:
        if state is State.SCHEDULED:
            self._due[queue] = time_ms
        elif time_ms is None:
            self._timers.pop((queue, state), None)
        else:
            self._timers[queue, state] = time_ms

    def lower(self, queue: str, state: State, time_ms: int) -> None:
        if state is not State.SCHEDULED or queue in self._due:
            known_ms = self.first_ms(queue, state)
            self.set(queue, state, time_ms if known_ms is None else min(known_ms, time_ms))

    @property
    def awaited(self) -> Collection[str]:
        return self._due.keys()

    @property
    def has_changes(self) -> bool:
        return bool(self.stirred) or not self._due.keys().isdisjoint(self.rung)

    def learn(self, queue: str, state: State, time_ms: int | None) -> None:
        """From a poll."""
        self.set(queue, state, time_ms)
        if time_ms is not None:
            self.stirred.add(queue)

    def doubt(self, queues: Iterable[str]) -> None:
        """They may have due events. Only those that someone still waits on will be asked about again."""
        for queue in self._due.keys() & queues:
            del self._due[queue]
            self.stirred.add(queue)
