"""A real daemon that runs its payments itself."""

import csv
import json
from datetime import timedelta

import pytest

from duebell.payments import Answer
from tests.support.daemon import Daemon
from tests.support.payments import ORDER, paid, payment
from tests.support.waiting import wait_until

CONFIG = """
[queues.q]
once = true
notify_queue = "alerts"
reconcile_every = "1h"
gateway = {{ kind = "stripe", api_key_env = "KEY", base_url = "{url}" }}
"""


@pytest.fixture
def daemon(tmp_path, sandbox):
    with Daemon(
        tmp_path, config=CONFIG.format(url=sandbox.url), environment={"KEY": sandbox.api_key}
    ) as daemon:
        yield daemon


def pay(daemon, id):
    daemon.request("PUT", f"/v1/queues/q/events/{id}", {"due_ms": 0, "payload": ORDER})
    wait_until(lambda: daemon.request("GET", f"/v1/queues/q/events/{id}").json["state"] == "done")


def test_it_pays_and_keeps_secrets_and_payloads_out_of_its_log(daemon, sandbox):
    sandbox.inject("timeout_after_capture")
    pay(daemon, "a")
    daemon.kill()
    [entry] = daemon.start().request("GET", "/v1/queues/q/ledger").json["entries"]
    assert (entry["id"], paid(sandbox), daemon.stop()) == ("a", ["payment_intent"], 0)
    assert (sandbox.api_key in daemon.log, "cus_1" in daemon.log) == (False, False)


def test_the_ledger_command_goes_on_from_the_cursor_that_it_printed(daemon):
    pay(daemon, "a")
    cursor = daemon.cli("ledger", "q").stderr.split()[-1]
    pay(daemon, "b")
    assert json.loads(daemon.cli("ledger", "q", "--cursor", cursor, "--json").stdout)["id"] == "b"


@pytest.mark.long
async def test_reconcile_on_command_and_on_a_timer(daemon, gateway):
    pay(daemon, "a")
    agreed = daemon.cli("reconcile", "q", "--config", "duebell.toml")
    assert (agreed.returncode, agreed.stdout.startswith("Everything agrees")) == (0, True)
    await gateway.send(payment("stranger"))
    found = daemon.cli("reconcile", "q", "--config", "duebell.toml", "--json")
    assert (found.returncode, json.loads(found.stdout)["kind"]) == (3, "charge_without_event")
    daemon.stop()
    [notice] = daemon.start().request("POST", "/v1/queues/alerts/claim", {"wait_ms": 50_000}).json["events"]
    assert (notice["payload"]["id"], notice["payload"]["reason"]) == ("stranger", "charge_without_event")


def test_a_statements_text_stays_text_in_the_csv_report(daemon):
    (daemon.folder / "statement.csv").write_text("id,amount,currency\n=1+1,5.00,usd\n")
    report = daemon.cli("reconcile", "q", "--statement", "statement.csv", "--csv").stdout
    assert [row[:2] for row in csv.reader(report.splitlines())] == [
        ["kind", "id"],
        ["charge_without_event", "'=1+1"],
    ]


class Homemade:
    key_window = timedelta(days=7)
    refund = look_up = list = None

    def __init__(self, prefix):
        self._prefix = prefix

    async def send(self, payment):
        return Answer("succeeded", f"{self._prefix}{payment.amount}")


def test_a_users_own_gateway_is_loaded_by_its_import_path(tmp_path):
    gateway = 'kind = "tests.payments.test_in_the_daemon:Homemade", options = { prefix = "ref-" }'
    with Daemon(tmp_path, config=f"queues.q = {{ once = true, gateway = {{ {gateway} }} }}") as daemon:
        pay(daemon, "a")
        assert daemon.request("GET", "/v1/queues/q/events/a").json["result"] == {"reference": "ref-1999"}


@pytest.mark.parametrize(
    ("gateway", "message"),
    [
        ('kind = "stripe", api_key_env = "ABSENT"', "api_key_env: the environment has no ABSENT"),
        ('kind = "no.such:Thing"', "cannot make no.such:Thing: No module named"),
        ('kind = "builtins:dict"', "has no key_window, send"),
    ],
)
def test_a_gateway_that_cannot_be_made_stops_the_start(tmp_path, gateway, message):
    with pytest.raises(RuntimeError, match=message):
        Daemon(tmp_path, config=f"queues.q = {{ once = true, gateway = {{ {gateway} }} }}").start()
