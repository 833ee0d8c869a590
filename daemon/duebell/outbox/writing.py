"""The application's side: one INSERT, on the application's own connection."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from duebell.client.encoding import Duration, event_fields, given, listed, to_json
from duebell.engine.clock import SystemClock
from duebell.errors import InvalidRequest
from duebell.wire.names import check_queue_name
from duebell.wire.reading import decode, read_event
from duebell.wire.requests import Get, NewEvent
from duebell_storage.outbox import DEFAULT_TABLE, OutboxTable


class Outbox:
    """`connection` is a connection or cursor of sqlite3, aiosqlite or psycopg, and is never committed here.

    Each method returns what its `execute` does, so with an async connection, await the result.
    """

    def __init__(self, table: str = DEFAULT_TABLE) -> None:
        self._table = checked_table(table)

    def create_table(self, connection: Any) -> Any:
        """Unless it exists."""
        return self._table.create(connection)

    def schedule(
        self,
        connection: Any,
        queue: str,
        id: str,
        *,
        delay: Duration | None = None,
        at: datetime | str | None = None,
        due_ms: int | None = None,
        payload: Any = None,
        tags: Iterable[str] = (),
    ) -> Any:
        """As `Queue.schedule`. Bad input raises here, and a delay counts from now."""
        fields = given(id=id, delay=delay, at=at, due_ms=due_ms, payload=payload, tags=listed("tags", tags))
        new = decode(NewEvent, bytes(to_json(event_fields(fields))))
        event = read_event(new, "", SystemClock().now_ms())
        json = msgspec.json.encode({"due_ms": event.due_ms, "payload": new.payload, "tags": event.tags})
        return self._table.insert(connection, check_queue_name(queue), id, json.decode())

    def cancel(self, connection: Any, queue: str, id: str) -> Any:
        return self._table.insert(
            connection, check_queue_name(queue), decode(Get, bytes(to_json({"id": id}))).id, None
        )


def checked_table(name: str) -> OutboxTable:
    try:
        return OutboxTable(name)
    except ValueError as error:
        raise InvalidRequest(f"table: {error}") from None
