import json
import signal

import pytest

from tests.support.daemon import PATIENCE_S
from tests.support.waiting import killed_at_the_end, wait_until


@pytest.fixture
def cli(shared_daemon, queue_name):
    return lambda command, *rest, **options: shared_daemon.cli(command, queue_name, *rest, **options)


@pytest.fixture
def queue(shared_daemon, queue_name):
    with shared_daemon.connect_sync() as bell:
        yield bell.queue(queue_name)


def values(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.long
def test_schedule_list_show_and_ready(cli):
    scheduled = cli("schedule", "007", "--at", "2040-03-04T09:00:00+01:00", "--payload", "-", input="[1,\n2]")
    assert scheduled.stdout == "007: created, due 2040-03-04T08:00:00Z\n"
    [answer] = values(cli("schedule", "soon", "--in", "0s", "--tag", "a", "--tag", "b", "--json"))
    assert answer["outcome"] == "created"
    assert [event["id"] for event in values(cli("list", "--json"))] == ["soon", "007"]
    assert "There are more" in cli("list", "--limit", "1").stderr
    assert values(cli("show", "007", "--json"))[0]["payload"] == [1, 2]
    assert [event["tags"] for event in values(cli("ready", "--json"))] == [["a", "b"]]
    assert "007" in cli("ready", "--now-ms", str(10**18)).stdout


@pytest.mark.long
def test_cancel_retry_pause_and_status(cli, queue):
    queue.schedule_many({"id": id, "due_ms": 0, "tags": [id]} for id in "ab")
    queue.claim(1).fail(permanent=True)
    assert cli("retry", "--all").stdout == "a: ok\n"
    assert cli("cancel", "--tag", "b").stdout == "b: cancelled\n"
    missed = cli("cancel", "b", "c")
    assert (missed.returncode, missed.stdout) == (1, "b: cancelled\nc: not_found\n")
    assert "paused" in cli("pause").stdout
    assert values(cli("status", "--json"))[0]["blocked_by"] == "paused"
    assert values(cli("resume", "--json"))[0]["paused"] is False


def test_stored_text_is_shown_as_text(cli, queue):
    queue.schedule("a", due_ms=0, payload="[red]\x9b2J")
    queue.claim().fail("\x1b[2J[bold]oops\n")
    shown = cli("show", "a").stdout
    assert r"failed: \x1b[2J[bold]oops\n" in shown
    assert r'"[red]\x9b2J"' in shown


@pytest.mark.long
def test_show_waits_and_prints_a_mended_traceback_that_is_not_logged(cli, queue, shared_daemon):
    cli("schedule", "a", "--in", "0s", "--max-attempts", "1")
    with killed_at_the_end(shared_daemon.spawn_cli("show", queue.name, "a", "--wait", "1h")) as show:
        item = {"id": "a", "lease": queue.claim()[0].lease, "traceback": "in secret\n\t\x1b[2J\ud83d"}
        shared_daemon.request("POST", f"/v1/queues/{queue.name}/fail", {"items": [item]})
        lines = [" ".join(line.split()) for line in show.communicate(timeout=PATIENCE_S)[0].splitlines()]
    assert {"state dead", "max attempts 1", "in secret", "\\x1b[2J\ufffd"} <= set(lines)
    assert "in secret" not in shared_daemon.log


@pytest.mark.long
@pytest.mark.parametrize("id", ["--help", "-注 $(echo no) '[1]'"])
def test_an_id_stays_text_in_arguments_and_in_a_commands_environment(cli, queue, shared_daemon, id):
    assert cli("schedule", "--in", "0s", f"--tag={id}", '--tag=["a"]', "--", id).stdout.startswith(id)
    assert queue.get(id).tags == (id, '["a"]')
    command = 'printf "%s\\n" "$DUEBELL_ID"'
    with killed_at_the_end(shared_daemon.spawn_cli("subscribe", queue.name, "--exec", command)) as worker:
        assert worker.stdout.readline() == f"{id}\n"
    assert values(cli("show", "--json", "--", id))[0]["id"] == id


def test_recur_takes_max_attempts_and_no_overlap(cli, queue):
    cli("recur", "r", "--every", "1h", "--max-attempts", "2", "--no-overlap")
    series = queue.get_recurring("r")
    assert (series.max_attempts, series.overlap) == (2, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["schedule", "a"], "exactly one of --in, --at and --due-ms"),
        (["schedule", "a", "--in", "10"], "--in: expected a duration"),
        (["schedule", "a", "--in", "1s", "--payload", "hello"], "--payload: expected JSON"),
        (["cancel"], "say which events, with one of ids"),
        (["pause"], "there is no queue named"),
        (["show", "a"], "there is no queue named"),
    ],
)
def test_a_mistake_gets_one_clear_line(cli, arguments, message):
    result = cli(*arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr


def test_a_fraction_is_not_rounded(cli):
    result = cli("schedule", "a", "--due-ms", "1.5")
    assert (result.returncode, "--due-ms" in result.stderr) == (2, True)


def test_subscribe_prints_json_lines_acks_them_and_stops_on_a_signal(shared_daemon, queue):
    queue.schedule("a", due_ms=0, payload={"n": 1})
    with killed_at_the_end(shared_daemon.spawn_cli("subscribe", queue.name)) as process:
        assert json.loads(process.stdout.readline())["payload"] == {"n": 1}
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_S) == 0
    assert queue.get("a").state == "done"


@pytest.mark.long
def test_subscribe_does_not_ack_what_it_could_not_print(shared_daemon, queue):
    with killed_at_the_end(shared_daemon.spawn_cli("subscribe", queue.name)) as process:
        process.stdout.close()
        queue.schedule("a", due_ms=0)
        assert (process.wait(PATIENCE_S), "Traceback" in process.stderr.read()) == (1, False)
    assert (queue.get("a").state, queue.get("a").attempt) == ("scheduled", 0)


@pytest.mark.long
def test_exec_gets_the_event_on_stdin_and_its_exit_status_is_the_answer(shared_daemon, queue, tmp_path):
    script = f"cat > {tmp_path}/$DUEBELL_ID; case $DUEBELL_ID in bad) exit 3;; slow) sleep 99;; esac"
    queue.schedule_many({"id": id, "due_ms": 0, "payload": "$(date)"} for id in ("bad", "good", "slow"))
    arguments = ["--exec", script, "--timeout", "2s", "--concurrency", "3"]
    with killed_at_the_end(shared_daemon.spawn_cli("subscribe", queue.name, *arguments)) as process:
        wait_until(lambda: all(event.attempts for event in queue.list_events().events))
        process.terminate()
        assert process.wait(PATIENCE_S) == 0
    assert json.loads((tmp_path / "good").read_text())["payload"] == "$(date)"
    assert [queue.get(id).attempts[0].error for id in ("good", "bad", "slow")] == [
        None,
        "the command exited with status 3",
        "the command took longer than 2 s",
    ]
