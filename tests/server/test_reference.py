"""`/openapi.json` and docs/http.md are each enough to write a client from."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.daemon import ROOT, Daemon
from tests.support.waiting import killed_at_the_end, needed, wait_until

CONFIG = "auto_create_queues = true\nqueues.pay = { once = true, payments = true }"


def test_the_protocol_page_and_the_reference_have_the_same_calls(shared_daemon):
    paths = shared_daemon.request("GET", "/openapi.json", headers={"Authorization": ""}).json["paths"]
    calls = {(m.upper(), path.removeprefix("/v1/queues/{queue}")) for path in paths for m in paths[path]}
    page = (ROOT / "docs/http.md").read_text()
    assert calls ^ set(re.findall(r"`(GET|PUT|POST|DELETE) (/[^`]*)`", page)) == {
        ("GET", ""),
        ("GET", "/openapi.json"),
    }


@pytest.mark.long
def test_schemathesis_finds_no_fault_and_no_answer_that_departs_from_the_reference(tmp_path):
    with Daemon(tmp_path, config=CONFIG) as daemon:
        with daemon.connect_sync() as bell:
            queue = bell.queue("q")
            queue.schedule_many({"id": id, "due_ms": 0, "tags": ["a"]} for id in "abc")
            queue.claim(1).fail("oops")
            queue.set_deadline("a", at="2999-01-01T00:00Z", before="1d")
            queue.set_recurring("a", every="1d")
            bell.queue("ticking").set_recurring("a", every="100ms")
        command = [
            sys.executable,
            "-m",
            "schemathesis.cli",
            "--config-file",
            ROOT / "tests/server/schemathesis.toml",
        ]
        result = subprocess.run(
            [
                *command,
                "run",
                f"{daemon.url}/openapi.json",
                "--header",
                f"Authorization: Bearer {daemon.token}",
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=280,
        )
    assert result.returncode == 0, result.stdout + result.stderr
    assert '"error"' not in daemon.log


def test_the_node_worker_streams_extends_acks_fails_and_reconnects(daemon):
    command = [needed("node", "nodejs"), ROOT / "docs/worker.mjs", "q", "1500"]
    environment = daemon.environment | {"DUEBELL_URL": daemon.url, "DUEBELL_TOKEN": daemon.token}
    worker = subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )

    def ended(id):
        [attempt, *_] = wait_until(lambda: queue.get(id).attempts)
        return attempt.ending, attempt.error

    with killed_at_the_end(worker), daemon.connect_sync(reconnect_for=60) as bell:
        queue = bell.queue("q")
        queue.schedule("slow", due_ms=0, payload={"work_ms": 2500, "text": "\u2028é\n" * 20_000})
        assert json.loads(worker.stdout.readline()) == {"id": "slow", "attempt": 1}
        assert ended("slow") == ("acked", None)
        daemon.kill()
        daemon.start()
        queue.schedule("bad", due_ms=0, payload={"error": "no address"})
        assert ended("bad") == ("failed", "Error: no address")
        worker.kill()
        assert worker.stderr.read().count("subscribed\n") == 2
