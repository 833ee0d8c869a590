"""The schema `duebell`, and how it is made and migrated. Changing it changes the data format."""

from collections.abc import Iterator, Mapping, Sequence

from duebell_storage.cluster.session import Session
from duebell_storage.protocol import Busy, Conflict, StoreError
from duebell_storage.records import HELD, STATE_CODE, State

FORMAT_VERSION = 2
PARTITIONS = 16
LOCKS = int.from_bytes(b"Dueb")
"""The first key of every advisory lock. The second is a stripe's number, or one of the next two."""
SETTING_UP = -1
TURNS = -2
"""Every turn shares it. Unlike a lock on a table, taking it alone does not wait for a dump."""

_WAIT_FOR_TURNS_S = 8
"""Longer than the transaction of a frozen daemon lasts."""

STEPS: Mapping[int, Sequence[str]] = {
    # When a daemon last dealt with history that was lost or unknown.
    2: ("ALTER TABLE duebell.store ADD COLUMN IF NOT EXISTS doubted_ms bigint NOT NULL DEFAULT 0",)
}
"""For each later format, the statements that make it from the one before."""

HELD_CODES = tuple(STATE_CODE[state] for state in HELD)

_NAME = 'text COLLATE "C" NOT NULL'
# By default a table is vacuumed when a fifth of it is dead, and a search for due rows must skip all those.
_VACUUM = (
    "autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, "
    "autovacuum_vacuum_cost_delay = 0, vacuum_index_cleanup = on, vacuum_truncate = off"
)


def _creation() -> Iterator[str]:
    yield """CREATE TABLE duebell.store (
        format integer NOT NULL, queues_version bigint NOT NULL DEFAULT 0,
        lease_offset_ms bigint NOT NULL DEFAULT 0, history text,
        synchronous boolean NOT NULL DEFAULT false)"""
    yield "INSERT INTO duebell.store (format) VALUES (1)"
    yield f"""CREATE TABLE duebell.queues (
        name {_NAME} PRIMARY KEY, settings text NOT NULL, version bigint NOT NULL,
        rate_window text NOT NULL DEFAULT '[]') WITH (fillfactor = 70)"""
    yield "CREATE INDEX ON duebell.queues (version)"
    # Each daemon adds to rows of its own stripe, and a count is their sum.
    yield f"""CREATE TABLE duebell.counts (
        queue {_NAME}, state smallint, stripe integer, change bigint NOT NULL,
        PRIMARY KEY (queue, state, stripe)) WITH (fillfactor = 50)"""
    yield """CREATE TABLE duebell.daemons (
        daemon bigint PRIMARY KEY, commits bigint NOT NULL, wall_ms bigint NOT NULL, lease_ms bigint NOT NULL
        ) WITH (fillfactor = 10)"""
    yield "CREATE TABLE duebell.documents (number bigint PRIMARY KEY, json text NOT NULL)"
    yield f"""CREATE TABLE duebell.events (
        due_ms bigint NOT NULL, timer_ms bigint NOT NULL, state smallint NOT NULL, queue {_NAME}, id {_NAME},
        lease text, record text NOT NULL,
        PRIMARY KEY (id, queue)) PARTITION BY HASH (id)"""
    for number in range(PARTITIONS):
        yield f"""CREATE TABLE duebell.events_{number} PARTITION OF duebell.events
            FOR VALUES WITH (MODULUS {PARTITIONS}, REMAINDER {number}) WITH ({_VACUUM})"""
    # The condition always holds. It keeps a read by id from scanning this index when a table seems empty.
    yield "CREATE INDEX by_timer ON duebell.events (state, queue, timer_ms, id) WHERE timer_ms >= 0"
    yield f"""CREATE INDEX by_due_time ON duebell.events (state, queue, due_ms, id)
        WHERE state NOT IN {(STATE_CODE[State.SCHEDULED], *HELD_CODES)}"""
    yield f"""CREATE TABLE duebell.tags (
        due_ms bigint, state smallint, queue {_NAME}, tag {_NAME}, id {_NAME},
        PRIMARY KEY (queue, tag, state, due_ms, id)) WITH ({_VACUUM})"""


async def set_up(session: Session) -> None:
    """The caller holds `SETTING_UP`. One transaction makes or migrates everything."""
    [(encoding, has_schema, has_store)] = await session.script(
        "SELECT current_setting('server_encoding'), to_regnamespace('duebell') IS NOT NULL, "
        "to_regclass('duebell.store') IS NOT NULL"
    )
    if encoding != "UTF8":
        raise StoreError(f"the database's encoding is {encoding}, and Duebell needs UTF8")
    version, statements = 1, [] if has_schema else ["CREATE SCHEMA duebell"]
    if has_store:
        [(version,)] = await session.script("SELECT format FROM duebell.store")
    else:
        statements += _creation()
    check_format(version)
    if statements or version < FORMAT_VERSION:
        statements += [sql for step in range(version + 1, FORMAT_VERSION + 1) for sql in STEPS.get(step, ())]
        statements.append(f"UPDATE duebell.store SET format = {FORMAT_VERSION}")
        # A turn that an older daemon has begun could otherwise rewrite a newer record without its new fields.
        await (begin_alone(session) if has_store else session.script("BEGIN"))
        await session.script(";".join([*statements, "COMMIT"]), timeout_s=3600)


def check_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise StoreError(
            f"the database has data format {version}, and this Duebell reads up to format {FORMAT_VERSION}: "
            "upgrade Duebell"
        )


async def begin_alone(session: Session) -> None:
    """Wait for the open turns of all daemons, and let none begin. Each starts by reading this table."""
    try:
        await session.script(
            f"BEGIN; SET LOCAL lock_timeout = '{_WAIT_FOR_TURNS_S}s'; LOCK TABLE duebell.store"
        )
    except Conflict:
        raise Busy("waiting for a long transaction on duebell.store to end, such as a pg_dump") from None
