"""The events that benchmarks use, and the instruments."""

import os
import time
from contextlib import contextmanager
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from tests.support.daemon import ROOT

OUTPUT = ROOT / ".bench"
PAYLOAD = "p" * 98
"""100 bytes as JSON."""
DAY_MS = 86_400_000

_random = Random(0)


def now_ms():
    return time.time_ns() / 1e6


def new_id():
    return _random.randbytes(16).hex()


def future_events(count):
    """(id, due time) pairs, due at random over 30 days from tomorrow: the worst order for a table."""
    start = int(now_ms()) + DAY_MS
    return [(new_id(), start + _random.randrange(30 * DAY_MS)) for _ in range(count)]


def past_events(count):
    start = int(now_ms()) - DAY_MS
    return [(new_id(), start + _random.randrange(60_000)) for _ in range(count)]


def in_parts(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def spread(lateness_ms):
    ordered = sorted(lateness_ms)
    shares = {"min": 0, "p50": 0.5, "p99": 0.99, "max": 1}
    return {name: round(ordered[int(share * (len(ordered) - 1))], 2) for name, share in shares.items()}


@contextmanager
def scratch_folder():
    """Beside the checkout, since /tmp may be memory, where an fsync costs nothing."""
    OUTPUT.mkdir(exist_ok=True)
    os.sync()
    with TemporaryDirectory(dir=OUTPUT) as folder:
        yield Path(folder)


def _process_figure(pid, file, name):
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def peak_memory_mb(pid):
    return round(_process_figure(pid, "status", "VmHWM") * 1024 / 1e6)


def bytes_written(pid):
    return _process_figure(pid, "io", "write_bytes")


def cpu_s(pid):
    return (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


def forget_cached(folder):
    """Drop a folder's files from the page cache."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
