"""The layout of the table file. Changing it changes the data format."""

from collections.abc import Mapping
from typing import Self
from zlib import crc32

from duebell_storage.records import ORDINARY, QueueSettings, Record, State


class QueueRow(Record, frozen=True):
    """`number` stands for the queue's name in every other row."""

    number: int
    settings: QueueSettings
    counts: dict[State, int]
    """Has every state that the queue's events can be in."""
    is_removed: bool = False
    """Such a row is only in the journal and in memory, where it keeps its number from other queues."""

    @classmethod
    def empty(cls, number: int, settings: QueueSettings) -> Self:
        return cls(number, settings, dict.fromkeys(State if settings.once else ORDINARY, 0))


def existing(rows: Mapping[str, QueueRow]) -> dict[str, QueueRow]:
    return {name: row for name, row in rows.items() if not row.is_removed}


def next_number(rows: Mapping[str, QueueRow]) -> int:
    return 1 + max((row.number for row in rows.values()), default=-1)


def _eraser(table: str, *key: str, ending: str = "") -> tuple[str, str]:
    """A view that deletes the rows whose keys are inserted into it.

    `DELETE ... WHERE (a, b) IN (...)` would be plainer, but SQLite may search by `a` alone and scan the rest.
    """
    match = " AND ".join(f"{column} = new.{column}" for column in key)
    return (
        f"CREATE VIEW erase_{table} AS SELECT {', '.join(key)} FROM {table} WHERE 0",
        f"CREATE TRIGGER on_erase_{table} INSTEAD OF INSERT ON erase_{table} "
        f"BEGIN DELETE FROM {table} WHERE {match} {ending}; END",
    )


# A damaged key can lead a search past a sound neighbour, which a scan would still find and deliver again.
# So the key of each row that a fold fails to erase is kept, and such a row counts as damaged.
# The search can also end on the wrong row, and `+id` makes SQLite compare what it has found.
ERASING_EVENTS = (
    """CREATE TABLE unerased (
        queue INTEGER, state INTEGER, due_ms INTEGER, id TEXT,
        PRIMARY KEY (queue, state, due_ms, id)
    ) WITHOUT ROWID""",
    *_eraser(
        "events",
        *("queue", "state", "due_ms", "id"),
        ending="""AND +id = new.id;
            INSERT INTO unerased SELECT new.queue, new.state, new.due_ms, new.id WHERE changes() = 0
            ON CONFLICT DO NOTHING""",
    ),
)

TABLES = (
    # `checkpointed` is a fold that the file has even without its WAL.
    f"""CREATE TABLE store (
        id TEXT NOT NULL,
        paired INTEGER NOT NULL DEFAULT 0,
        folded INTEGER NOT NULL DEFAULT 0,
        reading TEXT NOT NULL DEFAULT 'null',
        checkpointed INTEGER DEFAULT 0,
        checksum INTEGER DEFAULT {crc32(b"null")}
    )""",
    "CREATE TABLE queues (name TEXT PRIMARY KEY, record TEXT NOT NULL, checksum INTEGER) WITHOUT ROWID",
    # The state comes before the due time, so that finished events never lie among due ones.
    # `timer_ms` is 0 while it is scheduled, for then `due_ms` is its timer.
    """CREATE TABLE events (
        queue INTEGER, state INTEGER, due_ms INTEGER, id TEXT,
        timer_ms INTEGER NOT NULL,
        record TEXT NOT NULL,
        checksum INTEGER,
        PRIMARY KEY (queue, state, due_ms, id)
    ) WITHOUT ROWID""",
    "CREATE INDEX events_by_timer ON events (queue, state, timer_ms, id) WHERE state != 0",
    # Not an index, which would hold the state too: finishing an event would then write to a random page.
    """CREATE TABLE ids (
        queue INTEGER, id TEXT,
        due_ms INTEGER NOT NULL,
        PRIMARY KEY (queue, id)
    ) WITHOUT ROWID""",
    """CREATE TABLE tags (
        queue INTEGER, tag TEXT, state INTEGER, due_ms INTEGER, id TEXT,
        PRIMARY KEY (queue, tag, state, due_ms, id)
    ) WITHOUT ROWID""",
    "CREATE TABLE documents (number INTEGER PRIMARY KEY, json TEXT NOT NULL, checksum INTEGER)",
    # How many scheduled events fall due in each minute since 1970. Changes go in through the view.
    """CREATE TABLE minutes (
        queue INTEGER, minute INTEGER,
        events INTEGER NOT NULL,
        PRIMARY KEY (queue, minute)
    ) WITHOUT ROWID""",
    "CREATE VIEW add_to_minutes AS SELECT * FROM minutes WHERE 0",
    """CREATE TRIGGER on_add_to_minutes INSTEAD OF INSERT ON add_to_minutes BEGIN
        INSERT INTO minutes VALUES (new.queue, new.minute, new.events)
            ON CONFLICT (queue, minute) DO UPDATE SET events = events + new.events;
        DELETE FROM minutes WHERE new.events < 0 AND queue = new.queue AND minute = new.minute AND events = 0;
    END""",
    *ERASING_EVENTS,
    *_eraser("ids", "queue", "id"),
    *_eraser("tags", "queue", "tag", "state", "due_ms", "id"),
    *_eraser("documents", "number"),
)
