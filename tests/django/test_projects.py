import subprocess
import sys

import pytest

from tests.support.waiting import PATIENCE_S

long = pytest.mark.long
on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("database", ["postgres"], indirect=True)


def play(shop, name):
    shop.shell(f"from shop.with_a_worker import {name}; {name}()")


def test_duebell_loads_no_django():
    code = "import sys, duebell, duebell.django, duebell.testing; sys.exit('django' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=PATIENCE_S).returncode == 0


@long
def test_the_projects_own_tests_pass(shop):
    assert "Ran 18 tests" in shop.manage("test", "--noinput").stderr


@long
@pytest.mark.parametrize(
    ("version", "database", "options"),
    [
        ("5.2", "sqlite", ["--processes", "2"]),
        ("5.2", "postgres", []),
        ("6", "sqlite", []),
        ("6", "postgres", ["--processes", "2"]),
    ],
    indirect=["version", "database"],
)
def test_a_worker_runs_each_kind_of_task(shop, daemon, options):
    shop.use(daemon)
    shop.manage("migrate")
    with shop.worker(*options) as worker:
        play(shop, "run_each_kind")
        worker.terminate()
        assert worker.wait(PATIENCE_S) == 0
    assert "serves the queues default, mail, own, spare," in shop.log
    assert "shop.tasks.new_year (queue default, cron 0 3 1 1 *, zone Asia/Tokyo)" in shop.log
    assert "attempt 1) failed: shop.tasks.OutOfStock\nTraceback" in shop.log


@long
@on_postgres
def test_a_dropped_connection_breaks_no_later_attempt(shop, daemon):
    shop.use(daemon)
    shop.manage("migrate")
    shop.environment["PGAPPNAME"] = "worker"
    with shop.worker("--concurrency", "1"):
        del shop.environment["PGAPPNAME"]
        play(shop, "drop_connections")


@long
@on_sqlite
@pytest.mark.parametrize("version", ["6"], indirect=True)
def test_a_second_backend_has_its_own_worker_and_a_timeout_kills(shop, daemon):
    shop.set(f"TASKS['direct']['OPTIONS'].update(url={daemon.url!r}, token={daemon.token!r})")
    with shop.worker("--backend", "direct", "--processes", "1", "--queue", "anything") as worker:
        play(shop, "time_out")
        worker.terminate()
    assert "shop.tasks.echo" not in shop.log


@long
@on_sqlite
@pytest.mark.parametrize("version", ["5.2"], indirect=True)
def test_checks_and_the_command_name_what_is_wrong(project):
    project.set(
        """
def backend(queues=["default"], **options):
    return {"BACKEND": "duebell.django.Backend", "QUEUES": queues, "OPTIONS": options}
TASKS = {
    "default": backend(outbocks=True),
    "beside": backend() | {"outbox": True},
    "types": backend(token=["hunter2"]),
    "attempts": backend(max_attempts=0),
    "timeout": backend(timeout="soon"),
    "queues": backend(["a b"]),
    "alias": backend(outbox=True, database="missing"),
    "vendor": backend(outbox=True, database="dummy"),
    "routed": backend(outbox=True),
}
DATABASES["dummy"] = {"ENGINE": "django.db.backends.dummy"}
class Router:
    def allow_migrate(self, database, app_label, **hints):
        return app_label != "duebell"
DATABASE_ROUTERS = [Router()]
"""
    )
    project.set("INSTALLED_APPS += ['shop', 'django_tasks']")
    assert 'duebell.E002) "duebell.django" is not in' in project.manage("check", fails=True).stderr

    project.set("INSTALLED_APPS += ['duebell.django']")
    report = project.manage("check", fails=True).stderr
    for line in (
        "['default']: (duebell.E001) OPTIONS: there is no option 'outbocks'",
        "['beside']: (duebell.E001) OPTIONS: 'outbox' is beside OPTIONS",
        "['types']: (duebell.E001) OPTIONS: token: Expected `str | null`",
        "['attempts']: (duebell.E001) OPTIONS: max_attempts: Expected `int` >= 1",
        "['timeout']: (duebell.E001) OPTIONS: timeout:",
        "['queues']: (duebell.E003) QUEUES: queue: expected",
        "'missing': DATABASES has no such alias",
        "needs SQLite or PostgreSQL",
        "'default': a router keeps",
        "identified 9 issues",
    ):
        assert line in report
    assert "hunter2" not in report

    def refusal(*options):
        return project.manage("duebell_worker", *options, fails=True).stderr

    assert refusal().startswith("CommandError: TASKS['default']: OPTIONS: there is no option")
    project.set("TASKS = {'default': backend()}")
    assert refusal("--backend", "other") == "CommandError: --backend: expected one of default\n"
    assert refusal().startswith("CommandError: there are no tasks")
    project.set("del TASKS")
    assert refusal().startswith("CommandError: no backend in the setting TASKS")
