"""Make the outbox table."""

from typing import Any

from django.db import migrations, models

from duebell_storage.outbox import DEFAULT_TABLE, OutboxTable


class CreateOutbox(migrations.CreateModel):
    """It keeps a table that `Outbox.create_table` has made. Other databases get a table that stays empty."""

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        connection = schema_editor.connection
        if connection.vendor not in ("sqlite", "postgresql"):
            super().database_forwards(app_label, schema_editor, from_state, to_state)
        elif self.allow_migrate_model(connection.alias, to_state.apps.get_model(app_label, self.name)):
            schema_editor.execute(
                OutboxTable(DEFAULT_TABLE).create_sql(is_sqlite=connection.vendor == "sqlite")
            )


class Migration(migrations.Migration):
    initial = True
    operations = (
        CreateOutbox(
            name="OutboxRow",
            fields=[
                ("number", models.BigAutoField(primary_key=True, serialize=False)),
                ("queue", models.TextField()),
                ("id", models.TextField()),
                ("event", models.TextField(null=True)),
                ("error", models.TextField(null=True)),
            ],
            options={"db_table": DEFAULT_TABLE, "default_permissions": ()},
        ),
    )
