"""Groups by each way in and out of a real daemon."""

import json
import sqlite3
from contextlib import closing

import pytest

import duebell
from tests.support.daemon import Daemon
from tests.support.groups import events_of, groups
from tests.support.outbox import drain, outbox
from tests.support.receiver import SECRET, Receiver
from tests.support.waiting import wait_until

CONFIG = """
queues.http.groups = {{ max_in_flight = 1 }}
queues.cli.groups = {{ rate_limit = "100/m" }}
queues.outbox.groups = {{ ordered = true }}
queues.imported.groups = {{}}
[queues.pushed]
groups = {{ ordered = true }}
backoff = {{ initial = "20ms" }}
webhook = {{ url = "{url}", secret_env = "SECRET" }}
"""


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver.listen()


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, receiver):
    config = CONFIG.format(url=receiver.url)
    with Daemon(tmp_path_factory.mktemp("groups"), config=config, environment={"SECRET": SECRET}) as daemon:
        yield daemon


@pytest.fixture
def bell(daemon):
    with daemon.connect_sync() as bell:
        yield bell


def test_over_http_and_on_a_stream(daemon, bell):
    def call(method, path, body=None):
        return daemon.request(method, f"/v1/queues/http{path}", body).json

    assert call("PUT", "/groups/a%2F1", {"paused": True})["paused"]
    for id in "xy":
        assert call("PUT", f"/events/{id}", {"due_ms": 0, "group": "a/1"})["event"]["group"] == "a/1"
    assert call("GET", "")["blocked_by"] == "groups"
    assert [(g["group"], g["blocked_by"]) for g in call("GET", "/groups")["groups"]] == [("a/1", "paused")]
    assert "a/1" not in daemon.request("GET", "/metrics").body.decode()
    with bell.queue("http").subscribe() as batches:
        call("DELETE", "/groups/a%2F1")
        for id in "xy":
            [event] = next(batches)
            assert (event.id, event.group, event.ack()) == (id, "a/1", "ok")


def test_a_webhook_keeps_a_groups_order_through_a_failure(bell, receiver):
    receiver.script.append((200, {}, {"failed": ["a00000"]}))
    bell.queue("pushed").schedule_many(events_of("a", 3) + events_of("b", 1))
    wait_until(lambda: bell.queue("pushed").status().counts["done"] == 4)
    assert receiver.ids == ["a00000", "b00000", "a00000", "a00001", "a00002"]
    assert [event["group"] for event in receiver.posts[0].events] == ["a", "b"]


def test_an_outbox_keeps_the_order_of_its_rows(bell, tmp_path):
    with closing(sqlite3.connect(path := str(tmp_path / "app.db"))) as app:
        outbox.create_table(app)
        for id in "cab":
            outbox.schedule(app, "outbox", id, due_ms=0, group=7)
        outbox.set_deadline(app, "outbox", "d", at="2040-01-10T00:00Z", before="1d", group="h")
        app.commit()
    drain(path, bell)
    queue = bell.queue("outbox")
    assert [(event.id, event.group) for event in queue.get_ready()] == [(id, "7") for id in "cab"]
    assert queue.get("d.1d").group == "h"


def test_tasks_of_an_ordered_group_wait_for_one_that_is_snoozed():
    tasks, seen = duebell.Tasks(), []

    @tasks.task(name="step", queue="orders")
    def step(name: str):
        seen.append((name, duebell.current_delivery().group))
        if len(seen) == 1:
            raise duebell.Snooze("1m")

    config = {"queues": {"orders": {"groups": {"ordered": True}}}}
    with duebell.testing.open_sync(tasks=tasks, config=config) as bell:
        for name, order in (("created", 1), ("paid", 1), ("created", 2)):
            step.using(group=order).enqueue(name)
        bell.advance("1m")
    assert seen == [("created", "1"), ("created", "2"), ("created", "1"), ("paid", "1")]


@pytest.mark.long
def test_an_imported_column_is_the_group_only_on_a_queue_with_groups(daemon, bell, tmp_path):
    (path := tmp_path / "rows.csv").write_text(
        "id,at,Group\nx,2020-01-01T00:00Z,acme\ny,2020-01-01T00:00Z,\n"
    )
    for name in ("imported", "plain"):
        assert daemon.cli("import", name, path).returncode == 0
    assert groups(bell.queue("imported").list_events().events) == "acme-"
    assert [(e.group, e.payload) for e in (bell.queue(name).get("x") for name in ("imported", "plain"))] == [
        ("acme", None),
        (None, {"group": "acme"}),
    ]


@pytest.mark.long
def test_the_commands(daemon):
    def run(command, *arguments):
        result = daemon.cli(command, "cli", *arguments)
        assert result.returncode == 0, result.stderr
        return " ".join(result.stdout.split())

    run("schedule", "x", "--in", "0s", "--group", "acme")
    assert "2 in flight, 100/m (overridden) paused" in run(
        "groups", "acme", "--pause", "--max-in-flight", "2"
    )
    assert json.loads(run("groups", "--json"))["blocked_by"] == "paused"
    status = run("status")
    assert "waiting for their groups" in status
    assert "groups max_in_flight none, rate_limit 100/m" in status
    assert run("groups", "acme", "--rate-limit", "5/s").endswith("2 in flight, 5/s (overridden) paused")
    assert run("groups", "acme", "--resume").endswith("2 in flight, 5/s (overridden)")
    assert run("groups", "acme", "--pause").endswith("2 in flight, 5/s (overridden) paused")
    assert "no pending events" in daemon.cli("groups", "cli", "amce", "--pause").stderr
    run("groups", "amce", "--resume")
    run("remind", "d", "--at", "2040-01-10T00:00Z", "--before", "1d", "--group", "acme")
    run("recur", "s", "--every", "1h", "--group", "other")
    assert run("cancel", "--group", "acme") == "x: cancelled d.1d: cancelled"
    assert "every 1h, group other" in run("recur")
