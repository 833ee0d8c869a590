"""A real `duebell worker` process."""

import subprocess
from itertools import count

from tests.support.daemon import DUEBELL
from tests.support.waiting import PATIENCE_S, wait_until

_NUMBERS = count()


class Worker:
    def __init__(self, daemon, folder, *arguments, command=DUEBELL, environment=None):
        self._log = folder / f"worker-{next(_NUMBERS)}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, "worker", *arguments],
                stdout=log,
                stderr=log,
                cwd=folder,
                env=daemon.environment | (environment or {}),
            )

    def __enter__(self):
        try:
            self.wait_for("Ready to run")
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, text):
        wait_until(lambda: self.process.poll() is not None or text in self.log)
        assert text in self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def wait(self):
        return self.process.wait(PATIENCE_S)
