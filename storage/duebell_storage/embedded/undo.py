"""What it takes to undo the open transaction, which has already changed memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from duebell_storage.embedded.overlay import Layer
from duebell_storage.embedded.schema import QueueRow
from duebell_storage.records import Event, Window


@dataclass(frozen=True)
class Savepoint:
    """One queue's part of a layer, as it was before a change."""

    layer: Layer
    queue: str
    weight: int
    events: int
    places: int
    """How many of each the patch had. Dicts keep their order, so those added since are the last."""
    ids: list[str]
    previous: list[Event | None]
    """The ids that change, and what the patch had for each."""

    @classmethod
    def before(cls, layer: Layer, queue: str, changes: Mapping[str, Event | None]) -> "Savepoint":
        patch = layer.patches[queue]
        return cls(
            layer=layer,
            queue=queue,
            weight=layer.weight,
            events=len(patch.events),
            places=len(patch.places),
            ids=list(changes),
            previous=list(map(patch.events.get, changes)),
        )

    def restore(self) -> None:
        patch = self.layer.patches[self.queue]
        while len(patch.events) > self.events:
            patch.events.popitem()
        while len(patch.places) > self.places:
            patch.places.popitem()
        patch.events.update(
            {id: event for id, event in zip(self.ids, self.previous, strict=True) if id in patch.events}
        )
        patch.indexes.clear()
        patch.group_index = None
        if not patch.events:
            del self.layer.patches[self.queue]
        self.layer.weight = self.weight


@dataclass
class UndoLog:
    """Each note is made before the change that it undoes, so a change that stops halfway is undone too."""

    savepoints: list[Savepoint] = field(default_factory=list)
    queues: dict[str, QueueRow | None] = field(default_factory=dict)
    """Each changed queue's settings and counts at the last commit; None if the queue is new."""
    windows: dict[str, Window] = field(default_factory=dict)
    in_front: set[str] = field(default_factory=set)
    """The queues whose part of the front may have changed."""
