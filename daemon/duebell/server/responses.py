"""Answers and problem documents, as HTTP responses."""

from collections.abc import Mapping
from http import HTTPStatus

import msgspec
from starlette.responses import Response

from duebell.wire.answers import Outcome, Problem, Stored

_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}

encode = msgspec.json.Encoder().encode


def answer(value: object) -> Response:
    is_conflict = isinstance(value, Stored) and value.outcome is Outcome.CONFLICT
    return Response(encode(value), 409 if is_conflict else 200, media_type="application/json")


def problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None, *, type: str = "about:blank"
) -> Response:
    readable = detail.encode(errors="replace").decode()
    document = Problem(type, HTTPStatus(status).phrase, status, readable)
    return Response(encode(document), status, headers or _HEADERS.get(status), "application/problem+json")
