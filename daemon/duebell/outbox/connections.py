"""What the rest of Duebell may ask about an application's connection. None of this is public."""

from typing import Any, NamedTuple

from msgspec import Raw

from duebell.errors import InvalidRequest
from duebell.outbox import rows
from duebell_storage.outbox import DEFAULT_TABLE, OutboxTable
from duebell_storage.outbox.drivers import Driver, UnsupportedConnection, driver_for


class PendingSchedule(NamedTuple):
    due_ms: int
    payload: Raw
    error: str | None
    """Why Duebell refused the row, if it did."""


def is_async(connection: Any) -> bool:
    """Whether the outbox's calls on it return an awaitable."""
    return checked_driver(connection).is_async


def pending_schedule(
    connection: Any, queue: str, id: str, *, table: str = DEFAULT_TABLE
) -> PendingSchedule | None:
    """The latest schedule of this id that is still in the table.

    Ask here first and the daemon second: a row is deleted only after the daemon has it.
    """
    for row in reversed(checked_table(table).rows_of(blocking_driver(connection), queue, [id])):
        if (entry := rows.read(row)).call is rows.Call.SCHEDULE:
            return PendingSchedule(entry.value("due_ms"), entry.fields["payload"], row.error)
    return None


def checked_driver(connection: Any) -> Driver:
    try:
        return driver_for(connection)
    except UnsupportedConnection as error:
        raise InvalidRequest(f"connection: {error}") from None


def blocking_driver(connection: Any) -> Driver:
    if (driver := checked_driver(connection)).is_async:
        name = type(connection).__name__
        raise InvalidRequest(f"connection: this {name} is async, and only a blocking one can be read from")
    return driver


def checked_table(name: str) -> OutboxTable:
    try:
        return OutboxTable(name)
    except ValueError as error:
        raise InvalidRequest(f"table: {error}") from None
