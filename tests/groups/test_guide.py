"""The guide's own code, against customers' servers on loopback."""

import json
import subprocess
import sys

import pytest

from tests.support.daemon import Daemon
from tests.support.guides import files_of
from tests.support.receiver import Receiver
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.workers import Worker

REGISTER = """
import sys
from hooks import register
for customer, url in zip(["slow", "gone", "acme"], sys.argv[1:]):
    secret = register(customer, url)
print(secret)
"""
NOTIFY = """
from hooks import notify
for n in range(12):
    notify("slow", {"n": n})
notify("gone", {})
notify("unknown", {})
print(notify("acme", {"type": "invoice.paid"}).result(timeout="50s"))
"""


@pytest.mark.long
def test_a_customer_whose_server_hangs_holds_up_no_other(tmp_path):
    files = files_of("groups.md")
    (tmp_path / "hooks.py").write_text(
        files["hooks.py"].replace("timeout=10", "timeout=60").replace("15s", "60s")
    )
    with (
        Receiver() as slow,
        Receiver() as acme,
        Receiver() as gone,
        Daemon(tmp_path, config=files["duebell.toml"].replace('"5s"', '"50ms"')) as daemon,
        daemon.connect_sync() as bell,
    ):
        slow.usual, gone.usual = slow.hang, (410, {}, b"")
        acme.script.append((503, {"set-cookie": "session=1"}, b""))
        command = [sys.executable, "-c", REGISTER, *(each.listen().url for each in (slow, gone, acme))]
        secret = subprocess.check_output(command, cwd=tmp_path, env=daemon.environment, text=True).strip()
        queue = bell.queue("hooks")
        with Worker(daemon, tmp_path, "hooks:tasks"):
            command = [sys.executable, "-c", NOTIFY]
            output = subprocess.check_output(
                command, cwd=tmp_path, env=daemon.environment, timeout=PATIENCE_S
            )
            wait_until(lambda: queue.status().counts["dead"] == 2 and len(slow.posts) >= 2)
            assert (output, len(slow.posts), queue.get_group("slow").in_flight) == (b"204\n", 2, 2)
            slow.released.set()
            assert (
                "the endpoint is gone"
                in daemon.cli("list", "hooks", "--group", "gone", "--state", "dead").stdout
            )
            gone.usual = acme.usual
            assert daemon.cli("retry", "hooks", "--group", "gone").returncode == 0
            wait_until(lambda: queue.status().counts["done"] == 14)
    first, second = acme.posts
    assert "cookie" not in second.headers
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert (json.loads(second.body), second.is_signed_with(secret)) == ({"type": "invoice.paid"}, True)
