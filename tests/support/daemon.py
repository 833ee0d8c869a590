"""A real daemon process on loopback."""

import http.client
import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import duebell
from tests.support.waiting import PATIENCE_S, wait_until

DUEBELL = [sys.executable, "-m", "duebell"]
_HANGING = """
import anyio, duebell.cli
from duebell.engine import engine
from duebell.engine.core.turn import Turn
engine._STUCK_AFTER_S = 2
Turn.load = lambda _, queue, ids: anyio.sleep_forever() if ids else anyio.sleep(0)
duebell.cli.main()
"""
HANGS_ON_A_GET = [sys.executable, "-c", _HANGING]
"""Its actor does, while its event loop goes on."""
ROOT = Path(__file__).parents[2]
_IMPORTS = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
"""So that a config can name a gateway that a test defines."""


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Daemon:
    def __init__(
        self, folder, *, config="", listen="127.0.0.1:0", environment=None, command=DUEBELL, options=()
    ):
        self.options = options
        self.folder = folder
        self.data = folder / "data"
        self.listen = listen
        self.process = None
        self._command = command
        self._environment = {
            "XDG_STATE_HOME": str(folder / "state"),
            "PYTHONPATH": _IMPORTS,
            **(environment or {}),
        }
        folder.mkdir(exist_ok=True)
        (folder / "duebell.toml").write_text(config)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    @property
    def environment(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("DUEBELL_")}
        return inherited | self._environment

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def start(self):
        """A restart keeps the address."""
        options = ["--json", "--config", "duebell.toml", "--data", self.data, "--listen", self.listen]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*self._command, "serve", *options, *self.options],
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self.folder,
                env=self.environment,
            )
        with self.process.stdout as output:
            line = output.readline()
        if not line:
            self.process.wait()
            raise RuntimeError(f"the daemon did not start: {self.log}")
        greeting = json.loads(line)
        [self.url] = greeting["urls"]
        self.listen = self.url.rpartition("//")[2]
        token_file = greeting["token_file"]
        self.token = (
            Path(token_file).read_text().strip() if token_file else self._environment.get("DUEBELL_TOKEN")
        )
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(PATIENCE_S)

    def reload(self, config):
        """The line that it logs about this."""

        def verdicts():
            return [
                json.loads(line)
                for line in self.log.splitlines(True)
                if " config" in line and line[-1] == "\n"
            ]

        before = len(verdicts())
        (self.folder / "duebell.toml").write_text(config)
        self.process.send_signal(signal.SIGHUP)
        return wait_until(lambda: verdicts()[before:])[0]

    def connect(self, **options):
        return duebell.connect(self.url, token=self.token, **options)

    def connect_sync(self, **options):
        return duebell.connect_sync(self.url, token=self.token, **options)

    def open(self, method, path, body=None, headers=None):
        """With the standard library's client, so that the wire is checked by code that is not ours."""
        connection = http.client.HTTPConnection(self.listen, timeout=PATIENCE_S)
        if isinstance(body, dict | list):
            body = json.dumps(body)
        connection.request(method, path, body, {"Authorization": f"Bearer {self.token}", **(headers or {})})
        return connection

    def request(self, method, path, body=None, headers=None):
        connection = self.open(method, path, body, headers)
        try:
            with connection.getresponse() as response:
                return Response(response.status, response.headers, response.read())
        finally:
            connection.close()

    def cli(self, *arguments, input=None):
        return subprocess.run(
            [*self._command, *arguments],
            input=input,
            capture_output=True,
            text=True,
            env=self.environment,
            cwd=self.folder,
            timeout=PATIENCE_S,
        )

    def spawn_cli(self, *arguments):
        return subprocess.Popen(
            [*self._command, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=self.environment,
            cwd=self.folder,
        )
