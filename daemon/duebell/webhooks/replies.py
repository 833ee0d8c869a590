"""What a receiver's reply means."""

import math
from dataclasses import dataclass, field
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from duebell.wire.requests import Cause, Millis

LONGEST_WAIT_MS = 3_600_000

Kind = Literal["delivered", "rejected", "unreachable", "no_reply", "bad_reply"]


class Failed(Struct):
    """An entry of `failed`, with the fields of a fail call."""

    id: str
    error: str = "the receiver listed it as failed"
    retry_in_ms: Millis | None = None
    permanent: bool = False
    cause: Cause | None = None


@dataclass(frozen=True)
class Reply:
    kind: Kind
    error: str = ""
    """It quotes nothing that the receiver sent, and so may be logged."""
    status: int | None = None
    wait_ms: int | None = None
    failed: dict[str, Failed] = field(default_factory=dict)


def read_success(body: bytes, ids: set[str]) -> Reply:
    """Any body acks the batch, unless it tries to list failures and cannot be understood."""
    body = body.removeprefix(b"\xef\xbb\xbf")
    unclear = Reply("bad_reply", "the reply's `failed` is not a list of this batch's ids")
    try:
        listed = msgspec.json.decode(body, type=dict[str, Raw]).get("failed", b"null")
    except (ValueError, RecursionError):
        return unclear if body.lstrip().startswith(b"{") and b'"failed"' in body else Reply("delivered")
    try:
        entries = msgspec.json.decode(listed, type=list[str | Failed] | None) or []
    except ValueError:
        return unclear
    failed = {entry.id: entry for entry in (Failed(e) if isinstance(e, str) else e for e in entries)}
    return Reply("delivered", failed=failed) if failed.keys() <= ids else unclear


def read_refusal(status: int, retry_after: str, now_s: float) -> Reply:
    return Reply("rejected", f"the receiver answered {status}", status, _wait_ms(retry_after.strip(), now_s))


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
