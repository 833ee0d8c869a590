"""The queues' counts and rate windows as one daemon last read them, with its own commits since."""

from collections.abc import Collection, Iterable

import msgspec

from duebell_storage.cluster import reads
from duebell_storage.cluster.session import Session
from duebell_storage.cluster.writes import Writes
from duebell_storage.records import State, Window

_BY_QUEUE = msgspec.json.Decoder(dict[str, tuple[dict[int, int], Window]])


class Counts:
    def __init__(self) -> None:
        self.windows: dict[str, Window] = {}
        self._counts: dict[str, dict[State, int]] = {}

    def of(self, queue: str, states: Iterable[State], staged: Writes) -> dict[State, int]:
        read = self._counts.get(queue, {})
        return {state: read.get(state, 0) + staged.counts.get((queue, state), 0) for state in states}

    async def read(self, session: Session, queues: Collection[str]) -> None:
        [(json,)] = await session.run(reads.COUNTS_AND_WINDOWS, {"queues": reads.SEPARATOR.join(queues)})
        for queue, (counts, window) in _BY_QUEUE.decode(json).items():
            self._counts[queue] = {reads.STATE_OF[code]: count for code, count in counts.items()}
            self.windows[queue] = window

    async def read_all(self, session: Session) -> None:
        """This leaves the windows as they are."""
        self._counts = {}
        for queue, code, count in await session.run(reads.ALL_COUNTS):
            self._counts.setdefault(queue, {})[reads.STATE_OF[code]] = count

    def add(self, committed: Writes) -> None:
        for (queue, state), change in committed.counts.items():
            counts = self._counts.setdefault(queue, {})
            counts[state] = counts.get(state, 0) + change
        self.windows.update(committed.windows)

    def forget(self, queue: str) -> None:
        self._counts.pop(queue, None)
        self.windows.pop(queue, None)
