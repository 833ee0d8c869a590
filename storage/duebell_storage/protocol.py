"""What the engine needs from a store."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from duebell_storage.records import MAX_TIME_MS, ClockReading, Event, Position, QueueSettings, State


class StoreError(Exception):
    """The store cannot be opened, read or written. A commit that raises this may have landed."""


@dataclass(frozen=True, kw_only=True)
class Query:
    """Events of one queue, by due time and then id, from `start` to `until_ms` inclusive."""

    states: Collection[State]
    limit: int
    tag: str | None = None
    start: Position = (0, "")
    until_ms: int = MAX_TIME_MS


@dataclass(frozen=True)
class Snapshot:
    """The bytes of a backup."""

    size: int
    chunks: AsyncIterator[bytes]


class Store(Protocol):
    """One task uses a store, as a series of transactions: it reads, stages changes, and commits.

    Reads see what has been staged. After any `StoreError` only `reload` may be called.
    """

    @property
    def queues(self) -> Mapping[str, QueueSettings]:
        """Every queue that exists. The methods below take only these names."""

    @property
    def last_reading(self) -> ClockReading | None:
        """The clocks at the latest commit."""

    @property
    def congested(self) -> bool:
        """Whether work that can wait should wait, for the store to catch up."""

    @property
    def backlog_bytes(self) -> int:
        """How much it has to catch up on."""

    def counts(self, queue: str) -> Mapping[State, int]:
        """For each state that the queue's events can be in."""

    def first_timer_ms(self, queue: str, state: State) -> int | None:
        """A time that no timer of this state precedes; None if it has no events.

        It can be too early, but after a `take` that comes up short it is later than that call's `until_ms`.
        """

    async def load(self, queue: str, ids: Collection[str]) -> dict[str, Event]:
        """The events that have these ids."""

    async def take(self, queue: str, state: State, *, until_ms: int, limit: int) -> list[Event]:
        """The first events of a state by timer, then id. The caller must `stage` or `put_back` each."""

    def put_back(self, queue: str, events: Sequence[Event]) -> None: ...

    async def query(self, queue: str, query: Query) -> tuple[list[Event], Position | None]:
        """A page of events, and where the next page starts if there is one."""

    async def count_due(self, queue: str, *, until_ms: int, limit: int) -> int:
        """How many scheduled events are due by `until_ms`, counting no further than `limit`."""

    async def unstow(self, events: list[Event]) -> list[Event]:
        """The same events with each document as text."""

    def stage_queue(self, queue: str, settings: QueueSettings) -> None:
        """Create a queue or change its settings."""

    def stage(self, queue: str, before: Mapping[str, Event | None], after: dict[str, Event | None]) -> None:
        """Replace events, where None deletes one. `before` holds the current record of each that has one.

        The store may stow documents, and then leaves in `after` the records as it keeps them.
        """

    async def commit(self, reading: ClockReading) -> bool:
        """Return once all that was staged is on disk: True if there was anything."""

    async def prepare(self) -> None:
        """Between transactions: do ahead of need what would otherwise delay the next one."""

    async def reload(self) -> None:
        """Forget what is staged and start again from the disk. Raises unless the disk can be written."""

    def snapshot(self, wake: Callable[[], None]) -> AbstractAsyncContextManager[Snapshot]:
        """All that has been committed. Another task may call this; `wake` must bring about a `prepare`."""
