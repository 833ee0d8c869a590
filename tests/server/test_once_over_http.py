"""A worker that has nothing but HTTP, and an operator at the command line."""

import json
import socket
import subprocess
import sys

import pytest

from tests.support.daemon import Daemon
from tests.support.waiting import killed_at_the_end

CONFIG = 'data = "data"\n[queues.charges]\nonce = true'


@pytest.fixture
def daemon(tmp_path):
    with Daemon(tmp_path, config=CONFIG) as daemon:
        daemon.call = lambda method, path, body=None: daemon.request(
            method, f"/v1/queues/charges{path}", body
        )
        yield daemon


def test_a_conflict_has_status_409_and_shows_the_event(daemon):
    daemon.call("PUT", "/events/a", b'{"due_ms": 0, "payload": {"a": 1, "b": 0.10}}')
    daemon.call("POST", "/claim")
    same = daemon.call("PUT", "/events/a", b'{"due_ms":"0","payload":{"b":0.10,"a":1}}')
    other = daemon.call("PUT", "/events/a", {"due_ms": 0, "payload": {"a": 2}})
    assert (same.status, same.json["outcome"]) == (200, "exists")
    assert (other.status, other.json["outcome"], other.json["event"]["state"]) == (409, "conflict", "leased")


@pytest.mark.long
def test_a_doubt_survives_a_kill_and_a_person_resolves_it(daemon):
    daemon.call("PUT", "/events/a", {"due_ms": 0})
    [event] = daemon.call("POST", "/claim").json["events"]
    held = {"id": "a", "lease": event["lease"]}
    [begun] = daemon.call("POST", "/begin", {"items": [held]}).json["results"]
    daemon.call("POST", "/fail", {"items": [{**held, "cause": "unknown"}]})
    daemon.kill()
    daemon.start()

    assert daemon.cli("cancel", "charges", "a").stdout.startswith("a: too_late")
    assert begun["dispatch"] in daemon.cli("doubts", "charges").stdout
    assert "IN_DOUBT" in daemon.cli("status").stdout
    assert [e["dispatch"] for e in daemon.call("POST", "/doubts").json["events"]] == [begun["dispatch"]]
    early = daemon.cli("resolve", "charges", "a", begun["dispatch"], "absent")
    assert (early.returncode, "too_soon" in early.stdout) == (1, True)
    found = daemon.cli(
        "resolve", "charges", "a", begun["dispatch"], "succeeded", "--result", '"ch_1"', "--json"
    )
    assert json.loads(found.stdout) == {"id": "a", "outcome": "ok"}
    assert daemon.call("GET", "/events/a").json["result"] == "ch_1"


def test_the_subscribe_command_refuses_a_once_queue(daemon):
    assert "is a once queue" in daemon.cli("subscribe", "charges").stderr


def test_it_does_so_although_the_daemon_was_away_at_first(daemon):
    impatient = "import duebell.cli; duebell.cli.subscribe.connect = lambda: duebell.connect(reconnect_for=0)"
    command = [sys.executable, "-c", f"{impatient}; duebell.cli.main()", "subscribe", "charges"]
    daemon.kill()
    with socket.create_server(("127.0.0.1", int(daemon.listen.rpartition(":")[2]))) as stand_in:
        environment = daemon.environment | {"DUEBELL_URL": daemon.url}
        subscriber = subprocess.Popen(
            command, env=environment | {"DUEBELL_TOKEN": daemon.token}, stderr=subprocess.PIPE
        )
        stand_in.accept()[0].close()
    with killed_at_the_end(subscriber):
        daemon.start()
        assert b"is a once queue" in subscriber.stderr.readline()


def test_a_load_obeys_the_once_rules(tmp_path):
    stopped = Daemon(tmp_path, config=CONFIG)
    load = ["load", "charges", "-", "--config", "duebell.toml"]
    assert "line 1: delay_ms" in stopped.cli(*load, input='{"id": "a", "delay_ms": 0}').stderr
    assert stopped.cli(*load, input='{"id": "a", "due_ms": 0}').returncode == 0
    with stopped as daemon:
        assert daemon.request("PUT", "/v1/queues/charges/events/a", {"due_ms": 0}).json["outcome"] == "exists"
