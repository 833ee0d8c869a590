"""A range of one queue's events, as both the table and the overlay are asked for it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from operator import attrgetter

from duebell_storage.records import TIMER_FIELD, Event, Position, State

START: Position = (0, "")
END: Position = (2**63 - 1, "")


@dataclass(frozen=True, kw_only=True)
class Span:
    """The events of one state from `start` to `until_ms` inclusive, by time and then id."""

    state: State
    by_timer: bool = False
    """Whether the time is the state's timer, rather than the due time. It cannot be combined with a tag."""
    tag: str | None = None
    start: Position = START
    until_ms: int = END[0]

    @property
    def time_field(self) -> str:
        return TIMER_FIELD[self.state] if self.by_timer else "due_ms"

    @property
    def position_of(self) -> Callable[[Event], Position]:
        return attrgetter(self.time_field, "id")


def are_at(events: list[Event], positions: list[Position], states: Collection[State], span: Span) -> bool:
    """Whether the events that were fetched by id are what an index of these states promised."""
    return (
        all(event.state in states for event in events)
        and (span.tag is None or all(span.tag in event.all_tags() for event in events))
        and sorted(map(span.position_of, events)) == positions
    )
