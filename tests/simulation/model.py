"""The lifecycle written the naive way: a dict, and a sort for every question."""

from dataclasses import dataclass
from itertools import count

MAX_ATTEMPTS = 3
RETENTION_MS = 60_000
FIRST_BACKOFF_MS = 1000

_versions = count()


@dataclass
class Version:
    """What one schedule asked for. Each has an idempotency key of its own."""

    due_ms: int
    payload: object
    tags: tuple
    number: int = 0

    def __post_init__(self):
        self.number = next(_versions)


@dataclass
class Entry:
    version: Version
    state: str = "scheduled"
    attempt: int = 0
    revision: int | None = None
    next: Version | None = None
    lease: str | None = None
    lease_ends_ms: int = 0
    ended_by: str | None = None
    alone: bool = False
    finished_ms: int = 0


class Model:
    def __init__(self, now_ms):
        self.now_ms = now_ms
        self.paused = False
        self.entries = {}

    def advance(self, step_ms):
        self.now_ms += step_ms
        for id, entry in list(self.entries.items()):
            if entry.state in ("done", "dead", "cancelled"):
                if entry.finished_ms + RETENTION_MS <= self.now_ms:
                    del self.entries[id]
            elif entry.state == "leased" and entry.lease_ends_ms <= self.now_ms:
                self._end(entry, "expire", entry.version.due_ms)

    def schedule(self, id, version, *, if_absent, revision):
        entry = self.entries.get(id)
        if entry is None:
            self.entries[id] = Entry(version, revision=revision)
            return "created"
        if if_absent:
            return "exists"
        if not self._accept(entry, revision):
            return "stale"
        outcome = "replaced" if entry.state in ("scheduled", "leased") else "created"
        if entry.state == "leased":
            entry.next = version
        else:
            self._begin(entry, version)
        return outcome

    def cancel(self, id, revision=None):
        entry = self.entries.get(id)
        if entry is None:
            if revision is not None:
                self.entries[id] = marker = Entry(Version(self.now_ms, None, ()), revision=revision)
                self._finish(marker, "cancelled")
            return "not_found"
        if not self._accept(entry, revision):
            return "stale"
        if entry.state == "done":
            return "finished"
        if entry.state == "leased":
            entry.ended_by, entry.next = "cancel", None
        if entry.state != "cancelled":
            self._finish(entry, "cancelled")
        at_work = entry.ended_by == "cancel" and self.now_ms < entry.lease_ends_ms
        return "cancelled_in_flight" if at_work else "cancelled"

    def retry(self, id):
        entry = self.entries[id]
        entry.state, entry.attempt, entry.version.due_ms = "scheduled", 0, self.now_ms

    def select(self, states, tag=None):
        chosen = [
            (entry.version.due_ms, id)
            for id, entry in self.entries.items()
            if entry.state in states
            and tag in (None, *entry.version.tags, *(entry.next.tags if entry.next else ()))
        ]
        return [id for _, id in sorted(chosen)]

    def due(self, now_ms):
        return [id for id in self.select(["scheduled"]) if self.entries[id].version.due_ms <= now_ms]

    def get_ready(self, now_ms, limit):
        ready = [] if self.paused else self.due(now_ms)[:limit]
        for id in ready:
            self._finish(self.entries[id], "done")
        return ready

    def next_batch(self, limit):
        batch = []
        for id in [] if self.paused else self.due(self.now_ms)[:limit]:
            if self.entries[id].alone:
                return batch or [id]
            batch.append(id)
        return batch

    def grant(self, id, lease, lease_ms):
        entry = self.entries[id]
        entry.state, entry.lease, entry.ended_by = "leased", lease, None
        entry.lease_ends_ms = self.now_ms + lease_ms
        entry.attempt += 1

    def answer(self, call, id, lease, *, time_ms=None, permanent=False):
        entry = self.entries.get(id)
        if entry is None or entry.lease != lease:
            return "lease_lost"
        if entry.state != "leased":
            return {call: "ok", "cancel": "cancelled"}.get(entry.ended_by, "lease_lost")
        if call == "extend":
            entry.lease_ends_ms = self.now_ms + time_ms
        else:
            wait_ms = FIRST_BACKOFF_MS * 2 ** (entry.attempt - 1) if time_ms is None else time_ms
            self._end(entry, call, None if permanent else self.now_ms + wait_ms)
        return "ok"

    def _end(self, entry, call, due_ms):
        entry.ended_by = call
        if entry.next is not None:
            self._begin(entry, entry.next)
        elif call == "release":
            entry.state = "scheduled"
            entry.attempt -= 1
        elif call == "ack":
            self._finish(entry, "done")
        else:
            entry.alone = call == "expire"
            if due_ms is None or entry.attempt >= MAX_ATTEMPTS:
                self._finish(entry, "dead")
            else:
                entry.state, entry.version.due_ms = "scheduled", due_ms

    def _begin(self, entry, version):
        entry.version, entry.state, entry.attempt, entry.next, entry.alone = (
            version,
            "scheduled",
            0,
            None,
            False,
        )

    def _finish(self, entry, state):
        entry.state, entry.finished_ms = state, self.now_ms

    def _accept(self, entry, revision):
        if revision is not None and revision < (entry.revision or 0):
            return False
        entry.revision = entry.revision if revision is None else revision
        return True
