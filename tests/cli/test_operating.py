"""The operator's commands and routes, against a real daemon."""

import hashlib
import json

import pytest

import duebell
from duebell.cli import _with_json_after_the_name
from tests.support.daemon import Daemon


@pytest.mark.parametrize(
    ("typed", "parsed"),
    [
        ("--json status q", "status --json q"),
        ("--json status --json", "status --json"),
        ("--json cancel q -- --json", "cancel --json q -- --json"),
        ("--json systemd install --user", "systemd install --json --user"),
        ("cancel q -- --json", "cancel q -- --json"),
        ("--json", ""),
    ],
)
def test_json_may_come_before_the_name(typed, parsed):
    assert _with_json_after_the_name(typed.split()) == parsed.split()


def test_deleting_and_exporting_over_http(shared_daemon, queue_name, tmp_path):
    path = f"/v1/queues/{queue_name}"
    with shared_daemon.connect_sync() as bell:
        bell.queue(queue_name).schedule_many({"id": id, "due_ms": 0} for id in "ab")
        bell.queue(queue_name).claim(1)
        assert bell.export(tmp_path / "export", queues=[queue_name]) == (tmp_path / "export").stat().st_size
        lines = [json.loads(line) for line in (tmp_path / "export").read_text().splitlines()]
        assert [line.get("id") for line in lines] == [None, None, "b", "a", None]
        assert shared_daemon.request("GET", "/v1/export?queues=misspelt").status == 422
        assert shared_daemon.request("DELETE", path).status == 409
        with pytest.raises(duebell.QueueInUse):
            bell.delete_queue(queue_name)
        assert queue_name.encode() in shared_daemon.request("GET", "/metrics").body
        assert bell.delete_queue(queue_name, force=True)["leased"] == 1
    assert shared_daemon.request("DELETE", f"{path}?force=true").status == 404
    assert queue_name.encode() not in shared_daemon.request("GET", "/metrics").body


@pytest.mark.long
def test_cleaning_up_after_a_bad_deploy(shared_daemon, queue_name):
    def cli(command, *rest):
        return shared_daemon.cli(command, queue_name, *rest)

    with shared_daemon.connect_sync() as bell:
        bell.queue(queue_name).schedule_many({"id": id, "due_ms": 0} for id in "ab")
        for event, error in zip(bell.queue(queue_name).claim(), ("timed\nout", "malformed"), strict=True):
            event.fail(error, permanent=True)
    heading, first, _ = cli("list", "--state", "dead").stdout.splitlines()
    assert "ERROR" in heading
    assert r"timed\nout" in first
    tried = cli("retry", "--error", "timed", "--since", "1h", "--dry-run").stdout
    assert tried == "This is a dry run, and nothing was changed. 1 would be retried.\na: would be retried\n"
    assert cli("retry", "--all", "--error", "timed").stdout == "a: ok\n"
    assert "pending events (1)" in cli("delete").stderr
    assert "2 would be cancelled" in cli("cancel", "--all", "--dry-run").stdout
    assert sorted(cli("cancel", "--all").stdout.splitlines()) == ["a: cancelled", "b: cancelled"]
    assert "cancel all" in cli("audit").stdout
    assert "initial 1s, factor 2, max 1h, jitter 0.2" in cli("status").stdout
    assert json.loads(shared_daemon.cli("--json", "delete", queue_name).stdout)["counts"]["cancelled"] == 2
    assert "there is no queue" in cli("delete").stderr


@pytest.mark.long
def test_a_rejected_reload_shows_in_status_and_an_apps_token_can_destroy_nothing(tmp_path):
    secret = "a-secret-for-the-application-" * 2
    digest = hashlib.sha256(secret.encode()).hexdigest()
    config = f'tokens.app = {{ scopes = ["schedule", "read"], sha256 = "{digest}" }}\n'
    as_app = {"Authorization": f"Bearer {secret}"}
    with Daemon(tmp_path, config=config) as daemon:
        daemon.reload(config + "defaults.max_attempts = 0")
        assert "the old config is in force" in daemon.cli("status").stdout
        assert "max_attempts" in daemon.request("POST", "/v1/queues/q/pause").json["config_error"]
        [seen] = daemon.request("GET", "/v1/queues", headers=as_app).json["queues"]
        assert seen["config_error"] == "the daemon's log has the cause"
        assert daemon.request("POST", "/v1/queues/q/cancel", {"all": True}, as_app).status == 403
        assert daemon.request("DELETE", "/v1/queues/q", headers=as_app).status == 403
        assert daemon.request("GET", "/v1/export", headers=as_app).status == 403
        daemon.reload(config + "defaults.max_attempts = 4")
        status = daemon.request("GET", "/v1/queues/q").json
        assert (status["config_error"], status["policy"]["max_attempts"]) == (None, 4)


@pytest.mark.long
def test_long_lists_say_what_they_leave_out(shared_daemon, queue_name):
    def cli(command, *rest):
        return shared_daemon.cli(command, queue_name, *rest)

    with shared_daemon.connect_sync() as bell:
        usual = {"at": "2040-01-10T00:00Z", "before": ["1d"], "tags": ["t"]}
        bell.queue(queue_name).set_deadlines({"id": f"d{n:04}", **usual} for n in range(1001))
    for options, lines, has_more in (((), 1000, True), (("--limit", "20000"), 1001, False)):
        listed = cli("remind", "--tag", "t", "--json", *options)
        assert (len(listed.stdout.splitlines()), "raise --limit" in listed.stderr) == (lines, has_more)
    first, second, *_, last = lines = cli("cancel", "--all", "--dry-run").stdout.splitlines()
    assert (first.endswith("1,001 would be cancelled."), second) == (True, "d0000.1d: would be cancelled")
    assert (len(lines), last) == (22, "There are 981 more, which --json lists.")
