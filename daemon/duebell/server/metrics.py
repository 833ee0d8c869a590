"""The daemon's figures, in Prometheus' text format. docs/monitoring.md lists them."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import anyio
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from duebell.engine import Engine
from duebell.engine.meters import BOUNDS_MS, Histogram
from duebell.errors import Unavailable
from duebell.wire.answers import QueueStatus
from duebell.wire.operations import QUEUES
from duebell.wire.requests import Nothing

_BOUNDS = [*(str(ms / 1000) for ms in BOUNDS_MS), "+Inf"]
_OF_A_QUEUE: dict[str, tuple[str, Callable[[QueueStatus], float]]] = {
    "overdue_events": ("Scheduled events that are due, counted up to 100,000.", lambda q: q.overdue),
    "lag_seconds": ("How late the first of them is.", lambda q: q.lag_ms / 1000),
    "subscribers": ("Streams and waiting claims.", lambda q: q.subscribers),
    "paused": ("1 while the queue is paused.", lambda q: q.paused),
    "reconciliation_failing": (
        "1 from a timed reconciliation that fails until one gets through.",
        lambda q: q.reconciliation_error is not None,
    ),
}


async def render(engine: Engine, data: Path, sees: Callable[[str], bool], *, config_rejected: bool) -> bytes:
    """It works while the engine does not, and then leaves out what only the actor knows."""
    queues: list[QueueStatus] = []
    with suppress(Unavailable):
        if not engine.trouble:
            everyone = await engine.call(QUEUES, "", Nothing(), "")
            queues = [queue for queue in everyone.queues if sees(queue.name)]
    meters = engine.meters
    lateness = [([queue], histogram) for queue, histogram in meters.lateness.items() if sees(queue)]
    families = [
        _gauge("healthy", "1 while the actor runs and storage can be written.", not engine.trouble),
        _gauge("config_rejected", "1 if the latest reload was rejected.", config_rejected),
        _gauge("store_damaged", "1 if the daemon has met damage in its store.", engine.is_damaged),
        _gauge("fold_backlog_bytes", "Changes that are not yet in the table.", engine.backlog_bytes),
        CounterMetricFamily(
            "duebell_conflicts", "Turns done again because of another daemon.", meters.conflicts
        ),
        CounterMetricFamily("duebell_faults", "Exceptions that Duebell did not expect.", meters.faults),
        _histogram("commit_seconds", "Time to make a commit durable.", [], [([], meters.commits)]),
        _histogram("lateness_seconds", "From an event's due time to its delivery.", ["queue"], lateness),
    ]
    for name, outcomes in (("webhook_requests", meters.webhooks), ("gateway_sends", meters.gateways)):
        families.append(
            family := CounterMetricFamily(f"duebell_{name}", "By outcome.", labels=["queue", "outcome"])
        )
        for labels, count in outcomes.items():
            if sees(labels[0]):
                family.add_metric(labels, count)
    with suppress(OSError):
        families.append(
            _gauge("disk_free_bytes", "Free space at the data folder.", shutil.disk_usage(data).free)
        )
    # With thousands of queues this takes a while, and deliveries must go on.
    return await anyio.to_thread.run_sync(_as_text, families, queues)


class _Collected(list[Metric]):
    def collect(self) -> Iterable[Metric]:
        return self


def _as_text(families: list[Metric], queues: list[QueueStatus]) -> bytes:
    process = ProcessCollector(namespace="duebell", registry=CollectorRegistry())
    return generate_latest(_Collected([*families, *_of_queues(queues), *process.collect()]))


def _of_queues(queues: list[QueueStatus]) -> Iterator[Metric]:
    events = GaugeMetricFamily("duebell_events", "Stored events, by state.", labels=["queue", "state"])
    blocked = GaugeMetricFamily("duebell_blocked", "Why due events wait.", labels=["queue", "reason"])
    for queue in queues:
        for state, count in queue.counts.items():
            events.add_metric([queue.name, state], count)
        if queue.blocked_by:
            blocked.add_metric([queue.name, queue.blocked_by], 1)
    yield from (events, blocked)
    for name, (meaning, read) in _OF_A_QUEUE.items():
        family = GaugeMetricFamily(f"duebell_{name}", meaning, labels=["queue"])
        for queue in queues:
            family.add_metric([queue.name], read(queue))
        yield family


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"duebell_{name}", meaning, value)


def _histogram(name: str, meaning: str, labels: list[str], rows: list[tuple[list[str], Histogram]]) -> Metric:
    family = HistogramMetricFamily(f"duebell_{name}", meaning, labels=labels)
    for values, histogram in rows:
        buckets = list(zip(_BOUNDS, accumulate(histogram.counts), strict=True))
        family.add_metric(values, buckets, histogram.sum_ms / 1000)
    return family
