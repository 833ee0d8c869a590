"""Starting and stopping the real process."""

import json
import os
import pty
import signal
import stat
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.support.daemon import DUEBELL, Daemon
from tests.support.engine import numbered
from tests.support.waiting import killed_at_the_end, wait_until


def test_a_second_daemon_on_the_same_folder_exits_and_says_why(daemon):
    second = daemon.cli("serve", "--data", daemon.data, "--listen", "127.0.0.1:0")
    assert second.returncode == 1
    assert f"in use by another Duebell (process {daemon.process.pid})" in second.stderr
    assert daemon.request("GET", "/healthz").status == 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--data", "other", "--listen", "{listen}"], "cannot listen on {listen}: Address already in use"),
        (["--data", "other", "--listen", "7368"], "expected HOST:PORT"),
        (["--data", "other", "--listen", "unix:log"], "cannot listen on unix:log"),
        (["--data", "log"], "cannot use log as the data folder"),
        (["--config", "log"], "log: "),
    ],
)
def test_a_start_that_cannot_work_says_why_in_one_line(daemon, options, message):
    result = daemon.cli("serve", *(option.format(listen=daemon.listen) for option in options))
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert message.format(listen=daemon.listen) in result.stderr
    assert daemon.log


def test_the_token_is_private_and_outlives_a_restart(daemon):
    token = daemon.token
    daemon.kill()
    assert daemon.start().token == token
    assert {stat.S_IMODE(path.stat().st_mode) for path in daemon.data.iterdir()} == {0o600}


def test_a_token_in_the_environment_is_used_and_not_stored(tmp_path):
    with Daemon(tmp_path, environment={"DUEBELL_TOKEN": "sesame"}) as daemon:
        assert (daemon.token, daemon.request("GET", "/v1/queues").status) == ("sesame", 200)
        assert not (daemon.data / "token").exists()


async def test_a_unix_socket_needs_no_token_and_is_taken_over_after_a_crash(short_folder):
    with Daemon(short_folder, listen="unix:bell.sock") as daemon:
        async with daemon.connect() as bell:
            await bell.queue("q").schedule("a", due_ms=0)
            daemon.kill()
            daemon.start()
            assert (daemon.token, len(await bell.queue("q").get_ready())) == (None, 1)
        assert not (short_folder / "bell.sock").stat().st_mode & stat.S_IRWXO
        assert "already in use" in daemon.cli("serve", "--data", "other", "--listen", "unix:bell.sock").stderr
        assert (daemon.stop(), (short_folder / "bell.sock").exists()) == (0, False)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_streams_and_waiting_claims_and_then_the_daemon(daemon, number):
    daemon.request("POST", "/v1/queues/q/resume")
    waiting = [
        daemon.open("GET", "/v1/queues/q/stream"),
        daemon.open("POST", "/v1/queues/q/claim", {"wait_ms": 10**9}),
    ]
    wait_until(lambda: daemon.request("GET", "/v1/queues/q").json["subscribers"] == 2)
    assert daemon.stop(number) == 0
    stream, claim = (connection.getresponse().read() for connection in waiting)
    assert (stream, json.loads(claim)["events"]) == (b": subscribed\n\n", [])
    assert {json.loads(line)["level"] for line in daemon.log.splitlines()} == {"info"}
    for connection in waiting:
        connection.close()


@pytest.mark.long
def test_a_stream_that_never_reads_cannot_hold_up_a_stop(daemon):
    for _ in range(3):
        events = [{**event, "id": os.urandom(8).hex()} for event in numbered(50, payload="x" * 250_000)]
        daemon.request("POST", "/v1/queues/q/events", {"events": events})
    stuck = daemon.open("GET", "/v1/queues/q/stream?max_in_flight=1000")
    wait_until(lambda: daemon.request("GET", "/v1/queues/q").json["blocked_by"] == "consumers_full")
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.log
    stuck.close()


ENDLESS_SCANS = """
import duebell.cli
from duebell.engine.features.scans import Scan
from duebell.server import connections

async def read_for_ever(scan):
    open("scanning", "w").close()
    while True:
        await scan._call.run(lambda turn: scan._read((0, ""), turn))

Scan.__anext__, connections._GRACE_S = read_for_ever, 0.2
duebell.cli.main()
"""


def test_calls_that_outlast_the_grace_cannot_hold_up_a_stop(tmp_path):
    """Some of these are under way, and the others wait in line."""
    with Daemon(tmp_path, command=[sys.executable, "-c", ENDLESS_SCANS]) as daemon, ExitStack() as calls:
        daemon.request("POST", "/v1/queues/q/resume")
        for _ in range(6):
            calls.callback(daemon.open("GET", "/v1/queues/q/errors").close)
        wait_until((tmp_path / "scanning").exists)
        assert daemon.stop() == 0
    assert {json.loads(line)["level"] for line in daemon.log.splitlines()} == {"info"}


async def test_the_log_is_json_with_no_line_per_event_and_no_secret(tmp_path):
    with Daemon(tmp_path, config='log_level = "debug"') as daemon:
        async with daemon.connect() as bell:
            await bell.queue("q").schedule_many(numbered(50, payload="card-4242"))
            await (await bell.queue("q").claim()).fail("card-4242 was refused")
        daemon.request("PUT", "/v1/queues/q/events/a", {"due_ms": "card-4242"})
        daemon.stop()
    lines = [json.loads(line) for line in daemon.log.splitlines()]
    assert [line["event"] for line in lines if line["level"] != "debug"] == ["serving", "stopping", "stopped"]
    assert "card-4242" not in daemon.log
    assert daemon.token not in daemon.log


def test_the_log_is_readable_on_a_terminal(tmp_path):
    screen, terminal = pty.openpty()
    command = [*DUEBELL, "serve", "--data", tmp_path, "--listen", "127.0.0.1:0"]
    with (
        killed_at_the_end(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal)),
        os.fdopen(screen, "rb", buffering=0) as shown,
    ):
        os.close(terminal)
        line = shown.readline()
    assert b"serving" in line
    assert not line.startswith(b"{")
