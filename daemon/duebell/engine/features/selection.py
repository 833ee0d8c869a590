"""Which events a list shows, or a cancel or a retry acts on when it names no ids."""

from collections.abc import Sequence
from dataclasses import dataclass

from duebell.engine.core.turn import Turn
from duebell.engine.features.intake import check_group
from duebell.errors import InvalidRequest
from duebell.rules.policy import Policy
from duebell.times import show_instant
from duebell_storage.protocol import Query
from duebell_storage.records import GROUP_TAG, Event, Position, State


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The store finds events by `states`, and by `tag` or `group`. The filters are applied to each."""

    states: Sequence[State]
    tag: str | None = None
    group: str | None = None
    error: str | None = None
    """Text that the latest attempt's error contains."""
    since_ms: int | None = None
    """The earliest time of finishing."""

    @property
    def is_narrowed(self) -> bool:
        """Whether the store reads only a part of the queue."""
        return self._stored_tag is not None

    @property
    def _stored_tag(self) -> str | None:
        return self.tag if self.group is None else GROUP_TAG + self.group

    def check(self, policy: Policy) -> None:
        if self.tag is not None and self.group is not None:
            raise InvalidRequest("group: give only one of `tag` and `group`")
        check_group(policy, self.group)

    @property
    def is_filtered(self) -> bool:
        return self.error is not None or self.since_ms is not None

    def query(self, *, start: Position, until_ms: int, limit: int) -> Query:
        return Query(states=self.states, tag=self._stored_tag, start=start, until_ms=until_ms, limit=limit)

    async def last_due_ms(self, turn: Turn, queue: str) -> int | None:
        return await turn.last_due_ms(queue, self.states, tag=self._stored_tag)

    def matches(self, event: Event) -> bool:
        return (
            event.state in self.states
            and (not self.is_narrowed or self._stored_tag in event.all_tags())
            and (self.since_ms is None or self.since_ms <= (event.finished_ms or 0))
            and (self.error is None or self.error in _latest_error(event))
        )

    def __str__(self) -> str:
        """For the audit trail."""
        since = None if self.since_ms is None else show_instant(self.since_ms)
        parts = {"tag": self.tag, "group": self.group, "error": self.error, "since": since}
        return ", ".join(f"{name}={value}" for name, value in parts.items() if value is not None) or "all"


def _latest_error(event: Event) -> str:
    return (event.history[-1].error or "") if event.history else ""
