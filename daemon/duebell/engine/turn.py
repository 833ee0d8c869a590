"""One turn of the actor: a transaction on the store, at one instant."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from random import Random
from typing import Protocol, TypeVar

from duebell.config import Config
from duebell.engine.subscribers import Subscriber, Subscribers
from duebell.wire.answers import Leases, Outcome, Result
from duebell.wire.names import hidden_name
from duebell_storage.documents import document_bytes
from duebell_storage.protocol import Query, Store
from duebell_storage.records import ClockReading, Event, Position, State

ANSWER_BYTES = 4 * 2**20
"""An answer is cut short once its payloads reach this size."""

_ALLOWANCE_BYTES = ANSWER_BYTES
_EVENT_BYTES = 1000
"""An event's share of a turn, beside its payload."""


class _Named(Protocol):
    @property
    def id(self) -> str: ...


Item = TypeVar("Item", bound=_Named)


class Turn:
    def __init__(
        self,
        store: Store,
        config: Config,
        subscribers: Subscribers,
        random: Random,
        now: ClockReading,
    ) -> None:
        self.store = store
        self.policy = config.policy
        self.subscribers = subscribers
        self.random = random
        self.now = now
        self.touched: dict[str, None] = {}
        """The queues whose timers may have moved, in the order met."""
        self.batches: list[tuple[Subscriber, Leases]] = []
        """To be pushed after the commit."""
        self.watched: defaultdict[str, list[tuple[Event, Event]]] = defaultdict(list)
        """Changes of state, in the queues that have a ledger or recurrences, or notify another."""
        self.cleared = 0
        self.unfinished: set[str] = set()
        """How many reminders and occurrences were dealt with, and the queues where more are in the way."""
        self._known: defaultdict[str, dict[str, Event | None]] = defaultdict(dict)
        self._bytes_out = 0

    @property
    def is_full(self) -> bool:
        """Whether it has handed out enough. The rest waits for the next turn."""
        return self._bytes_out >= _ALLOWANCE_BYTES

    def has_config_mismatch(self, queue: str) -> bool:
        """Whether another daemon has made this queue, as another kind than this one's config says."""
        settings, policy = self.store.queues[queue], self.policy(queue)
        return settings.once != policy.once or settings.payments != policy.payments

    def renew_allowance(self) -> None:
        self._bytes_out = 0

    async def load(self, queue: str, ids: Sequence[str]) -> None:
        if ids:
            self._known[queue].update(await self.store.load(queue, ids))

    def know(self, queue: str, events: Iterable[Event]) -> None:
        self._known[queue].update({event.id: event for event in events})

    def event(self, queue: str, id: str) -> Event | None:
        """The current record of an id that was loaded."""
        return self._known[queue].get(id)

    async def take(self, queue: str, state: State, *, until_ms: int, limit: int) -> list[Event]:
        self.touched[queue] = None
        return await self.store.take(queue, state, until_ms=until_ms, limit=limit)

    async def page(self, queue: str, query: Query) -> tuple[list[Event], Position | None]:
        """As many as go in one answer, with their documents; and where the next page starts."""
        events, following = await self.store.query(queue, query)
        if (count := self.fitting(events)) < len(events):
            following = (events[count].due_ms, events[count].id)
        return await self.store.load_documents(events[:count]), following

    def apply(
        self,
        queue: str,
        items: Iterable[Item],
        rule: Callable[[Event | None, Item], tuple[Event | None, Outcome]],
        *,
        dry_run: bool = False,
    ) -> list[Result]:
        """Run a rule on the event that each item names, in order, and stage what changes."""
        known = self._known[queue]
        changed: dict[str, Event | None] = {}
        results = []
        for item in items:
            id = item.id
            stored = changed[id] if id in changed else known.get(id)
            event, outcome = rule(stored, item)
            if event is not stored:
                changed[id] = event
            results.append(Result(id, outcome))
        if not dry_run:
            self.put(queue, changed)
        return results

    def replace(self, queue: str, before: Sequence[Event], after: Iterable[Event | None]) -> None:
        """Stage a new record, or None to delete it, for each of these events."""
        ids = [event.id for event in before]
        self._known[queue].update(zip(ids, before, strict=True))
        self.put(queue, dict(zip(ids, after, strict=True)))

    def promise(self, subscriber: Subscriber, token: str, batch: Leases) -> None:
        self.subscribers.note_batch(subscriber, token, len(batch.events))
        self.batches.append((subscriber, batch))

    def fitting(self, events: list[Event]) -> int:
        """How many of these go in one answer. They count against this turn."""
        sizes = list(map(document_bytes, events))
        count, total = len(sizes), sum(sizes)
        while total > ANSWER_BYTES:
            count -= 1
            total -= sizes[count]
        self._bytes_out += total + _EVENT_BYTES * count
        return count

    def put(self, queue: str, changed: dict[str, Event | None]) -> None:
        """Stage records, or None to delete one. Each id was loaded, or is new."""
        if not changed:
            return
        known = self._known[queue]
        policy = self.policy(queue)
        if policy.payments or policy.notify_queue or hidden_name(queue, "recurring") in self.store.queues:
            pairs = ((known.get(id), new) for id, new in changed.items())
            self.watched[queue] += [
                (old, new) for old, new in pairs if old and new and old.state != new.state
            ]
        # This comes second, since it swaps large results for stand-ins that a later change may delete.
        self.store.stage(queue, known, changed)
        self.subscribers.note_changes(known, changed)
        self.touched[queue] = None
        known.update(changed)
