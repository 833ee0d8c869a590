"""Runs the simulation over many seeds, or tells the story of one."""

import argparse
import logging
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.run import BrokenPromise, simulate


def count_faults(seed):
    logging.disable()
    try:
        return simulate(seed)[1], None
    except BrokenPromise as error:
        return Counter(), str(error)


def replay(seed):
    logging.disable()
    story = []
    try:
        story, _ = simulate(seed)
    except BrokenPromise as error:
        story = error.story
        raise
    finally:
        for line in story:
            print(*line)


def main():
    parser = argparse.ArgumentParser(prog="make simulation ARGS=", description=__doc__)
    parser.add_argument("--seeds", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--processes", type=int)
    parser.add_argument("--replay", type=int, metavar="SEED")
    options = parser.parse_args()
    if options.replay is not None:
        return replay(options.replay)
    total, broken = Counter(), 0
    with ProcessPoolExecutor(options.processes) as pool:
        for faults, message in pool.map(
            count_faults, range(options.first, options.first + options.seeds), chunksize=50
        ):
            total += faults
            if message:
                broken += 1
                print(message, flush=True)
    for name, count in sorted(total.items()):
        print(f"{count:12,} {name}")
    print(f"{broken:,} of {options.seeds:,} seeds broke a promise.")
    return int(broken > 0)


if __name__ == "__main__":
    sys.exit(main())
