"""`duebell relay`."""

import signal
import threading

from duebell.cli.output import Json, print_json
from duebell.client.blocking import connect_sync
from duebell.config.secrets import find_secret
from duebell.errors import InvalidRequest
from duebell.logs import log_to_stderr


def relay(
    database: str | None = None, /, *, table: str = "duebell_outbox", drain: bool = False, json: Json = False
) -> int:
    """Move the rows of an application's outbox to Duebell, until SIGTERM or Ctrl-C.

    Parameters
    ----------
    database
        An SQLite file, postgresql://..., or a URL as SQLAlchemy takes it. The default is the secret
        DUEBELL_OUTBOX_DATABASE.
    drain
        Stop when the outbox is empty. The exit status is 1 if a row was refused.
    """
    from duebell.outbox import Relay

    if (database := database or find_secret("DUEBELL_OUTBOX_DATABASE")) is None:
        raise InvalidRequest("name the application's database, or set DUEBELL_OUTBOX_DATABASE")
    log_to_stderr("info")
    with connect_sync() as bell, Relay(database, bell, table=table) as mover:
        if drain:
            mover.drain()
        else:
            stop = threading.Event()
            for number in (signal.SIGTERM, signal.SIGINT):
                # From another thread, since this one may hold the event's lock just then.
                signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
            mover.run(stop)
    counts = {"moved": mover.moved, "refused": mover.refused}
    print_json(counts) if json else print(f"Moved {mover.moved:,} rows; {mover.refused:,} were refused.")
    return int(drain and mover.refused > 0)
