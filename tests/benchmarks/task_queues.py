"""Duebell beside the task queues: one blocking producer, and one worker process with 10 threads."""

import json
import os
import signal
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.benchmarks.contenders import redis_server
from tests.benchmarks.measures import scratch_folder, spread
from tests.support.daemon import ROOT, Daemon

APP = "tests.benchmarks.task_app"
WORKERS = {
    "Duebell": f"duebell worker {APP}:app --concurrency 10",
    "Celery": f"celery -q -A {APP} worker -P threads -c 10 --without-gossip --without-mingle",
    "Dramatiq": f"dramatiq {APP} --processes 1 --threads 10 --skip-logging",
    "huey": f"huey.bin.huey_consumer {APP}.app --workers 10 --worker-type thread --no-periodic --quiet",
}
_SETTINGS = {"dramatiq_queue_prefetch": "200", "dramatiq_worker_timeout": "10", "C_FORCE_ROOT": "1"}
_WORKER_START_S = 3
_PATIENCE_S = 120


class Application:
    def __init__(self, kind, folder, environment):
        self._kind, self._folder = kind, folder
        imports = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
        self._options = {"cwd": folder, "env": os.environ | _SETTINGS | environment | {"PYTHONPATH": imports}}

    def produce(self, *arguments):
        return float(subprocess.check_output([sys.executable, "-m", APP, *arguments], **self._options))

    @contextmanager
    def worker(self):
        command = [sys.executable, "-m", *WORKERS[self._kind].split()]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, process_group=0, **self._options)
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # Dramatiq's worker is a child of its command.
            process.wait()

    def runs(self):
        """When each task ran, and when it was due."""
        give_up_at = time.monotonic() + _PATIENCE_S
        while not (path := self._folder / "runs.json").exists():
            assert time.monotonic() < give_up_at, f"{self._kind} did not run every task"
            time.sleep(0.25)
        return json.loads(path.read_text())


@contextmanager
def application(kind, total):
    environment = {"BENCH_KIND": kind, "BENCH_TOTAL": str(total)}
    with scratch_folder() as folder:
        if kind == "Duebell":
            with Daemon(folder) as daemon:
                yield Application(
                    kind, folder, environment | {"BENCH_URL": daemon.url, "DUEBELL_TOKEN": daemon.token}
                )
        else:
            with redis_server(folder) as port:
                yield Application(kind, folder, environment | {"BENCH_URL": f"redis://127.0.0.1:{port}"})


def rates(kind, total=10_000):
    """The producer fills the queue, and then the worker empties it."""
    with application(kind, total) as app:
        enqueued = app.produce()
        with app.worker():
            times = [ran_s for ran_s, _ in app.runs()]
    return enqueued, (total - 1) / (max(times) - min(times))


def lateness(kind, rate=200, for_s=6):
    """The first second is left out, since a worker may import and connect on its first task."""
    with application(kind, rate * for_s) as app, app.worker():
        time.sleep(_WORKER_START_S)
        app.produce(str(rate))
        return spread(1000 * (ran_s - due_s) for ran_s, due_s in app.runs()[rate:])


def _in_turns(measure, runs):
    figures = {kind: [] for kind in WORKERS}
    for _ in range(runs):
        for kind in WORKERS:
            figures[kind].append(measure(kind))
    return figures


def compare_rates(runs):
    figures, result = _in_turns(rates, runs), {}
    for place, name in enumerate(("enqueued/s", "run/s")):
        medians = {kind: statistics.median(run[place] for run in each) for kind, each in figures.items()}
        result[name] = {kind: round(rate) for kind, rate in medians.items()}
        result[f"{name}, Duebell / peer"] = {
            kind: round(medians["Duebell"] / rate, 2) for kind, rate in medians.items() if kind != "Duebell"
        }
    return result


def compare_lateness(runs):
    figures = _in_turns(lateness, runs)
    return {kind: sorted(spreads, key=lambda s: s["p99"])[runs // 2] for kind, spreads in figures.items()}


WORK = {"tasks": compare_rates, "tasks-late": compare_lateness}
