"""Where tasks go, and what time it is, while a test has an engine open with `open_sync`.

This holds for the whole process, so that no task of a test can reach a real daemon.
"""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from duebell.client.blocking import SyncBell


class Engine(NamedTuple):
    bell: "SyncBell"
    now_ms: Callable[[], int]
    queues: set[str]
    """Those that tasks have been sent to."""
    began_at_real_time: bool


engine: Engine | None = None


def now_ms() -> int:
    return engine.now_ms() if engine else time.time_ns() // 1_000_000
