"""The signals that stop a worker."""

import os
import signal
from collections.abc import Callable


def on_stop_signals(handler: Callable[[], object]) -> None:
    """A process that a task forks gets the usual handlers back, or nothing could terminate it."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: handler())
    if hasattr(os, "register_at_fork"):  # Windows does not fork.
        os.register_at_fork(after_in_child=_restore_defaults)


def _restore_defaults() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
