"""A PostgreSQL server of the tests' own, in a temporary folder, on a free loopback port."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from tests.support.waiting import wait_until

_EMPTYING = """
    DELETE FROM duebell.events; DELETE FROM duebell.documents; DELETE FROM duebell.counts;
    DELETE FROM duebell.daemons; DELETE FROM duebell.tags; DELETE FROM duebell.queues"""


def find_binaries():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(path).resolve().parent for path in found if path), None)


class Postgres:
    """`settings` are like "fsync=off". With `standby_of`, it is a copy that follows that server."""

    def __init__(self, *settings, standby_of=None):
        self.settings = settings
        self._primary = standby_of
        self._numbers = count()
        self._reused = None

    def __enter__(self):
        self._folder = TemporaryDirectory()
        self._options = {"cwd": self._folder.name, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(self._folder.name, "nobody")
            self._options["user"] = "nobody"
        if self._primary is None:
            self._run(
                "initdb", "data", "--username=test", "--auth=trust", "--no-sync", "-EUTF8", "--locale=C.UTF-8"
            )
        else:
            self._run(
                "pg_basebackup", "-D", "data", "-d", self._primary.url(), "-R", "-c", "fast", "--no-sync"
            )
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        self._folder.cleanup()

    def start(self):
        place = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        command = [find_binaries() / "postgres", *place, *(f"--{setting}" for setting in self.settings)]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._options)
        wait_until(self._answers)

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def crash(self):
        """At once, with no checkpoint and nothing more sent to a standby."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def promote(self):
        assert self.ask("SELECT pg_promote()") == [(True,)]

    def ask(self, sql, url=None):
        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        self.ask(f"CREATE DATABASE {(name := f'test{next(self._numbers)}')}")
        return self.url(name)

    def emptied_database(self):
        """The same each time, since making Duebell's schema takes longer than most tests do."""
        self._reused = self._reused or self.new_database()
        with suppress(psycopg.errors.UndefinedTable):
            self.ask(_EMPTYING, self._reused)
        return self._reused

    def url(self, name="postgres", *, ports=()):
        return f"postgresql://test@{','.join(f'127.0.0.1:{port}' for port in ports or [self.port])}/{name}"

    def _run(self, program, *arguments):
        subprocess.run([find_binaries() / program, *arguments], check=True, **self._options)

    def _answers(self):
        assert self._process.poll() is None, "PostgreSQL ended as it started"
        with suppress(psycopg.OperationalError):
            return self.ask("SELECT 1")
        return False
