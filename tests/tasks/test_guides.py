"""The guides' own code, with Duebell installed from its wheel."""

import subprocess
import sys

import pytest

from tests.support.daemon import Daemon
from tests.support.guides import files_of
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.workers import Worker

pytestmark = pytest.mark.long

SIGN_UP = """
import duebell, shop, sys
from fastapi.testclient import TestClient
assert duebell.__file__.startswith(sys.argv[1])
print(TestClient(shop.app).post("/users/ana@example.org").json()["job"])
"""


@pytest.fixture
def daemon(tmp_path, installed_wheel):
    with Daemon(tmp_path, environment={"PYTHONPATH": str(installed_wheel)}) as daemon:
        yield daemon


def make_project(daemon, page):
    for name, text in files_of(page).items():
        (daemon.folder / name).write_text(
            text.replace('using(delay="10m", outbox', 'using(delay="4s", outbox')
        )


def python(daemon, *arguments):
    run = subprocess.run(
        [sys.executable, *arguments],
        cwd=daemon.folder,
        env=daemon.environment,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def test_the_tasks_guide(daemon):
    make_project(daemon, "tasks.md")
    with Worker(daemon, daemon.folder, "jobs:tasks") as worker:
        assert python(daemon, "signup.py") == "welcomed 7, who joined in 2040\n"
    assert "\njobs.welcome " in worker.log


def test_the_fastapi_guide_survives_kills_and_has_a_nightly_job_and_a_test(daemon, installed_wheel):
    make_project(daemon, "fastapi.md")
    assert "1 passed" in python(daemon, "-m", "pytest", "-q")
    arguments = (daemon, daemon.folder, "shop:tasks", "--relay", "sqlite:///shop.db")
    with daemon.connect_sync() as bell:
        queue = bell.queue("default")
        with Worker(*arguments):
            id = python(daemon, "-c", SIGN_UP, installed_wheel).strip()
            wait_until(lambda: queue.get(id))
            daemon.kill()
        daemon.start()
        with Worker(*arguments):
            event = queue.get(id, wait=f"{PATIENCE_S}s")
        assert (event.state, event.finished_ms >= event.due_ms) == ("done", True)
        assert [(s.cron, s.zone) for s in queue.list_recurring().recurring] == [
            ("0 3 * * *", "Europe/Berlin")
        ]
