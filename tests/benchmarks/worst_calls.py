"""Runs each of the worst calls on a daemon of its own, and measures what it costs the other queues."""

import http.client
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fnmatch import fnmatchcase
from threading import Barrier, BrokenBarrierError

from tests.benchmarks import trickle
from tests.benchmarks.measures import peak_memory_mb, scratch_folder
from tests.benchmarks.worst_cases import GROUPS, SHAPES
from tests.benchmarks.worst_steps import Caller, Failed, expect
from tests.support.daemon import Daemon
from tests.support.waiting import killed_at_the_end

TARGET_MB, TARGET_LATE_MS = 300, 500
_AFTERMATH_S = 0.3
"""The daemon may still be storing what it has answered."""


def cases(patterns):
    """For each group and shape, the calls whose full names match."""
    for name, group in GROUPS.items():
        for shape in SHAPES if group.in_crowd else ["alone"]:
            calls = {f"{name}/{call}/{shape}": run for call, run in group.calls.items()}
            calls = {case: run for case, run in calls.items() if any(fnmatchcase(case, p) for p in patterns)}
            if calls:
                yield group, shape, calls


def measure(patterns, scale):
    figures = {}
    for group, shape, calls in cases(patterns):
        with scratch_folder() as folder:
            callers = prepare(folder / "prepared", group, shape, scale)
            for name, call in calls.items():
                shutil.copytree(folder / "prepared", folder / "case")
                os.sync()  # The daemon's first fsync must not pay for the copy.
                figures[name] = run_case(folder / "case", config_of(group, shape), callers, call)
                shutil.rmtree(folder / "case")
                print(f"  {name:50}", json.dumps(figures[name]).replace('"', "")[1:-1], flush=True)
    return summarise(figures)


def config_of(group, shape):
    queues = [f"queues.q{number} = {{ {group.settings} }}" for number in range(SHAPES[shape][1])]
    return "\n".join(["auto_create_queues = true", *queues])


def prepare(folder, group, shape, scale):
    crowd, queues = SHAPES[shape]
    size = max(1, min(group.alone, round(scale * (group.alone if crowd == 1 else group.in_crowd))))
    daemon = Daemon(folder, config=config_of(group, shape))
    callers = [Caller(daemon, number, f"q{number % queues}", size) for number in range(crowd)]
    if group.prepare:
        with daemon, ThreadPoolExecutor(4) as threads:
            for step in group.prepare:
                list(threads.map(step, callers))
            daemon.stop()
    return callers


def run_case(folder, config, callers, call):
    with Daemon(folder, config=config) as daemon:
        watcher = subprocess.Popen(
            [sys.executable, trickle.__file__, daemon.listen],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"DUEBELL_TOKEN": daemon.token},
        )
        figures = {}
        with killed_at_the_end(watcher):
            try:
                expect(watcher.stdout.readline(), "the trickle did not start")
                figures |= call_at_once(
                    [replace(caller, daemon=daemon, refusals=0) for caller in callers], call
                )
                time.sleep(_AFTERMATH_S)
                report, _ = watcher.communicate()
                expect(report, "the trickle did not finish")
                figures |= json.loads(report)
            except Failed as failure:
                figures["failed"] = str(failure)
        if daemon.process.poll() is not None:
            return figures | {"failed": f"the daemon ended with {daemon.process.returncode}"}
        return {"peak MB": peak_memory_mb(daemon.process.pid)} | figures


def call_at_once(callers, call):
    """The time runs from the first request to the end of the last caller, or to the time that it returns."""
    started_s, failures = [], []
    start = Barrier(len(callers), action=lambda: started_s.append(time.perf_counter()))

    def run(caller):
        caller.start, caller.crowd = start, callers
        try:
            answered_s = call(caller)
        except (Failed, OSError, http.client.HTTPException, BrokenBarrierError) as error:
            failures.append(str(error) or type(error).__name__)
            answered_s = None
        finally:
            if caller.start:  # The others must not wait for a caller that will send nothing.
                start.abort()
        return answered_s if isinstance(answered_s, float) else time.perf_counter()

    with ThreadPoolExecutor(len(callers)) as threads:
        ended_s = max(threads.map(run, callers))
    figures = {"calls s": round(ended_s - min(started_s, default=ended_s), 2)}
    if refusals := sum(caller.refusals for caller in callers):
        figures["sent again"] = refusals
    return figures | ({"failed": failures[0]} if failures else {})


def summarise(figures):
    peak_mb = {name: case.get("peak MB", 0) for name, case in figures.items()}
    late_ms = {name: max(case.get("late ms", {}).values(), default=0) for name, case in figures.items()}
    calls_s = {name: case.get("calls s", 0) for name, case in figures.items()}
    worst = {
        f"worst {unit}": [max(values.values()), max(values, key=values.get)]
        for unit, values in (("MB", peak_mb), ("late ms", late_ms), ("calls s", calls_s))
    }
    return worst | {
        "cases": len(figures),
        "missed": [name for name in figures if peak_mb[name] >= TARGET_MB or late_ms[name] > TARGET_LATE_MS],
        "failed": [name for name, case in figures.items() if "failed" in case or "interruptions" in case],
    }
