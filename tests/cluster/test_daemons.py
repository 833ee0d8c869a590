"""Real daemons, on servers that the tests may break."""

import json
import signal
import sys
import time

import pytest

import duebell
from tests.support.cluster import TOKEN, Cluster, daemon_on
from tests.support.daemon import Daemon
from tests.support.engine import numbered
from tests.support.payments import ORDER
from tests.support.postgres import Postgres
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

PAYMENTS = "auto_create_queues = true\nqueues.pay = { once = true, payments = true }"
A_DAY_AHEAD = """
import time, duebell.cli
real = time.time_ns
time.time_ns = lambda: real() + 86_400 * 10**9
duebell.cli.main()
"""


def test_a_client_goes_on_with_the_next_daemon_and_so_does_its_subscription(postgres, tmp_path):
    url = postgres.emptied_database()
    with (
        daemon_on(tmp_path / "a", url) as first,
        daemon_on(tmp_path / "b", url) as second,
        duebell.connect_sync([first.url, second.url], token=TOKEN, reconnect_for=0) as bell,
        bell.queue("q").subscribe() as batches,
    ):
        first.kill()
        assert bell.queue("q").schedule("a", delay="0s") == "created"
        assert [result.outcome for result in next(batches).ack()] == ["ok"]


def test_time_is_the_databases(postgres, tmp_path):
    options = {
        "options": ["--store", postgres.emptied_database()],
        "command": [sys.executable, "-c", A_DAY_AHEAD],
    }
    with Daemon(tmp_path, **options) as daemon, daemon.connect_sync() as bell:
        queue, now_ms = bell.queue("q"), time.time_ns() // 10**6
        queue.schedule("later", due_ms=now_ms + 3_600_000)
        queue.schedule("soon", delay="300ms")
        [event] = queue.claim(wait="30s")
        assert (event.id, now_ms + 300 <= event.due_ms <= time.time() * 1000) == ("soon", True)


def test_without_the_database_calls_get_503_and_nothing_passes_the_gate_until_it_is_back(tmp_path):
    with Postgres("fsync=off") as server, daemon_on(tmp_path, server.url(), PAYMENTS) as daemon:
        daemon.request("PUT", "/v1/queues/pay/events/a", {"due_ms": 0, "payload": ORDER})
        [event] = daemon.request("POST", "/v1/queues/pay/claim").json["events"]
        begin = ("POST", "/v1/queues/pay/begin", {"items": [{"id": "a", "lease": event["lease"]}]})
        server.crash()
        assert [daemon.request(*begin).status, daemon.request("GET", "/healthz").status] == [503, 503]
        server.start()
        assert wait_until(lambda: daemon.request(*begin).json.get("results"))[0]["outcome"] == "ok"
        assert daemon.stop() == 0


@pytest.mark.long
def test_a_failover_to_an_asynchronous_standby_is_treated_as_a_restore(tmp_path):
    with (
        Cluster(tmp_path, PAYMENTS, synchronous=False) as cluster,
        duebell.connect_sync(cluster.urls(), token=TOKEN) as bell,
    ):
        queue = bell.queue("pay")
        queue.schedule("a", due_ms=0, payload=ORDER)
        wait_until(lambda: cluster.standby.ask("SELECT id FROM duebell.events"))
        cluster.standby.stop()
        assert [result.outcome for result in queue.claim().begin()] == ["ok"]
        cluster.primary.crash()
        cluster.standby.start()
        cluster.promote_the_standby()
        assert (queue.status().paused_for, queue.get("a").restored) == ("restore", True)
        assert any("has lost commits" in daemon.log for daemon in cluster.daemons)


