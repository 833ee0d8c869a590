"""What a transaction has staged, and the statements that write it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, groupby
from operator import attrgetter

import msgspec

from duebell_storage.cluster.reads import SEPARATOR, items
from duebell_storage.cluster.session import Session
from duebell_storage.protocol import Conflict
from duebell_storage.records import (
    HELD,
    STATE_CODE,
    TIMER_OF,
    ClockReading,
    Event,
    QueueSettings,
    State,
    Window,
    encode_events,
)

Rows = dict[str, list[Event]]
"""By queue."""

_COLUMNS = ("id", "queue", "state", "due_ms", "timer_ms", "lease", "record")
_INSERT = f"""
    INSERT INTO duebell.events ({", ".join(_COLUMNS)})
    SELECT id, queue, state::smallint, due_ms::bigint, timer_ms::bigint, nullif(lease, '-'), record
    FROM unnest({", ".join(map(items, _COLUMNS))}) AS new ({", ".join(_COLUMNS)})"""
# For rows that are there and locked. Unlike an UPDATE with a join, this has no plan to get wrong.
_UPDATE = f"""{_INSERT}
    ON CONFLICT (id, queue) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _COLUMNS[2:])}"""
_DELETE = f"DELETE FROM duebell.events WHERE id = ANY({items('ids')}) AND queue = %(queue)s"
_TAG_COLUMNS = ("due_ms", "state", "queue", "tag", "id")
_TAG_ROWS = f"""
    SELECT due_ms::bigint, state::smallint, queue, tag, id
    FROM unnest({", ".join(map(items, _TAG_COLUMNS))}) AS given ({", ".join(_TAG_COLUMNS)})"""
_ADD_TAGS = f"INSERT INTO duebell.tags ({', '.join(_TAG_COLUMNS)}) {_TAG_ROWS}"
_DROP_TAGS = f"""
    DELETE FROM duebell.tags WHERE ctid = ANY(ARRAY(
        SELECT (SELECT ctid FROM duebell.tags WHERE (due_ms, state, queue, tag, id)
            = (old.due_ms, old.state, old.queue, old.tag, old.id))
        FROM ({_TAG_ROWS}) AS old))"""
_ADD_DOCUMENT = "INSERT INTO duebell.documents VALUES (%(number)s, %(json)s)"
_DROP_DOCUMENTS = "DELETE FROM duebell.documents WHERE number = ANY(%(numbers)s::bigint[])"
_NEXT_VERSION = "UPDATE duebell.store SET queues_version = queues_version + 1 RETURNING queues_version"
_SET_QUEUES = f"""
    INSERT INTO duebell.queues AS old (name, settings, version)
    SELECT *, %(version)s FROM unnest({items("names")}, {items("settings")})
    ON CONFLICT (name) DO UPDATE SET settings = excluded.settings, version = excluded.version
    WHERE old.version <= %(seen)s RETURNING 1"""
_SET_WINDOW = "UPDATE duebell.queues SET rate_window = %(window)s WHERE name = %(queue)s"
_DROP_COUNTS = f"DELETE FROM duebell.counts WHERE queue = ANY({items('queues')})"
_COUNT = f"""
    WITH counted AS (
        INSERT INTO duebell.counts AS old
        SELECT queue, state::smallint, %(stripe)s, change::bigint
        FROM unnest({items("queues")}, {items("states")}, {items("changes")}) AS new (queue, state, change)
        ON CONFLICT (queue, state, stripe) DO UPDATE SET change = old.change + excluded.change)
    INSERT INTO duebell.daemons AS old VALUES (%(daemon)s, 1, %(wall_ms)s, %(lease_ms)s)
    ON CONFLICT (daemon) DO UPDATE
    SET commits = old.commits + 1, wall_ms = excluded.wall_ms, lease_ms = excluded.lease_ms
    RETURNING commits"""

_join = SEPARATOR.join
_id_of = attrgetter("id")


@dataclass
class Writes:
    """One transaction's changes. `flush` may be called several times, so that reads see them."""

    seen_version: int
    """The version of the queues' settings that this transaction read."""
    any: bool = False
    events: dict[str, dict[str, Event | None]] = field(default_factory=dict)
    """By queue and id. None deletes one."""
    stored: dict[str, dict[str, Event]] = field(default_factory=dict)
    """What the database has of those events."""
    documents: dict[int, str | None] = field(default_factory=dict)
    queues: dict[str, QueueSettings | None] = field(default_factory=dict)
    """None removes one."""
    windows: dict[str, Window] = field(default_factory=dict)
    counts: Counter[tuple[str, State]] = field(default_factory=Counter)

    def add(self, queue: str, before: Mapping[str, Event | None], after: Mapping[str, Event | None]) -> None:
        self.any = True
        stored, events = self.stored.setdefault(queue, {}), self.events.setdefault(queue, {})
        ids = after.keys() - events.keys() if events else after.keys()
        stored.update({event.id: event for event in map(before.get, ids) if event})
        events.update(after)

    async def flush(self, session: Session) -> None:
        """An id that another daemon made meanwhile could not be locked, and so shows here as a `Conflict`."""
        if self.events:
            await self._flush_events(session)
        documents, self.documents = self.documents, {}
        for number, json in documents.items():
            if json is not None:
                await session.run(_ADD_DOCUMENT, {"number": number, "json": json})
        if dropped := [number for number, json in documents.items() if json is None]:
            await session.run(_DROP_DOCUMENTS, {"numbers": dropped})

    async def finish(self, session: Session, stripe: int, daemon: int, reading: ClockReading) -> int:
        """Write everything but the COMMIT. Returns how many commits this daemon will then have had."""
        await self.flush(session)
        if self.queues:
            [(version,)] = await session.run(_NEXT_VERSION)
            names = sorted(self.queues)
            settings = _join(msgspec.json.encode(self.queues[name]).decode() for name in names)
            fields = {
                "names": _join(names),
                "settings": settings,
                "version": version,
                "seen": self.seen_version,
            }
            if len(await session.run(_SET_QUEUES, fields)) < len(names):
                raise Conflict("another daemon has changed a queue")
        for queue, window in self.windows.items():
            await session.run(_SET_WINDOW, {"queue": queue, "window": msgspec.json.encode(window).decode()})
        if removed := {queue for queue, settings in self.queues.items() if settings is None}:
            await session.run(_DROP_COUNTS, {"queues": _join(removed)})
        changes = sorted(
            (queue, STATE_CODE[state], n)
            for (queue, state), n in self.counts.items()
            if n and queue not in removed
        )
        lists = {
            name: _join(str(row[i]) for row in changes)
            for i, name in enumerate(("queues", "states", "changes"))
        }
        clocks = {"wall_ms": reading.wall_ms, "lease_ms": reading.lease_ms}
        [(commits,)] = await session.run(_COUNT, {"stripe": stripe, "daemon": daemon, **lists, **clocks})
        return int(commits)

    async def _flush_events(self, session: Session) -> None:
        """Every daemon writes rows in one order, by queue and then by id."""
        new: Rows = {}
        changed: Rows = {}
        for queue, events in sorted(self.events.items()):
            kept, stored = sorted(filter(None, events.values()), key=_id_of), self.stored[queue]
            new[queue] = [event for event in kept if event.id not in stored]
            changed[queue] = [event for event in kept if event.id in stored]
        for sql, rows in ((_INSERT, new), (_UPDATE, changed)):
            if any(rows.values()):
                await session.run(sql, _event_columns(rows))
        old_tags = [tag for queue, stored in self.stored.items() for tag in _tags(queue, stored.values())]
        new_tags = [tag for queue in new for tag in _tags(queue, new[queue] + changed[queue])]
        for sql, tags in ((_DROP_TAGS, old_tags), (_ADD_TAGS, new_tags)):
            if tags:
                await session.run(sql, _tag_columns(tags))
        for queue, stored in self.stored.items():
            if len(changed[queue]) < len(stored):
                ids = [id for id in stored if self.events[queue][id] is None]
                await session.run(_DELETE, {"queue": queue, "ids": _join(ids)})
        self.events, self.stored = {}, {}


