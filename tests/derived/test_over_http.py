import json

import anyio
import pytest

import duebell
from duebell.backups.restore import restore
from tests.support.daemon import Daemon
from tests.support.receiver import SECRET
from tests.support.waiting import wait_until


def test_the_routes(shared_daemon, queue_name):
    def call(method, path, body=None):
        response = shared_daemon.request(method, f"/v1/queues/{queue_name}{path}", body)
        return response.json if response.status == 200 else response.status

    deadline = {"at": "2040-03-14T12:00:00Z", "before": ["1d", "99999d"], "payload": 10**30}
    reminder = {"id": "d.1d", "before": "1d", "due_ms": 2215252800000, "state": "scheduled"}
    assert call("PUT", "/deadlines/d", deadline) == {
        "id": "d",
        "outcome": "created",
        "reminders": [reminder],
        "skipped": ["99999d"],
    }
    assert (
        call("POST", "/deadlines", {"deadlines": [{"id": "d", **deadline}]})["results"][0]["outcome"]
        == "exists"
    )
    assert (call("GET", "/deadlines/d")["payload"], call("GET", "/events/d.1d")["deadline_id"]) == (
        10**30,
        "d",
    )
    assert [call("DELETE", "/deadlines/d?revision=1"), call("GET", "/deadlines/d")] == [
        {"outcome": "cancelled"},
        404,
    ]
    series = {"cron": "@daily", "start": "2040-03-14T12:00:00Z"}
    assert call("PUT", "/recurring/r", series) == {"outcome": "created", "next_due_ms": 2215382400000}
    assert [call("DELETE", "/recurring/r"), call("GET", "/recurring/r")] == [{"outcome": "cancelled"}, 404]
    assert [call("PUT", "/recurring/a.7d", series), call("PUT", "/deadlines/d", deadline | {"id": "x"})] == [
        422,
        422,
    ]


@pytest.mark.long
def test_the_commands_and_a_webhook_that_gets_what_they_set(tmp_path, receiver):
    config = f'queues.q.webhook = {{ url = "{receiver.listen().url}", secret_env = "S" }}'
    with Daemon(tmp_path, config=config, environment={"S": SECRET}) as daemon:
        shown = daemon.cli(
            "remind", "q", "d", "--at", "2040-03-14T12:00Z", "--before", "3d,1h", "--zone", "Asia/Tokyo"
        )
        assert shown.stdout.split("\n")[:2] == ["d: created", "  3d before  2040-03-11T21:00:00+09:00"]
        assert daemon.cli("remind", "q", "d", "--delete").stdout == "d: cancelled\n"
        daemon.cli("recur", "q", "r", "--every", "100ms", "--catch-up", "all")
        wait_until(lambda: receiver.ids)
        daemon.kill()
        daemon.start()
        series = json.loads(daemon.cli("recur", "q", "--json").stdout)
        wait_until(lambda: f"r.{series['next_due_ms']}" in receiver.ids)
        assert daemon.cli("recur", "q", "r", "--delete").returncode == 0
        made = daemon.request("GET", f"/v1/queues/q/events?limit=9999&to_ms={series['next_due_ms']}").json[
            "events"
        ]
    assert [event["occurrence_ms"] for event in made] == list(
        range(series["start_ms"], series["next_due_ms"] + 1, 100)
    )
    assert receiver.posts[0].events[0]["recurring_id"] == "r"


@pytest.mark.long
def test_a_course_from_the_command_line_through_a_backup_and_an_export(tmp_path):
    async def listed(folder):
        async with duebell.open(folder) as bell:
            return await bell.queue("q").list_deadlines(tag="essay")

    def run(*arguments):
        return daemon.cli("remind", "q", *arguments)

    (file := tmp_path / "course.csv").write_text(
        "id,at,tags,quiet\n"
        + "".join(
            f"{id},2040-03-14T03:00Z,essay,{quiet}\n"
            for id, quiet in zip("abcd", ["", "01:00-04:00", "", ""], strict=True)
        )
    )
    with Daemon(tmp_path) as daemon, daemon.connect_sync() as bell:
        queue = bell.queue("q")
        daemon.cli("import", "q", file, "--before", "1d")
        assert (queue.get_deadline("b").quiet, queue.get_deadline("b").payload) == (
            None,
            {"quiet": "01:00-04:00"},
        )
        daemon.cli("import", "q", file, "--before", "1d", "--quiet", "22:00-08:00", "--resend-if-moved", "1h")
        queue.cancel("a.1d")
        assert run("--tag", "essay", "--at", "2040-03-15T03:00Z").stdout == "4 replaced\n"
        assert (
            "changes only the time"
            in run("--tag", "essay", "--at", "2040-03-16T03:00Z", "--before", "2d").stderr
        )
        assert run("c", "d", "--delete").stdout == "2 cancelled\n"
        run("e", "--at", "2040-03-15T03:00Z", "--before", "1d", "--quiet", "02:00-05:00")
        assert queue.get_deadline("e").quiet == "02:00-05:00"
        _, a, b = run("--tag", "essay").stdout.splitlines()
        assert "1d at 2040-03-14T08:00:00+00:00 (cancelled); quiet 22:00-08:00" in a
        assert "1d at 2040-03-14T04:00:00+00:00; quiet 01:00-04:00" in b
        before = queue.list_deadlines(tag="essay")
        daemon.cli("backup", tmp_path / "backup")
        daemon.cli("export", tmp_path / "export.jsonl")
        assert run("--tag", "essay", "--delete").stdout == "2 cancelled\n"
        assert run("--tag", "essay", "--delete").returncode == 1
    for name in ("backup", "export.jsonl"):
        restore(tmp_path / name, folder := tmp_path / f"from-{name}")
        assert anyio.run(listed, folder) == before
