"""What a receiver's reply means."""

import math
from dataclasses import dataclass, field
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from duebell.wire.broken_text import replace_broken_characters
from duebell.wire.requests import NULL, Cause, Millis

LONGEST_WAIT_MS = 3_600_000

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_TOO_LARGE = 413
_MOST_LIST_BYTES = 4 * 2**20
"""Decoding a list takes many times its size in memory."""

Kind = Literal["delivered", "rejected", "unreachable", "no_reply", "bad_reply"]


class Failed(Struct):
    """An entry of `failed`, with the fields of a fail call."""

    id: str
    error: str = "the receiver listed it as failed"
    retry_in_ms: Millis | None = None
    permanent: bool = False
    cause: Cause | None = None


_Listed = list[str | Failed] | dict[str, Raw] | str | float | bool | None
"""Receivers also use `failed` for a count or a flag of their own, which is clear when it says "none"."""


class _Body(Struct):
    failed: Raw = NULL


@dataclass(frozen=True)
class Reply:
    kind: Kind
    error: str = ""
    """It quotes nothing that the receiver sent, and so may be logged."""
    status: int | None = None
    wait_ms: int | None = None
    failed: dict[str, Failed] = field(default_factory=dict)
    too_large: bool = False
    """A smaller request may succeed."""


def may_list_failures(start: bytes | bytearray) -> bool:
    """Whether a body that starts like this can be a JSON object."""
    return start.removeprefix(_BYTE_ORDER_MARK).lstrip()[:1] in (b"", b"{")


def read_success(body: bytes, ids: set[str]) -> Reply:
    """Any body acks the batch, unless it tries to list failures and cannot be understood."""
    body = body.removeprefix(_BYTE_ORDER_MARK)
    unclear = Reply("bad_reply", "the reply's `failed` is not a list of this batch's ids")
    try:
        listed = _find_failed(body)
    except (ValueError, RecursionError):
        return unclear if may_list_failures(body) and b'"failed"' in body else Reply("delivered")
    if len(listed) > _MOST_LIST_BYTES:
        return Reply("bad_reply", "the reply's `failed` is over the limit of 4 MiB")
    try:
        entries = msgspec.json.decode(replace_broken_characters(listed), type=_Listed)
    except (ValueError, RecursionError):
        return unclear
    if not entries or (entries == "0" and "0" not in ids):
        return Reply("delivered")
    if not isinstance(entries, list):
        return unclear
    failed = {entry.id: entry for entry in (Failed(e) if isinstance(e, str) else e for e in entries)}
    return Reply("delivered", failed=failed) if failed.keys() <= ids else unclear


def _find_failed(body: bytes) -> bytes:
    try:
        return bytes(msgspec.json.decode(body, type=_Body).failed)
    except ValueError:
        if not may_list_failures(body):
            raise
        return bytes(msgspec.json.decode(replace_broken_characters(body), type=_Body).failed)


def read_refusal(status: int, retry_after: str, now_s: float) -> Reply:
    wait_ms = _wait_ms(retry_after.strip(), now_s)
    return Reply(
        "rejected", f"the receiver answered {status}", status, wait_ms, too_large=status == _TOO_LARGE
    )


def _wait_ms(retry_after: str, now_s: float) -> int | None:
    """None for junk, and for a time that is not ahead."""
    try:
        if retry_after.isascii() and retry_after.replace(".", "", 1).isdigit():
            wait_s = float(retry_after)
        else:
            moment = parsedate_to_datetime(retry_after)
            wait_s = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now_s
    except (ValueError, OverflowError):
        return None
    return math.ceil(min(wait_s * 1000, LONGEST_WAIT_MS)) if wait_s > 0 else None