def _event_columns(rows: Rows) -> dict[str, str]:
    """No value may be empty text: PostgreSQL would read a list of one empty value as an empty list."""
    events = list(chain.from_iterable(rows.values()))
    timers: list[int] = []
    leases, states = [], []
    for state, same in groupby(events, attrgetter("state")):
        run = list(same)
        states += [str(STATE_CODE[state])] * len(run)
        timers += map(TIMER_OF[state], run)
        leases += [e.lease.token if e.lease else "-" for e in run] if state in HELD else ["-"] * len(run)
    return {
        "id": _join(map(_id_of, events)),
        "queue": _join(chain.from_iterable([queue] * len(some) for queue, some in rows.items())),
        "state": _join(states),
        "due_ms": _join_numbers([event.due_ms for event in events]),
        "timer_ms": _join_numbers(timers),
        "lease": _join(leases),
        "record": _join(encode_events(events)),
    }


def _join_numbers(numbers: list[int]) -> str:
    """This is several times as fast as `str` for each."""
    return msgspec.json.encode(numbers)[1:-1].decode().replace(",", SEPARATOR)


def _tags(queue: str, events: Iterable[Event]) -> list[tuple[str, str, Event]]:
    return [
        (queue, tag, e) for e in events if e.tags or e.next or e.group is not None for tag in e.all_tags()
    ]


def _tag_columns(rows: list[tuple[str, str, Event]]) -> dict[str, str]:
    return {
        "queue": _join([queue for queue, _, _ in rows]),
        "tag": _join([tag for _, tag, _ in rows]),
        "id": _join([event.id for _, _, event in rows]),
        "state": _join([str(STATE_CODE[event.state]) for _, _, event in rows]),
        "due_ms": _join([str(event.due_ms) for _, _, event in rows]),
    }
