"""The table as SQLAlchemy describes it, for `create_all` and Alembic."""

from typing import Any

from sqlalchemy import BLANK_SCHEMA, BigInteger, Column, Identity, Integer, MetaData, Table, Text, event, text

from duebell_storage.outbox.table import OutboxTable

_described: dict[tuple[str, str], OutboxTable] = {}


def describe(table: OutboxTable, metadata: MetaData) -> Table:
    _described[table.schema, table.bare_name] = table
    return Table(
        table.bare_name,
        metadata,
        # No start is given, because Alembic would write it into the migration as a constant.
        Column("number", BigInteger().with_variant(Integer(), "sqlite"), Identity(), primary_key=True),
        Column("queue", Text(), nullable=False),
        Column("id", Text(), nullable=False),
        Column("event", Text()),
        Column("error", Text()),
        schema=table.schema or BLANK_SCHEMA,
        sqlite_autoincrement=True,
        keep_existing=True,
    )


@event.listens_for(Table, "after_create")
def _advance_sequence(created: Table, connection: Any, **_: object) -> None:
    """The role that writes rows may not be allowed to do this, but the one that makes the table is.

    It listens to every table because a migration builds a `Table` of its own.
    """
    table = _described.get((created.schema or "", created.name))
    if table is not None and connection.dialect.name == "postgresql":
        connection.execute(text(table.advance_sql()))
