import os
import pty
import subprocess
from contextlib import suppress

import pytest

from tests.support.daemon import DUEBELL, Daemon
from tests.support.waiting import killed_at_the_end, wait_until

LINES = '{"id": "007", "at": "1970-01-01T00:00:02Z", "payload": "é"}\r\n\r\n{"id": "b", "due_ms": 1}'


@pytest.fixture
def stopped(tmp_path):
    return Daemon(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_loaded_and_then_served(stopped, tmp_path, encoding):
    (tmp_path / "events.jsonl").write_bytes(LINES.encode(encoding))
    assert stopped.cli("load", "q", "events.jsonl", "--data", "data").stdout.startswith("Loaded 2 events")
    with stopped as daemon:
        events = daemon.request("POST", "/v1/queues/q/ready").json["events"]
    assert [(e["id"], e["due_ms"], e["payload"]) for e in events] == [("b", 1, None), ("007", 2000, "é")]
    assert len({event["idempotency_key"] for event in events}) == 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (LINES.encode() + b'\n{"id": "c"}', "line 4: due_ms: give exactly one of"),
        (LINES.encode("cp1252"), "line 1: payload: not valid UTF-8"),
        (b"id,due_ms\n", "line 1: not JSON"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_loaded(stopped, tmp_path, data, message):
    (tmp_path / "events.jsonl").write_bytes(data)
    refused = stopped.cli("load", "q", "events.jsonl", "--data", "data")
    assert (refused.returncode, message in refused.stderr) == (1, True)
    assert stopped.cli("load", "q", "-", "--data", "data", input=LINES).returncode == 0


def test_a_misspelt_queue_is_refused_where_queues_are_not_made_on_demand(tmp_path):
    stopped = Daemon(tmp_path, config='data = "data"\nauto_create_queues = false\nqueues.known = {}')
    results = [
        stopped.cli("load", name, "-", "--config", "duebell.toml", input=LINES) for name in ("knwon", "known")
    ]
    assert [result.returncode for result in results] == [1, 0]


def test_a_killed_load_leaves_a_store_that_opens_as_it_was(stopped):
    command = [*DUEBELL, "load", "q", "-", "--data", stopped.data]
    with killed_at_the_end(subprocess.Popen(command, stdin=subprocess.PIPE)):
        wait_until((stopped.data / "events.draft").exists)
    with stopped as daemon:
        assert daemon.request("GET", "/v1/queues").json["queues"] == []
        assert not (daemon.data / "events.draft").exists()


def test_a_terminal_shows_progress(stopped):
    screen, terminal = pty.openpty()
    command = [*DUEBELL, "load", "q", "-", "--data", stopped.data]
    shown = b""
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=terminal
    ) as loader:
        os.close(terminal)
        loader.stdin.write(LINES.encode())
        loader.stdin.close()
        with os.fdopen(screen, "rb", buffering=0) as output, suppress(OSError):  # A closed terminal is EIO.
            while data := output.read(4096):
                shown += data
    assert (b"Building" in shown, b"100%" in shown) == (True, True)
