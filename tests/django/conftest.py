"""Each project runs in processes of its own, since Django's settings are global."""

import os
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from tests.support.daemon import ROOT
from tests.support.waiting import PATIENCE_S, killed_at_the_end, wait_until


class Project:
    def __init__(self, folder, python, tasks_package, database):
        self.folder, self.python, self.tasks_package, self.database = folder, python, tasks_package, database
        self.environment = dict(os.environ)
        self._log = folder / "worker.log"
        folder.mkdir()
        self.run("-m", "django", "startproject", "mysite", ".")
        (folder / "shop").mkdir()
        self.append("shop/__init__.py", "")
        if database:
            url = urlsplit(database)
            place = {"NAME": url.path[1:], "USER": url.username, "HOST": url.hostname, "PORT": url.port}
            self.set(f"DATABASES['default'] = {place | {'ENGINE': 'django.db.backends.postgresql'}}")

    @property
    def log(self):
        return self._log.read_text()

    def append(self, path, text):
        with (self.folder / path).open("a") as file:
            file.write(text.replace("django.tasks", self.tasks_package) + "\n")

    def set(self, line):
        self.append("mysite/settings.py", line)

    def use(self, daemon):
        self.environment |= {"XDG_STATE_HOME": daemon.environment["XDG_STATE_HOME"]}

    def run(self, *arguments, fails=False):
        result = subprocess.run(
            [self.python, *arguments],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )
        assert bool(result.returncode) == fails, result.stdout + result.stderr
        return result

    def manage(self, *arguments, fails=False):
        return self.run("manage.py", *arguments, fails=fails)

    def shell(self, code):
        return self.manage("shell", "--no-imports", "--command", code).stdout.strip()

    @contextmanager
    def worker(self, *options):
        command = [self.python, "-u", "manage.py", "duebell_worker", *options]
        with self._log.open("w") as log:
            process = subprocess.Popen(command, cwd=self.folder, env=self.environment, stdout=log, stderr=log)
        with killed_at_the_end(process):
            wait_until(lambda: "Ready to run" in self.log or process.poll() is not None)
            assert process.poll() is None, self.log
            yield process


@pytest.fixture(params=["5.2", "6"])
def version(request):
    return request.param


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None


@pytest.fixture
def project(tmp_path, version, database):
    python = ROOT / ".venv/django6/bin/python" if version == "6" else sys.executable
    if not os.access(python, os.X_OK):
        pytest.skip("Django 6 is not installed: make .venv/django6/.ready")
    return Project(tmp_path / "site", python, "django.tasks" if version == "6" else "django_tasks", database)


@pytest.fixture
def shop(project):
    """With the tasks and tests of the folder `shop`, which are written for Django 6."""
    for path in (ROOT / "tests/django/shop").glob("*.py"):
        project.append(f"shop/{path.name}", path.read_text())
    project.set("from shop.settings import *; INSTALLED_APPS += ['duebell.django', 'shop']")
    project.set("DATABASES['default']['CONN_MAX_AGE'] = None")
    if not project.database:
        project.set("DATABASES['default']['OPTIONS'] = {'transaction_mode': 'IMMEDIATE', 'timeout': 60}")
    return project