@pytest.mark.long
def test_migrate_moves_everything_and_the_old_folder_does_not_start_again(postgres, tmp_path):
    def everything(daemon):
        paths = (
            "q/events",
            "pay/events",
            "pay/ledger",
            "q/audit",
            "q/deadlines",
            "q/recurring",
            "q/events?tag=t",
        )
        answers = [daemon.request("GET", f"/v1/queues/{path}").json for path in paths]
        for event in answers[0]["events"] + answers[-1]["events"]:
            event["lease_ends_ms"] = event["lease_ends_ms"] and round(
                (event["lease_ends_ms"] - event["lease_started_ms"]) / 1000
            )
        return answers, [
            (q["name"], q["paused"], q["counts"]) for q in daemon.request("GET", "/v1/queues").json["queues"]
        ]

    url = postgres.new_database()
    with Daemon(tmp_path / "old", config=PAYMENTS) as old, old.connect_sync() as bell:
        queue, pay = bell.queue("q"), bell.queue("pay")
        queue.schedule_many(numbered(5, payload="é" * 3000, tags=["t"]))
        [held] = queue.claim(1, lease="1h")
        queue.set_deadline("d", at="2040-01-01T00:00Z", before="1d")
        queue.set_recurring("r", cron="@yearly")
        queue.pause()
        pay.schedule("paid", due_ms=0, payload=ORDER)
        (batch := pay.claim()).begin()
        batch.ack()
        pay.cancel("a-tombstone")
        before = everything(old)
        assert "in use by another Duebell" in old.cli("migrate", "--data", "data", "--store", url).stderr
        old.kill()
        assert json.loads(old.cli("migrate", "--data", "data", "--store", url, "--json").stdout) == {
            "events": 9
        }
        with pytest.raises(RuntimeError, match="has been migrated"):
            old.start()
    with daemon_on(tmp_path / "new", url, PAYMENTS) as new:
        assert everything(new) == before
        acked = new.request("POST", "/v1/queues/q/ack", {"items": [{"id": held.id, "lease": held.lease}]})
        late = new.request("PUT", "/v1/queues/pay/events/a-tombstone", {"due_ms": 0, "payload": ORDER})
        assert (acked.json["results"][0]["outcome"], late.status) == ("ok", 409)
    with Daemon(tmp_path / "other") as other:
        other.kill()
        assert "already holds queues" in other.cli("migrate", "--data", "data", "--store", url).stderr
        assert other.start().request("GET", "/healthz").status == 200


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("mysql://u:hunter2@127.0.0.1/db", "begins with postgresql://"),
        ("postgresql://u:hunter2%zz@127.0.0.1/db", "driver can read"),
        ("postgresql://u:hunter2@127.0.0.1:{port}/db", 'role "u" does not exist'),
    ],
)
def test_a_bad_address_stops_the_start_and_its_password_is_not_shown(postgres, tmp_path, url, message):
    with pytest.raises(RuntimeError, match=message) as refusal:
        daemon_on(tmp_path, url.format(port=postgres.port)).start()
    assert ("hunter2" in str(refusal.value), "Traceback" in str(refusal.value)) == (False, False)


@pytest.mark.long
def test_a_daemon_that_wakes_drops_abandoned_calls_and_one_without_its_database_passes_calls_on(
    postgres, tmp_path
):
    url = postgres.emptied_database()
    with (
        Proxy(postgres.port) as proxy,
        daemon_on(tmp_path / "a", postgres.url(url.rpartition("/")[2], ports=[proxy.port])) as first,
        daemon_on(tmp_path / "b", url) as second,
    ):
        with duebell.connect_sync([first.url, second.url], token=TOKEN, timeout=2) as bell:
            (queue := bell.queue("q")).resume()
            first.process.send_signal(signal.SIGSTOP)
            with pytest.raises(duebell.Unavailable, match="timed out"):
                queue.schedule("a", due_ms=0)
            assert [queue.schedule("a", due_ms=0), queue.cancel("a")] == ["created", "cancelled"]
            first.process.send_signal(signal.SIGCONT)
            assert (
                wait_until(lambda: first.request("GET", "/v1/queues/q/events/a").json.get("state"))
                == "cancelled"
            )
        proxy.refuse()
        wait_until(lambda: first.request("GET", "/healthz").status == 503)
        with duebell.connect_sync([first.url, second.url], token=TOKEN) as bell:
            assert bell.queue("q").schedule("b", due_ms=0) == "created"
