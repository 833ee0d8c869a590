import shutil
import time
from contextlib import contextmanager

import pytest

PATIENCE_S = 60


def wait_until(condition):
    """For what has no signal to wait on."""
    give_up_at = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < give_up_at, "the condition never held"
        time.sleep(0.01)
    return value


@contextmanager
def killed_at_the_end(process):
    with process:
        try:
            yield process
        finally:
            process.kill()


def needed(program, package):
    return shutil.which(program) or pytest.skip(f"{program} is not installed: apt-get install {package}")
