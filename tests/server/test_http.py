"""The routes, as a program in another language meets them."""

import json
import socket

import pytest

from tests.support.waiting import wait_until


@pytest.fixture
def call(shared_daemon, queue_name):
    return lambda method, path, *rest: shared_daemon.request(method, f"/v1/queues/{queue_name}{path}", *rest)


def test_an_events_whole_life(call):
    put = call("PUT", "/events/a", {"at": "2001-09-09T03:46:40+02:00", "payload": [1], "tags": ["t"]}).json
    assert (put["outcome"], put["event"]["due_ms"], put["event"]["state"]) == ("created", 10**12, "scheduled")
    for route, fields in (("extend", {"lease_ms": 9000}), ("release", {}), ("fail", {"permanent": True})):
        if route != "release":
            [event] = call("POST", "/claim").json["events"]
        answer = call("POST", f"/{route}", {"items": [{"id": "a", "lease": event["lease"], **fields}]})
        assert answer.json == {"results": [{"id": "a", "outcome": "ok"}]}
    assert [event["id"] for event in call("GET", "/events?state=dead&tag=t&cursor=").json["events"]] == ["a"]
    assert call("POST", "/retry", {"tag": "t"}).json == {"results": [{"id": "a", "outcome": "ok"}]}
    [event] = call("POST", "/claim", {"limit": 1}).json["events"]
    call("POST", "/ack", {"items": [{"id": "a", "lease": event["lease"], "result": "fine"}]})
    assert call("GET", "/events/a").json["result"] == "fine"
    assert call("DELETE", "/events/a").json == {"outcome": "finished", "state": "done"}
    assert (call("POST", "/pause").json["paused"], call("GET", "").json["counts"]["done"]) == (True, 1)


def test_times_and_payloads_come_back_exactly(call):
    payload = '{"big": 123456789012345678901234567890, "exact": 0.10000000000000000001, "é": "\\u0000"}'
    call("PUT", "/events/a", f'{{"due_ms": "999999999999999999", "payload": {payload}}}'.encode())
    body = call("GET", "/events/a").body.decode()
    assert payload in body
    assert json.loads(body)["due_ms"] == 10**18 - 1


