"""Inserting many rows at a time.

Python gives up the GIL for each execution of a statement, and beside a busy event loop is slow to get it
back. So each execution carries thousands of rows.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice
from typing import Any

from duebell_storage.embedded.database import Statement

Row = tuple[Any, ...]

_FILLER = -(2**63)
"""Pads the last execution, so that one compiled statement serves for all."""


_COLUMNS = {
    "events": ("queue", "state", "due_ms", "id", "timer_ms", "record", "checksum"),
    "erase_events": ("queue", "state", "due_ms", "id"),
    "ids": ("queue", "id", "due_ms"),
    "erase_ids": ("queue", "id"),
    **dict.fromkeys(("tags", "erase_tags"), ("queue", "tag", "state", "due_ms", "id")),
    "documents": ("number", "json", "checksum"),
    "erase_documents": ("number",),
    "add_to_minutes": ("queue", "minute", "events"),
    "queues": ("name", "record", "checksum"),
}
"""What the values of a row are, for each table or view. An event goes whole into `record`."""

_MOST_ROWS = 4096
MOST_PARAMETERS = _MOST_ROWS * max(map(len, _COLUMNS.values()))


def insert_rows(table: str, rows: Iterable[Row], *, about: int, on_conflict: str = "FAIL") -> Statement:
    """`about` is roughly how many rows there are.

    With OR FAIL, SQLite keeps no undo log for each statement; a failure undoes the whole transaction anyway.
    """
    target, columns = f"OR {on_conflict} INTO {table} ({', '.join(_COLUMNS[table])})", len(_COLUMNS[table])
    count = 16 if about <= 64 else 256 if about <= _MOST_ROWS else _MOST_ROWS
    return Statement(_sql(target, columns, count), _parameters(rows, columns * count))


@cache
def _sql(target: str, columns: int, count: int) -> str:
    values = ",".join([f"({','.join('?' * columns)})"] * count)
    return f"INSERT {target} SELECT * FROM (VALUES {values}) WHERE column1 != {_FILLER} LIMIT -1"


def _parameters(rows: Iterable[Row], count: int) -> Iterator[list[object]]:
    values = chain.from_iterable(rows)
    while parameters := list(islice(values, count)):
        yield parameters + [_FILLER] * (count - len(parameters)) if len(parameters) < count else parameters
