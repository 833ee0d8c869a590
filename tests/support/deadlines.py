from contextlib import contextmanager

from duebell.engine.features.deadlines import changes
from duebell.engine.features.deadlines.table import DEADLINES


@contextmanager
def stored_as_in_format_1(monkeypatch):
    """Records get no tags, and no note of the reminders that are cancelled."""

    def store(turn, queue, records):
        DEADLINES.put(turn, queue, [record for record in records if not record.value.cancelled])

    with monkeypatch.context() as patch:
        patch.setattr(changes, "store", store)
        yield
