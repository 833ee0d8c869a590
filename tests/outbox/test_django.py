"""In a process of its own, since Django's settings are global."""

import subprocess
import sys

from tests.support.daemon import PATIENCE_S


def test_a_project_migrates_writes_and_relays_through_its_own_connection(database, shared_daemon, queue_name):
    result = subprocess.run(
        [sys.executable, "-m", "tests.outbox.django_project", database, queue_name],
        env=shared_daemon.environment,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert (result.stderr, result.stdout) == ("", "10 0 []\n")
