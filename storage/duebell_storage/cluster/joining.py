"""What a daemon does each time it connects: set the schema up, take a stripe, and look for lost history."""

from dataclasses import dataclass

from duebell_storage.cluster import schema
from duebell_storage.cluster.schema import LOCKS, SETTING_UP
from duebell_storage.cluster.session import Session
from duebell_storage.protocol import StoreError
from duebell_storage.records import ClockReading

_MOST_DAEMONS = 256
_WAIT_FOR_SETUP_S = 30
_FROZEN_AFTER_S = 5
"""A daemon that is silent for this long while it keeps the others out loses its connection."""
_KEPT_DAEMONS = 10_000

# These change with a promotion or a recovery to an earlier point, and when a dump is loaded.
_HISTORY = """concat_ws('/',
    (SELECT system_identifier FROM pg_control_system()), 'duebell.store'::regclass::oid,
    left(pg_walfile_name(pg_current_wal_lsn()), 8))"""
_WAITS = """current_setting('synchronous_standby_names') != ''
    AND current_setting('synchronous_commit') != 'local'"""
NOTE_SYNCHRONY = f"""
    UPDATE duebell.store SET synchronous = NOT synchronous WHERE synchronous != ({_WAITS})"""
DAEMONS = f"""
    SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND classid = {LOCKS} AND objsubid = 2
        AND objid < {_MOST_DAEMONS}
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


@dataclass(frozen=True)
class Joined:
    stripe: int
    """Which of the count rows this daemon writes, so that no two daemons wait for the same row."""
    last_reading: ClockReading | None
    lost_commits: bool
    """If so, the other daemons are kept out until `accept_history`."""


async def join(session: Session, last_commit: tuple[int, int] | None) -> Joined:
    """`last_commit` is this daemon's random id, and how many commits it has made."""
    [(is_asynchronous,)] = await session.script("SELECT current_setting('synchronous_commit') = 'off'")
    if is_asynchronous:
        await session.script("SET synchronous_commit = on")
    await session.script(f"SET idle_session_timeout = '{_FROZEN_AFTER_S}s'")
    await session.script(
        f"BEGIN; SET LOCAL lock_timeout = '{_WAIT_FOR_SETUP_S}s'; "
        f"SELECT pg_advisory_lock({LOCKS}, {SETTING_UP}); COMMIT",
        timeout_s=_WAIT_FOR_SETUP_S + 5,
    )
    await schema.set_up(session)
    lost_commits = await _lost_commits(session, last_commit)
    if not lost_commits:
        await accept_history(session)
    newest = f"SELECT wall_ms FROM duebell.daemons ORDER BY 1 DESC OFFSET {_KEPT_DAEMONS} LIMIT 1"
    await session.script(f"DELETE FROM duebell.daemons WHERE wall_ms < ({newest})")
    readings = await session.script(
        "SELECT wall_ms, lease_ms FROM duebell.daemons ORDER BY lease_ms DESC LIMIT 1"
    )
    return Joined(await _free_stripe(session), ClockReading(*readings[0]) if readings else None, lost_commits)


async def accept_history(session: Session) -> None:
    await session.script(f"UPDATE duebell.store SET history = {_HISTORY}, synchronous = ({_WAITS})")
    await session.script(f"SELECT pg_advisory_unlock({LOCKS}, {SETTING_UP}); SET idle_session_timeout = 0")


async def _lost_commits(session: Session, last_commit: tuple[int, int] | None) -> bool:
    """A promotion is trusted only if commits were waiting for a standby, and none of ours is missing."""
    [(before, now, was_synchronous)] = await session.script(
        f"SELECT history, {_HISTORY}, synchronous FROM duebell.store"
    )
    if before is None:
        return False
    daemon, commits = last_commit or (0, 0)
    [(kept,)] = await session.script(
        f"SELECT coalesce(max(commits), 0) FROM duebell.daemons WHERE daemon = {daemon}"
    )
    is_promotion = before.rpartition("/")[0] == now.rpartition("/")[0]
    if kept < commits:
        # The loss is recorded, so that it stays known if this daemon dies before it has dealt with it.
        await session.script("UPDATE duebell.store SET history = 'lost'")
    return bool(kept < commits or (before != now and not (is_promotion and was_synchronous)))


async def _free_stripe(session: Session) -> int:
    for stripe in range(_MOST_DAEMONS):
        if (await session.script(f"SELECT pg_try_advisory_lock({LOCKS}, {stripe})"))[0][0]:
            return stripe
    raise StoreError(f"{_MOST_DAEMONS} daemons use this database already")
