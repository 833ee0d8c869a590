"""`manage.py duebell_worker`."""

from argparse import ArgumentParser
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandError
from django.db import connections

from duebell.config.secrets import find_secret
from duebell.django.connections import relay_through
from duebell.django.loading import served_by, target_of
from duebell.errors import DuebellError
from duebell.worker.program import Options, relay_from, run_worker

if TYPE_CHECKING:
    from duebell.django.backend import Backend


class Command(BaseCommand):
    help = "Run this project's tasks, until SIGTERM or Ctrl-C."
    requires_system_checks = ()  # They come later, since they may import tasks that a child would not find.

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--queue", action="append", help="Serve only this queue. May be repeated. The default is all.")
        add(
            "--concurrency",
            type=int,
            help="How many tasks a process runs at once: 10, or 1 with --processes.",
        )
        add("--processes", type=int, help="Run tasks in this many child processes, which a timeout can kill.")
        add("--grace", default="30s", help="How long running tasks may go on after the signal: 30s.")
        add("--relay", metavar="DATABASE", help="Also move the outbox of this database, by its URL or path.")
        add("--backend", metavar="ALIAS", help="Which of TASKS to serve, if several are Duebell's.")

    def handle(self, *_: object, **options: Any) -> None:
        try:
            self._serve(_chosen_backend(options["backend"]), options)
        except (DuebellError, ImproperlyConfigured) as error:
            raise CommandError(error) from None

    def _serve(self, backend: "Backend", options: dict[str, Any]) -> None:
        if options["processes"] and not settings.SETTINGS_MODULE:
            raise CommandError("--processes: a child needs DJANGO_SETTINGS_MODULE, not settings.configure()")
        tasks = served_by(backend.alias)._definitions.values()
        self.check()
        if not tasks:
            raise CommandError("there are no tasks: define them in the module `tasks` of an installed app")
        relays = [relay_through(backend._options.database)] if backend._options.outbox else []
        if database := options["relay"] or find_secret("DUEBELL_OUTBOX_DATABASE"):
            relays.append(relay_from(database))
        connections.close_all()  # This thread makes no more queries.
        run_worker(
            Options(
                target=target_of(backend.alias),
                queues=options["queue"] or sorted(backend.queues | {task.queue for task in tasks}),
                concurrency=options["concurrency"],
                processes=options["processes"],
                grace=options["grace"],
                relays=relays,
            )
        )


def _chosen_backend(alias: str | None) -> "Backend":
    from duebell.django.backend import backends

    found = {backend.alias: backend for backend in backends()}
    if not found:
        raise CommandError('no backend in the setting TASKS is "duebell.django.Backend"')
    if (backend := found.get(alias or (next(iter(found)) if len(found) == 1 else "default"))) is None:
        raise CommandError(f"--backend: expected one of {', '.join(found)}")
    return backend
