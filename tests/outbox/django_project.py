"""A Django project in one file. Its arguments are a database and a queue."""

import sys
from contextlib import suppress
from urllib.parse import urlsplit

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection, connections, transaction

import duebell
from duebell.outbox import Outbox, Relay
from duebell.outbox.connections import is_async, pending_schedule


def configure(address):
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": address}
    if (url := urlsplit(address)).scheme:
        database = {"ENGINE": "django.db.backends.postgresql", "NAME": url.path[1:], "USER": url.username}
        database |= {"HOST": url.hostname, "PORT": url.port}
    # With DEBUG, Django formats each statement with its parameters.
    settings.configure(DEBUG=True, INSTALLED_APPS=["duebell.django"], DATABASES={"default": database})
    django.setup()


def check_each_connection(outbox, relay, queue):
    with connection.cursor() as cursor:
        for each in (connection, connections["default"], cursor, cursor.cursor):
            with suppress(ZeroDivisionError), transaction.atomic():
                outbox.schedule(each, queue.name, "undone", due_ms=0)
                raise ZeroDivisionError
            with transaction.atomic():
                outbox.schedule(each, queue.name, "a", due_ms=0, payload="%s ? 100%")
            assert not is_async(each)
            assert bytes(pending_schedule(each, queue.name, "a").payload) == b'"%s ? 100%"'
            relay.drain()
            assert [(event.id, event.payload) for event in queue.get_ready()] == [("a", "%s ? 100%")]


def main(address, name):
    configure(address)
    outbox = Outbox()
    with duebell.connect_sync() as bell, Relay(connection, bell) as relay:
        queue = bell.queue(name)
        call_command("makemigrations", check=True, dry_run=True, verbosity=0)
        call_command("migrate", verbosity=0)
        check_each_connection(outbox, relay, queue)

        outbox.schedule(connection, name, "flushed", due_ms=0)
        call_command("flush", interactive=False, verbosity=0)
        check_each_connection(outbox, relay, queue)

        call_command("migrate", "duebell", "zero", verbosity=0)
        assert "duebell_outbox" not in connection.introspection.table_names()
        outbox.create_table(connection)
        outbox.schedule(connection, name, "a", due_ms=0)
        call_command("migrate", verbosity=0)
        with transaction.atomic():
            relay.drain()
            transaction.set_rollback(True)
        assert (len(queue.get_ready()), pending_schedule(connection, name, "a").due_ms) == (1, 0)

        connection.connection.close()
        if connection.vendor == "postgresql":
            with suppress(duebell.Unavailable):
                relay.drain()
        else:
            connection.close()
        relay.drain()
        print(relay.moved, relay.refused, queue.get_ready())


if __name__ == "__main__":
    main(*sys.argv[1:])
