"""Telling whether the database still has every commit, from what it says about itself."""

from contextlib import suppress
from typing import NamedTuple, Self

from duebell_storage.cluster.session import Session
from duebell_storage.protocol import History, StoreError

LOST = "lost"
"""The column `history` begins with this until the recovery is over. The rest is how far that has come."""

_SYSTEM = "SELECT system_identifier::text FROM pg_control_system()"
# The timeline in pg_control_checkpoint() would not do: it is the old one for a while after a promotion.
_TIMELINE = "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)"
_THE_REST = """
    SELECT 'duebell.store'::regclass::oid::text, extract(epoch FROM pg_postmaster_start_time())::text,
        (SELECT oid::text FROM pg_database WHERE datname = current_database())"""


class Identity(NamedTuple):
    """A part that the server does not reveal is empty."""

    system: str = ""
    """Changes with pg_upgrade, and with a move to a new server."""
    table: str = ""
    """Changes when a dump is loaded."""
    timeline: str = ""
    """Changes with a promotion, and with a recovery to an earlier point."""
    started: str = ""
    """Changes with any restart, and with any move. Data format 1 did not record it."""
    database: str = ""
    """Changes when the database is used as a template. Data format 1 did not record it."""

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*text.split("/", len(cls._fields) - 1))

    def __str__(self) -> str:
        return "/".join(self)

    @property
    def is_complete(self) -> bool:
        return bool(self.system and self.timeline)


async def identify(session: Session) -> Identity:
    system, timeline = await _if_allowed(session, _SYSTEM), await _if_allowed(session, _TIMELINE)
    # This comes last, so that a connection which has failed is not taken for a refusal.
    [(table, started, database)] = await session.script(_THE_REST)
    return Identity(system, table, timeline, started, database)


def compare(before: Identity, now: Identity, *, was_synchronous: bool) -> History:
    """A promotion is trusted only if commits were waiting for a standby."""
    if before.table != now.table or before.database not in ("", now.database):
        return History.UNKNOWN
    if before.started == now.started:
        return History.INTACT  # A server cannot go back in time while it runs.
    if not now.system or before.system != now.system:
        return History.UNKNOWN
    if was_synchronous:
        return History.INTACT
    if not (before.timeline and now.timeline):
        return History.UNKNOWN  # This may be a promotion, or only a restart.
    return History.INTACT if before.timeline == now.timeline else History.LOST


async def _if_allowed(session: Session, sql: str) -> str:
    """A role may lack the privilege, and Aurora refuses with an error of its own."""
    with suppress(StoreError):
        return str((await session.script(sql))[0][0])
    return ""
