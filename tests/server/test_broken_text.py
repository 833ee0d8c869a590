"""An error message that was cut in the middle of a character is mended. No other field is."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from duebell.errors import InvalidRequest
from duebell.wire.reading import decode
from duebell.wire.requests import Ack, Fail, Put, Resolve

RESOLVE = b'{"items": [{"id": "a", "dispatch": "d", "finding": "declined", %b}]}'


def test_a_failure_whose_error_ends_in_half_an_emoji_is_recorded(shared_daemon, queue_name):
    with shared_daemon.connect_sync() as bell:
        (queue := bell.queue(queue_name)).schedule("a", due_ms=0)
        [held] = queue.claim()
        body = {"items": [{"id": "a", "lease": held.lease, "error": "bad \ud83d"}]}
        answer = shared_daemon.request("POST", f"/v1/queues/{queue_name}/fail", json.dumps(body).encode())
        assert (answer.status, queue.get("a").state, queue.get("a").error) == (200, "scheduled", "bad \ufffd")


@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "\\", "ud83d", "ude00", '"', "é", "\0"])).map("".join))
def test_each_lone_surrogate_is_replaced_and_all_else_is_kept(error):
    body = json.dumps({"items": [{"id": "a", "lease": "l", "error": error}]}).encode()
    expected = error.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert decode(Fail, body).items[0].error == expected


@pytest.mark.parametrize("half", [rb"\uD83D", b"\xf0\x9f"])
def test_a_resolve_is_mended_and_keeps_its_result_as_it_was_sent(half):
    result = rb'["\ud83d\ude00", "\\ud83d", "\ufffd"]'
    [item] = decode(Resolve, RESOLVE % (b'"error": "a%b", "result": %b' % (half, result))).items
    assert (item.error, bytes(item.result)) == ("a\ufffd", result)


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (Put, rb'{"payload": {"error": "\ud83d"}}'),
        (Ack, rb'{"items": [{"id": "a", "lease": "l", "result": "\ud83d"}]}'),
        (Fail, rb'{"items": [{"id": "a", "lease": "l\ud83d"}]}'),
        (Fail, rb'{"items": [{"id": "a", "lease": "l", "error": "\ud83d"}'),
        (Resolve, RESOLVE % rb'"result": {"error": "\ud83d"}'),
        (Resolve, RESOLVE % b'"error": "\\ud83d", "result": "\xff"'),
    ],
)
def test_damage_anywhere_else_is_refused(kind, body):
    with pytest.raises(InvalidRequest, match="not JSON"):
        decode(kind, body)


def test_a_flood_of_surrogates_is_refused():
    with pytest.raises(InvalidRequest, match="not JSON"):
        decode(Resolve, RESOLVE % (b'"error": "%b"' % (rb"\ud83d" * 250_001)))
