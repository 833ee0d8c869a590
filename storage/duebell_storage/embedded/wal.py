"""Whether the table file is the one that its WAL was written for.

SQLite lays a WAL over whichever file has the right name. The WAL holds the latest fold's number, so an older
copy of the file would pass for the current one, though it lacks the folds in between.
"""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from duebell_storage.protocol import StoreError


def check_wal(table: Path) -> None:
    """Call this before any connection that may write: closing one copies the WAL into the file."""
    wal = Path(f"{table}-wal")
    if not wal.exists() or not table.stat().st_size:
        return
    alone, with_wal = _store_row(table, "immutable=1&mode=ro"), _store_row(table, "mode=ro")
    if alone is None or with_wal is None:
        return
    if alone["id"] != with_wal["id"]:
        raise StoreError(f"{table} and {wal} come from different stores")
    if alone["folded"] > with_wal["folded"]:
        raise StoreError(f"{wal} is an older copy than {table}: restore a backup")
    if alone["folded"] < (reached := with_wal.get("checkpointed", 0)):
        raise StoreError(
            f"{table} ends at entry {alone['folded']} but had reached {reached}: it is an older copy. "
            "Put the right file back, or use `duebell restore`"
        )


def _store_row(table: Path, mode: str) -> dict[str, Any] | None:
    """None if it cannot be read, as when a power cut has torn its page. The WAL then has that page."""
    try:
        with closing(sqlite3.connect(f"{table.absolute().as_uri()}?{mode}", uri=True)) as database:
            # An interrupted checkpoint leaves the file shorter than its header says. This lets it be read.
            database.execute("PRAGMA writable_schema = ON")
            database.row_factory = sqlite3.Row
            [row] = map(dict, database.execute("SELECT * FROM store"))
    except (sqlite3.Error, ValueError):
        return None
    numbers = row.get("folded"), row.get("checkpointed", 0)
    is_whole = re.fullmatch("[0-9a-f]{32}", str(row.get("id"))) and all(type(n) is int for n in numbers)
    return row if is_whole else None
