"""What the embedded store needs of the SQLite that Python was built with."""

import sqlite3
from contextlib import closing

from duebell_storage.embedded.rows import MOST_PARAMETERS
from duebell_storage.protocol import StoreError

_OLDEST = (3, 32, 0)
_LIMITS = {
    "SQLITE_MAX_VARIABLE_NUMBER": (sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, MOST_PARAMETERS),
    "SQLITE_MAX_SQL_LENGTH": (sqlite3.SQLITE_LIMIT_SQL_LENGTH, 100_000),
    # A journal entry holds a whole turn, and one read a whole page of records.
    "SQLITE_MAX_LENGTH": (sqlite3.SQLITE_LIMIT_LENGTH, 2**28),
}


def check_sqlite() -> None:
    if lack := _first_lack():
        raise StoreError(
            f"this Python's SQLite {sqlite3.sqlite_version} {lack}: "
            "use a Python with another build of SQLite, or keep the events in PostgreSQL"
        )


def _first_lack() -> str | None:
    if sqlite3.sqlite_version_info < _OLDEST:
        return f"is too old, as Duebell needs {_OLDEST[0]}.{_OLDEST[1]} or later"
    if not sqlite3.threadsafety:
        return "was built without support for threads"
    with closing(sqlite3.connect(":memory:")) as database:
        for name, (category, needed) in _LIMITS.items():
            if (limit := database.getlimit(category)) < needed:
                return f"has a {name} of {limit:,}, and Duebell needs {needed:,}"
        try:
            database.execute("SELECT json_group_array(value) FROM json_each('[]')")
        except sqlite3.OperationalError:
            return "was built without the JSON functions"
    return None
