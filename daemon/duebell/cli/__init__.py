"""The `duebell` command. docs/cli.md describes it."""

import os
import sys
from collections.abc import Callable
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from duebell.cli import (
    backups,
    check,
    derived,
    doubts,
    drill,
    events,
    importing,
    load,
    queues,
    reconcile,
    relay,
    serve,
    subscribe,
    systemd,
)
from duebell.errors import DuebellError

_COMMANDS: dict[str, Callable[..., object]] = {
    "serve": serve.serve,
    "schedule": events.schedule,
    "remind": derived.remind,
    "recur": derived.recur,
    "import": importing.import_file,
    "subscribe": subscribe.subscribe,
    "ready": events.ready,
    "cancel": events.cancel,
    "retry": events.retry,
    "show": events.show,
    "list": events.list_events,
    "status": queues.status,
    "pause": queues.pause,
    "resume": queues.resume,
    "audit": queues.audit,
    "doubts": doubts.doubts,
    "resolve": doubts.resolve,
    "ledger": reconcile.ledger,
    "reconcile": reconcile.reconcile_queue,
    "drill": drill.drill,
    "relay": relay.relay,
    "load": load.load,
    "backup": backups.backup,
    "export": backups.export,
    "restore": backups.restore,
    "migrate": backups.migrate,
    "check": check.check,
}


def main() -> None:
    """Exits with 1 if the command failed or fell short; 2 on wrong usage; 3 on findings."""
    app = App(
        name="duebell",
        help="Holds events until they are due, then pushes them to consumers.",
        version=lambda: version("duebell"),
        default_parameter=Parameter(negative=()),
    )
    for position, (name, command) in enumerate(_COMMANDS.items()):
        app.command(command, name=name, sort_key=position)
    service = App(name="systemd", help="Set Duebell up as a service.", sort_key=len(_COMMANDS))
    service.command(systemd.install)
    app.command(service)
    try:
        app(exit_on_error=False)
    except CycloptsError:
        sys.exit(2)
    except DuebellError as error:
        sys.exit(f"duebell: {error}")
    except BrokenPipeError:
        # The reader has gone, and Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
