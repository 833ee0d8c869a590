"""Checks the promises after every commit, fold and answer, against its own copy of what is on the disk."""

from collections import Counter, defaultdict
from typing import NamedTuple

import msgspec

from duebell.wire import operations
from duebell_storage.embedded.journal import Entry
from duebell_storage.records import FINISHED, HELD, MINUTE_MS, Ending, Event, Occurrence, State

_decode_entry, _decode_event = (msgspec.json.Decoder(kind).decode for kind in (Entry, Event))


class Change(NamedTuple):
    """A write to an event of a queue that callers can name."""

    queue: str
    old: Event | None
    new: Event

    @property
    def is_delivery(self):
        return self.new.state is State.LEASED and _token(self.new) != _token(self.old)

    def enters(self, state):
        return self.new.state is state and (self.old is None or self.old.state is not state)


class Auditor:
    def __init__(self):
        self.story = []
        self.clock = None
        self.stored = defaultdict(dict)
        self.watchers = []
        """Each is shown the changes of every commit, and the time by which the daemon made them."""
        self.groups = {}
        """The checks for each queue that has groups."""
        self._documents = {}
        self._numbers = {}
        self._at_entry = [{}]
        self._versions = defaultdict(list)
        """Every record that an id has had on the disk."""
        self._called_off = {}
        """The highest revision of each id that a caller was told would not run."""

    def note(self, *words):
        self.story.append((self.clock.elapsed_ms(), *words))

    def committed(self, number, data):
        entry = _decode_entry(data)
        assert number == len(self._at_entry), "an entry's number was repeated or skipped"
        self._documents.update({key: text for key, text in entry.documents.items() if text is not None})
        seen = []
        for changes in entry.changes:
            queue, events = changes.queue, self.stored[changes.queue]
            if not is_hidden(queue):
                seen += self._check_changes(number, changes, entry.reading)
            groups = self.groups.get(queue.removesuffix(".groups"))
            before = groups and dict(events)
            events.update({event.id: event for event in changes.written})
            for id in changes.deleted:
                events.pop(id, None)
            if groups:
                groups.changed(before, changes, entry.reading)
        for groups in self.groups.values():
            groups.check_records()
        for queue, row in entry.queues.items():
            self._numbers[queue] = row.number
            assert Counter(row.counts) == Counter(e.state for e in self.stored[queue].values()), (
                "wrong counts"
            )
        self._at_entry.append({queue: dict(events) for queue, events in self.stored.items()})
        for watcher in self.watchers if seen else ():
            watcher.committed(seen, entry.reading.wall_ms)

    def _check_changes(self, number, changes, reading):
        queue, events = changes.queue, self.stored[changes.queue]
        seen = [Change(queue, events.get(event.id), event) for event in changes.written]
        # A restore writes its events in no particular order, and a story must be the same each time.
        for _, old, new in sorted(seen, key=lambda change: change.new.id):
            self.note("commit", number, queue, new.id, new.state.value, new.revision)
            self._check_ending(old, new, reading)
            self._versions[queue, new.id].append(new)
        self._check_leases(queue, [change.new for change in seen if change.is_delivery], reading)
        # An event that was made and taken back in one step was never stored.
        for id in filter(events.__contains__, changes.deleted):
            self.note("commit", number, queue, id, "deleted")
            # The daemon takes back an occurrence or a notice that is no longer called for.
            may_be_withdrawn = isinstance(events[id].origin, Occurrence) or queue == "notices"
            assert events[id].state in FINISHED or (may_be_withdrawn and events[id].state not in HELD), (
                f"{id} was deleted unfinished"
            )
        return seen

    def restored(self, number):
        """The disk has gone back to how it was after this entry."""
        self.note("restore", number)
        del self._at_entry[number + 1 :]
        self.stored.clear()
        self._versions.clear()
        for queue, events in self._at_entry[number].items():
            self.stored[queue] = dict(events)
            self._versions.update({(queue, id): [event] for id, event in events.items()})
        for groups in self.groups.values():
            groups.restored()

    def text_of(self, document):
        return document if isinstance(document, str) else self._documents[document.number]

    def folded(self, table):
        [(number,)] = table.execute("SELECT folded FROM store")
        self.note("fold", number)
        wanted = {
            (self._numbers[q], id): e
            for q, events in self._at_entry[number].items()
            for id, e in events.items()
        }
        rows = table.execute("SELECT queue, id, record FROM events NATURAL JOIN ids").fetchall()
        assert {(q, id): _decode_event(record) for q, id, record in rows} == wanted, "the fold is wrong"
        assert table.execute("SELECT count(*) FROM events").fetchone() == (len(wanted),), "a row was left"
        assert not table.execute("SELECT * FROM unerased").fetchall(), "a row was not where it should be"
        minutes = Counter(
            (q, e.due_ms // MINUTE_MS) for (q, _), e in wanted.items() if e.state is State.SCHEDULED
        )
        assert {(q, minute): n for q, minute, n in table.execute("SELECT * FROM minutes")} == minutes

    def answered(self, operation, queue, request, answer):
        """Answered means on disk."""

        def was_stored(id, matches):
            assert any(map(matches, self._versions[queue, id])), (
                f"{operation.name} of {id} was answered, and not stored"
            )

        if operation is operations.SCHEDULE:
            # Of an id that is named twice, only the later version need reach the disk.
            pairs = {
                new.id: (new, result) for new, result in zip(request.events, answer.results, strict=True)
            }
            for new, result in pairs.values():
                if result.outcome in ("created", "replaced", "exists"):
                    was_stored(new.id, lambda event, new=new: event.revision == new.revision)
        elif operation is operations.CLAIM:
            for held in answer.events:
                was_stored(held.id, lambda event, held=held: event.lease and event.lease.token == held.lease)
        elif operation is operations.BEGIN and (result := answer.results[0]).outcome == "ok":
            was_stored(result.id, lambda event: event.gate.dispatch == result.dispatch)
        elif operation is operations.ACK and answer.results[0].outcome == "ok":
            [item] = request.items
            was_stored(
                item.id,
                lambda e: e.state is State.DONE or (e.ending is Ending.ACKED and e.lease.token == item.lease),
            )
        elif operation is operations.AMEND and answer.outcome == "ok":
            was_stored(request.id, lambda event: event.gate.amends and event.key != request.idempotency_key)
        elif operation is operations.DELETE and answer.outcome in (
            "cancelled",
            "cancelled_in_flight",
            "not_found",
        ):
            was_stored(request.id, lambda event: event.state in (State.CANCELLED, State.TOMBSTONE))
            self._called_off[queue, request.id] = max(
                request.revision, self._called_off.get((queue, request.id), 0)
            )

    def is_called_off(self, queue, id, revision):
        return revision is not None and revision <= self._called_off.get((queue, id), 0)

    def _check_leases(self, queue, granted, reading):
        events = self.stored[queue]
        if not granted:
            return
        if queue in self.groups:
            self.groups[queue].check_batch(granted, reading)
        else:
            waiting = sorted((e.due_ms, e.id) for e in events.values() if e.state is State.SCHEDULED)
            assert [(e.due_ms, e.id) for e in granted] == waiting[: len(granted)], (
                "out of order, or held twice"
            )
        for event in granted:
            assert event.due_ms <= reading.wall_ms, f"{event.id} is early"
            assert not self.is_called_off(queue, event.id, event.revision), f"{event.id} was cancelled"

    def _check_ending(self, old, new, reading):
        is_restored = new.gate is not None and new.gate.restored_from is not None
        if old is not None and old.state in HELD and not is_restored and new.ending is Ending.EXPIRED:
            assert reading.lease_ms >= old.lease.ends_ms, f"the lease of {new.id} was cut short"


def is_hidden(queue):
    return "." in queue


def _token(event):
    return event and event.lease and event.lease.token
