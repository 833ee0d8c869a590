"""The operating system refuses a real daemon's writes for a while."""

import resource

from tests.support.daemon import Daemon
from tests.support.waiting import wait_until


def test_writes_are_refused_health_turns_red_and_then_it_recovers(tmp_path):
    def put(id):
        return daemon.request("PUT", f"/v1/queues/q/events/{id}", {"due_ms": 0})

    with Daemon(tmp_path) as daemon:
        assert put("before").status == 200
        usual = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (4096, usual[1]))
        refused = put("during")
        assert (refused.status, refused.headers["retry-after"]) == (503, "1")
        assert "journal.db" in refused.json["detail"]
        assert [daemon.request("GET", path).status for path in ("/healthz", "/readyz")] == [503, 503]

        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, usual)
        wait_until(lambda: daemon.request("GET", "/healthz").status == 200)
        assert put("later").status == 200
        daemon.kill()
        events = daemon.start().request("POST", "/v1/queues/q/ready").json["events"]
        assert [event["id"] for event in events] == ["before", "later"]
