"""How many scheduled events fall due in each minute. The table keeps this, for forecasts."""

from collections import Counter
from collections.abc import Iterable

from duebell_storage.embedded.journal import Place
from duebell_storage.records import MINUTE_MS, Event, State


def net_change(old: Iterable[Place], new: Iterable[Event | None]) -> Counter[int]:
    scheduled = State.SCHEDULED
    change = Counter([event.due_ms // MINUTE_MS for event in new if event and event.state is scheduled])
    change.subtract(Counter([due_ms // MINUTE_MS for state, due_ms, _ in old if state is scheduled]))
    return change
