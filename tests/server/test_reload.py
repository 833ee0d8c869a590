import pytest

from tests.support.daemon import Daemon
from tests.support.engine import numbered

FIRST = 'queues.q.lease = "7s"\nqueues.pay.once = true\n'
BETTER = FIRST.replace("7s", "9s")


def lease_ms(daemon):
    return daemon.request("POST", "/v1/queues/q/claim").json["lease_ms"]


def test_a_bad_config_is_rejected_whole_and_a_good_one_takes_effect(tmp_path):
    bad = {
        "Expected '='": BETTER + "nonsense",
        "queues.q.leese: unknown key": BETTER + 'queues.q.leese = "1s"',
        "queues.pay.once: this is stored as true": BETTER.replace("true", "false"),
        "webhook.url: its host": BETTER
        + 'queues.q.webhook = { url = "http://127.0.0.256", secret_env = "S" }',
        "names a user who does not exist": BETTER + 'data = "~no-such-user/x"',
        "raised KeyError": BETTER
        + 'queues.new = { once = true, gateway = { kind = "os:environ.pop", options.key = "ABSENT" } }',
        "storage: this change needs a restart": BETTER + "storage.heap_events = 5",
        "the environment has no ABSENT": BETTER + 'tokens.a = { secret_env = "ABSENT", scopes = "read" }',
        "cannot make no.such:Gateway": BETTER
        + 'queues.new = { once = true, gateway.kind = "no.such:Gateway" }',
    }
    with Daemon(tmp_path, config=FIRST) as daemon:
        for cause, config in bad.items():
            assert cause in daemon.reload(config)["cause"]
            assert lease_ms(daemon) == 7000
        assert b"duebell_config_rejected 1.0" in daemon.request("GET", "/metrics").body
        assert daemon.request("GET", "/v1/queues/new").status == 404
        assert daemon.reload(BETTER + "queues.new.once = true")["event"] == "reloaded the config"
        assert (lease_ms(daemon), daemon.request("GET", "/v1/queues/new").json["once"]) == (9000, True)
        assert b"duebell_config_rejected 0.0" in daemon.request("GET", "/metrics").body


def test_a_limit_that_is_lifted_frees_a_waiting_stream(tmp_path):
    with Daemon(tmp_path, config='queues.q.rate_limit = "1/h"') as daemon, daemon.connect_sync() as bell:
        bell.queue("q").schedule_many(numbered(5))
        with bell.queue("q").subscribe() as batches:
            assert len(next(batches)) == 1
            daemon.reload("")
            assert len(next(batches)) == 4


@pytest.mark.parametrize("queue", ["old", "new"])
def test_serve_paused_hands_out_nothing_until_a_queue_is_resumed(daemon, queue):
    daemon.request("POST", "/v1/queues/old/resume")
    daemon.kill()
    daemon.options = ["--paused"]
    with daemon.start().connect_sync() as bell:
        bell.queue(queue).schedule("a", due_ms=0)
        assert bell.queue(queue).claim() == []
        assert daemon.cli("resume", "--all").returncode == 0
        assert len(bell.queue(queue).claim()) == 1