def nested(depth):
    return f'{{"due_ms": 0, "payload": {"[" * depth}{"]" * depth}}}'


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "detail"),
    [
        ("PUT", "/events/a", {}, 422, "exactly one of"),
        ("PUT", "/events/a", {"due_ms": 1, "delay_ms": 1}, 422, "exactly one of"),
        ("PUT", "/events/a", {"due_ms": -1}, 422, "due_ms: expected"),
        ("PUT", "/events/a", {"due_ms": 10**18 + 1}, 422, "due_ms: expected"),
        ("PUT", "/events/a", {"due_ms": 1.5}, 422, "due_ms: expected"),
        ("PUT", "/events/a", {"due_ms": True}, 422, "due_ms: expected"),
        ("PUT", "/events/a", {"due_ms": "1e3"}, 422, "due_ms: expected"),
        ("PUT", "/events/a", {"delay_ms": 10**18}, 422, "delay_ms: "),
        (
            "PUT",
            "/events/a",
            {"at": "2040-01-01T00:00:00"},
            422,
            "at: '2040-01-01T00:00:00' has no time zone",
        ),
        ("PUT", "/events/a", {"due_ms": 1, "paylod": 1}, 422, "unknown field `paylod`"),
        ("PUT", "/events/a", {"due_ms": 1, "tags": ["a", "a", "b "]}, 422, "tags[2]: expected 1 to 200"),
        ("PUT", "/events/a", {"due_ms": 1, "tags": list("abcdefghi")}, 413, "tags: 9 are over"),
        ("PUT", "/events/a", {"due_ms": 1, "payload": "x" * 2**18}, 413, "payload: 262,146 bytes"),
        ("PUT", "/events/a", nested(65), 413, "deeper than"),
        ("PUT", "/events/a", nested(50_000), 413, "deeper than"),
        ("PUT", "/events/a", b'{"due_ms": 1, "payload": "\xff"}', 422, "UTF-8"),
        ("PUT", "/events/a", b'{"due_ms": 1, "payload": NaN}', 422, "not JSON"),
        ("PUT", "/events/a", b"due_ms=1", 422, "not JSON"),
        (
            "PUT",
            "/events/a?if_absent=true",
            {"due_ms": 1},
            422,
            "if_absent: PUT takes its fields in a JSON body",
        ),
        ("PUT", "/events/a.7d", {"due_ms": 1}, 422, "ending as a derived id does"),
        ("PUT", "/events/a%FF", {"due_ms": 1}, 422, "not percent-encoded UTF-8"),
        ("PUT", "/events/a%0A", {"due_ms": 1}, 422, "id: expected"),
        ("PUT", "%20x/events/a", {"due_ms": 1}, 422, "queue: expected"),
        ("POST", "/events", {"events": [{"id": "a", "due_ms": 1}, {"id": "b"}]}, 422, "events[1].due_ms"),
        ("POST", "/events", {"events": [{"id": "a", "due_ms": 1}] * 10_001}, 413, "events: 10,001 are over"),
        ("POST", "/events", b" " * (16 * 2**20 + 1), 413, "16 MiB"),
        ("POST", "/cancel", {}, 422, "exactly one of"),
        ("POST", "/retry", {"all": True, "tag": "t"}, 422, "exactly one of"),
        ("POST", "/claim", {"limit": 0}, 422, "limit: expected"),
        ("POST", "/ack", {"items": [{"id": "a"}]}, 422, "items[0]: missing required field `lease`"),
        ("DELETE", "/events/a", {"revision": 1}, 422, "takes no body"),
        ("GET", "/events?state=late", None, 422, "state: "),
        ("GET", "/events?cursor=x", None, 422, "cursor: "),
        ("GET", "/events?limit=1&limit=2", None, 422, "limit: is given twice"),
        ("GET", "/stream?batch_size=x", None, 422, "batch_size: "),
        ("GET", "/events/a.derived", None, 404, "no queue"),
        ("GET", "/nothing", None, 404, "no route"),
        ("GET", "/claim", None, 405, "no route GET"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_gets_a_problem_that_names_the_cause_and_changes_nothing(
    call, method, path, body, status, detail
):
    response = call(method, path, body)
    assert (response.status, response.headers["content-type"]) == (status, "application/problem+json")
    assert response.json["status"] == status
    assert detail in response.json["detail"]
    assert call("GET", "/events/a").status == 404


def test_input_right_at_each_limit_is_taken(call):
    bodies = [
        nested(64),
        {"due_ms": 10**18, "payload": "[" * (2**18 - 2), "tags": list("abcdefgh")},
    ]
    assert [call("PUT", f"/events/{'x' * 100}", body).status for body in bodies] == [200, 200]


def test_a_chunked_body_is_read_and_held_to_the_same_limit(call):
    assert call("PUT", "/events/a", iter([b'{"due_ms":', b" " * 100_000, b"1}"])).status == 200
    assert call("POST", "/events", iter([b" " * 2**20] * 17)).status == 413


@pytest.mark.parametrize(
    "header", ["", "Bearer", "Bearer wrong", "Bearer é", "Basic {token}", "Bearer {token}x"]
)
def test_tcp_needs_the_token(shared_daemon, call, header):
    response = call(
        "PUT", "/events/a", {"due_ms": 1}, {"Authorization": header.format(token=shared_daemon.token)}
    )
    assert (response.status, response.headers["www-authenticate"]) == (401, "Bearer")
    assert call("GET", "/events/a").status == 404


def test_health_needs_no_token_and_the_list_of_queues_does(shared_daemon):
    paths = ("/healthz", "/readyz", "/v1/queues")
    assert [shared_daemon.request("GET", p, None, {"Authorization": ""}).status for p in paths] == [
        200,
        200,
        401,
    ]


def test_a_stream_sends_each_batch_as_one_server_sent_event(shared_daemon, queue_name, call):
    call("PUT", "/events/a", b'{"due_ms": 0, "payload": [1,\r\n\n2]}')
    connection = shared_daemon.open("GET", f"/v1/queues/{queue_name}/stream?batch_size=5&lease_ms=60000")
    with connection.getresponse() as response:
        assert response.headers["content-type"] == "text/event-stream"
        while (line := response.readline()) != b"event: batch\n":
            assert line.startswith((b":", b"\n"))
        [event] = json.loads(response.readline().removeprefix(b"data: "))["events"]
        assert (event["id"], event["payload"], event["attempt"], response.readline()) == (
            "a",
            [1, 2],
            1,
            b"\n",
        )
        call("POST", "/unsubscribe", {"subscription": response.headers["duebell-subscription"]})
        assert response.read() == b""
    connection.close()


@pytest.mark.parametrize(
    ("method", "path", "body"), [("GET", "stream", None), ("POST", "claim", {"wait_ms": 10**9})]
)
def test_a_caller_that_hung_up_is_leased_nothing(shared_daemon, queue_name, call, method, path, body):
    call("POST", "/resume")
    connection = shared_daemon.open(method, f"/v1/queues/{queue_name}/{path}", body)
    wait_until(lambda: call("GET", "").json["subscribers"] == 1)
    connection.close()
    wait_until(lambda: call("GET", "").json["subscribers"] == 0)
    call("PUT", "/events/a", {"due_ms": 0})
    assert call("GET", "/events/a").json["attempt"] == 0


def test_head_does_not_open_a_stream(call):
    assert call("HEAD", "/stream").status == 405


@pytest.mark.long
def test_a_stalled_upload_holds_up_nobody_and_is_cut_off(shared_daemon, queue_name, call):
    host, port = shared_daemon.listen.split(":")
    head = f"POST /v1/queues/{queue_name}/events HTTP/1.1\r\nAuthorization: Bearer {shared_daemon.token}\r\n"
    with socket.create_connection((host, port)) as upload:
        upload.sendall(f"{head}Content-Length: {16 * 2**20}\r\n\r\n".encode() + b" " * 2**20)
        assert call("PUT", "/events/a", {"due_ms": 0, "payload": "x" * 100_000}).status == 200
        assert upload.recv(12) == b"HTTP/1.1 503"
    assert call("POST", "/events", b'{"events": []}'.ljust(16 * 2**20)).status == 200
    assert "Traceback" not in shared_daemon.log
