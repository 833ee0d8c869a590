"""Requests of very many tiny values are refused before they are decoded."""

import json

import pytest

from duebell.errors import TooLarge
from duebell.wire import derived, requests
from duebell.wire.reading import decode


@pytest.mark.parametrize(
    ("kind", "start", "repeated", "end"),
    [
        (requests.Put, b'{"tags":[', b'"a",', b'"a"],"tags":[]}'),
        (requests.Put, b"{", b'"tags":["a"],', b'"tags":[]}'),
        (requests.Cancel, b'{"ids":[', b'"a",', b'"a"],"ids":[]}'),
        (requests.Cancel, b"{", b'"ids":["a"],', b'"ids":[]}'),
        (derived.PutDeadline, b'{"before":[', b'"1d",', b'"1d"],"before":["1d"]}'),
    ],
)
def test_a_flood_cannot_hide_in_a_field_that_is_given_again(kind, start, repeated, end):
    with pytest.raises(TooLarge):
        decode(kind, start + repeated * 250_000 + end)


def test_a_full_request_with_many_commas_is_no_flood():
    event = {"id": "a", "due_ms": 0, "tags": list("abcdefgh"), "payload": {"tags": [0] * 101}}
    assert len(decode(requests.Schedule, json.dumps({"events": [event] * 10_000}).encode()).events) == 10_000
