"""The payment drill, on three daemons and a database that fails in every way."""

import anyio

from duebell.drill.processes import QUEUE_CONFIG, Processes
from duebell.drill.run import FAULTS, drive
from duebell.payments import Sandbox
from tests.support.cluster import TOKEN, Cluster

HARMS = (
    "kill_a_daemon",
    "freeze_a_daemon",
    "cut_a_daemon_off",
    "restart_the_database",
    "promote_the_standby",
)


class OnACluster(Processes):
    """Each worker begins with a daemon of its own."""

    def __init__(self, cluster, folder, sandbox):
        super().__init__(folder, sandbox, break_keys=False)
        self.cluster, self.url = cluster, cluster.urls()
        self._environment["DUEBELL_TOKEN"] = TOKEN

    def start(self):
        for worker in range(3):
            self._start(worker)

    async def do_harm(self, _):
        with anyio.CancelScope(shield=True):
            for number, harm in enumerate(HARMS):
                await anyio.sleep(1)
                await anyio.to_thread.run_sync(getattr(self.cluster, harm))
                self.harm[harm] += 1
                self._kill(number % 3)  # So that each daemon has a worker again.
                self._start(number % 3)

    def _start(self, worker):
        self._environment["DUEBELL_URL"] = ",".join(self.cluster.urls(worker))
        super()._start(worker)


async def run(folder, total, *, per_second):
    """The rate makes the payments last through the harms. The caller's environment must have the token."""
    with (
        Cluster(folder, f'{QUEUE_CONFIG}rate_limit = "{per_second}/s"') as cluster,
        Sandbox(FAULTS, settle_after="1s") as sandbox,
    ):
        return await drive(
            OnACluster(cluster, folder, sandbox), sandbox, total, seed=0, report=lambda _: None
        )
