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


def find_binaries():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(path).resolve().parent for path in found if path), None)


class Postgres:
    def __init__(self):
        self._numbers = count()
        self._as_user = {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses to run as root.

    def __enter__(self):
        self._folder = TemporaryDirectory()
        if self._as_user:
            shutil.chown(self._folder.name, "nobody")
        self._options = {"cwd": self._folder.name, "stdout": subprocess.DEVNULL, **self._as_user}
        create = [
            find_binaries() / "initdb",
            "data",
            "--username=test",
            "--auth=trust",
            "--no-sync",
            "-EUTF8",
        ]
        subprocess.run([*create, "--locale=C"], check=True, **self._options)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._folder.cleanup()

    def start(self):
        command = [
            find_binaries() / "postgres",
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(self._port),
            "-k",
            "",
        ]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._options)
        wait_until(self._answers)

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def new_database(self):
        name = f"test{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://test@127.0.0.1:{self._port}/{name}"

    def _answers(self):
        assert self._process.poll() is None, "PostgreSQL ended as it started"
        with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
            return True
        return False
