"""Duebell's benchmarks. Run them on a quiet machine; docs/performance.md describes each part."""

import argparse
import compileall
import json
import shutil
from functools import partial

import anyio

from tests.benchmarks import alone, cluster, groups, parsers, peers, scale, task_queues, worst_calls
from tests.benchmarks.measures import OUTPUT
from tests.support.daemon import ROOT

RESULTS = OUTPUT / "results.json"
SOAK_S = {1: 60, 10: 60, 50: 600}
LONG = ("cluster-10-million", "import-10-million", "10-million", "50-million")


def run(function, *arguments):
    return anyio.run(function, *arguments, backend_options={"use_uvloop": True})


def main():
    parts = {
        **{name: lambda work=work: work(options.runs) for name, work in task_queues.WORK.items()},
        **{name: lambda name=name: run(peers.compare, name, options.runs) for name in peers.WORK},
        "core": alone.core,
        "parsers": parsers.measure,
        **{name: partial(run, alone.measure, name) for name in alone.WORK},
        "worst-calls": lambda: worst_calls.measure(options.case or ["*"], options.scale),
        **{f"{size}-million": partial(run, scale.measure, size, soak_s) for size, soak_s in SOAK_S.items()},
        **{
            name: lambda work=work: run(work, options.runs)
            for name, work in (groups.WORK | cluster.WORK).items()
        },
    }
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"of {', '.join(parts)}; by default all but {', '.join(LONG)}"
    )
    parser.add_argument("--runs", type=int, default=3, help="how many runs each median is taken from")
    parser.add_argument(
        "--case",
        action="append",
        help="run only these cases of worst-calls: a pattern for DATA/CALL/SHAPE, such as held/ack/*",
    )
    parser.add_argument(
        "--scale",
        type=float,
        default=1,
        help="multiply the sizes in worst-calls. No call grows past the size of a lone caller's",
    )
    parser.add_argument("--plot", action="store_true", help="only redraw docs/performance.svg")
    options = parser.parse_args()
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    if options.plot:
        from tests.benchmarks.plot import draw

        return draw({name: results[name] for name in parts if name in results})

    chosen = options.parts or [name for name in parts if name not in LONG]
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part named {', '.join(unknown)}")
    if options.case and not any(worst_calls.cases(options.case)):
        names = [name for _, _, calls in worst_calls.cases(["*"]) for name in calls]
        parser.error(f"no case matches. There are: {', '.join(names)}")
    if set(chosen) & {*peers.WORK, *task_queues.WORK} and not all(
        map(shutil.which, ("redis-server", "beanstalkd"))
    ):
        parser.error("the peers are missing: apt-get install redis-server beanstalkd")
    OUTPUT.mkdir(exist_ok=True)
    for folder in ("daemon", "storage"):  # As pip does when it installs the wheel.
        compileall.compile_dir(ROOT / folder, quiet=1)
    for name in chosen:
        results[name] = parts[name]()
        print(f"{name:15}", json.dumps(results[name]).replace('"', "")[1:-1], flush=True)
        RESULTS.write_text(json.dumps(results, indent=1))
    return None


main()
