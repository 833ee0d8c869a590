"""The outbox table, in an application's own SQLite or PostgreSQL database."""

from duebell_storage.outbox.reader import OutboxReader
from duebell_storage.outbox.table import DEFAULT_TABLE, LOWEST_CLOCK_NUMBER, OutboxTable, Row

__all__ = ["DEFAULT_TABLE", "LOWEST_CLOCK_NUMBER", "OutboxReader", "OutboxTable", "Row"]
