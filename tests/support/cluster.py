"""Three daemons on a primary and its standby. The last reaches the primary through a proxy."""

import signal
import time
from contextlib import ExitStack

import duebell
from tests.support.daemon import Daemon
from tests.support.postgres import Postgres
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

TOKEN = "the-clusters-token"


def daemon_on(folder, url, config=""):
    return Daemon(folder, config=config, options=["--store", url], environment={"DUEBELL_TOKEN": TOKEN})


class Cluster:
    def __init__(self, folder, config="", *, synchronous=True):
        self._folder, self._config, self._synchronous = folder, config, synchronous

    def __enter__(self):
        with ExitStack() as stack:
            self.primary = stack.enter_context(Postgres(*["synchronous_standby_names=*"] * self._synchronous))
            self.standby = stack.enter_context(Postgres(standby_of=self.primary))
            self.proxy = stack.enter_context(Proxy(self.primary.port))
            urls = [
                self.primary.url(ports=[port, self.standby.port])
                for port in (self.primary.port,) * 2 + (self.proxy.port,)
            ]
            self.daemons = [
                stack.enter_context(daemon_on(self._folder / f"daemon{n}", url, self._config))
                for n, url in enumerate(urls)
            ]
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def urls(self, first=0):
        return [self.daemons[(first + step) % 3].url for step in range(3)]

    def connect(self, first=0, **options):
        return duebell.connect(self.urls(first), token=TOKEN, **options)

    def wait_until_healthy(self):
        for daemon in self.daemons:
            wait_until(lambda daemon=daemon: daemon.request("GET", "/v1/queues").status == 200)

    # The harms. Each returns when the cluster is whole again.

    def kill_a_daemon(self):
        self.daemons[0].kill()
        self.daemons[0].start()

    def freeze_a_daemon(self, for_s=6):
        self.daemons[1].process.send_signal(signal.SIGSTOP)
        time.sleep(for_s)
        self.daemons[1].process.send_signal(signal.SIGCONT)
        self.wait_until_healthy()

    def cut_a_daemon_off(self):
        self.proxy.cut()
        wait_until(lambda: self.daemons[2].request("GET", "/healthz").status == 503)
        self.proxy.mend()
        self.wait_until_healthy()

    def restart_the_database(self):
        self.primary.crash()
        self.primary.start()
        self.wait_until_healthy()

    def promote_the_standby(self):
        self.primary.crash()
        self.standby.promote()
        self.wait_until_healthy()

    def restart_each_daemon(self):
        for daemon in self.daemons:
            daemon.stop()
            daemon.start()
