"""The outbox table has a model so that Django empties it between tests. Write to it only through `Outbox`."""

from django.db import models

from duebell_storage.outbox import DEFAULT_TABLE


class OutboxRow(models.Model):
    number = models.BigAutoField(primary_key=True)
    queue = models.TextField()
    id = models.TextField()
    event = models.TextField(null=True)
    error = models.TextField(null=True)

    class Meta:
        db_table = DEFAULT_TABLE
        default_permissions = ()
