"""Kills a loaded daemon with -9 again and again, also while it recovers: make kills ARGS=1000"""

import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import anyio

from tests.faults.witness import CONFIG, Witness
from tests.support.daemon import DUEBELL, Daemon
from tests.support.waiting import PATIENCE_S

_LONGEST_RECOVERY_S = 0.03


def kill_while_it_recovers(daemon, random):
    """It writes its process id into the lock just before it opens its files. False if it was too quick."""
    command = [
        *DUEBELL,
        "serve",
        "--config",
        "duebell.toml",
        "--data",
        daemon.data,
        "--listen",
        "127.0.0.1:0",
    ]
    with subprocess.Popen(
        command, cwd=daemon.folder, env=daemon.environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        give_up_at = time.monotonic() + PATIENCE_S
        while (daemon.data / "lock").read_text().strip() != str(
            process.pid
        ) and time.monotonic() < give_up_at:
            time.sleep(0.001)
        time.sleep(random.uniform(0, _LONGEST_RECOVERY_S))
        process.kill()
        assert process.wait() == -9
        return not process.stdout.read()


async def run(folder, total):
    random, witness, kills = Random(0), Witness(), Counter()
    with Daemon(folder, config=CONFIG) as daemon:
        while kills.total() < total:
            await witness.load_until(daemon.connect(reconnect_for=0), random.randrange(1, 2500), daemon.kill)
            kills["under load"] += 1
            if kills["under load"] % 3 == 0 and kills.total() < total:
                kills["in recovery" if kill_while_it_recovers(daemon, random) else "just after recovery"] += 1
            daemon.start()
        lost = await witness.look_for_everything(daemon.connect())
        daemon.stop()
        check = subprocess.run([*DUEBELL, "check", "--data", daemon.data], capture_output=True, text=True)
    assert check.returncode == 0, check.stderr
    return {"kills": dict(kills), "answered writes": witness.answered, "lost": lost}


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        print(figures := anyio.run(run, Path(folder), int(sys.argv[1]) if sys.argv[1:] else 1000))
    sys.exit(figures["lost"] > 0)
