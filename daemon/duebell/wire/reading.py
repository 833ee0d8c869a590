"""Turns what callers send into checked values, or into an error that names the field and the cause."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from duebell.errors import InvalidRequest, TooLarge
from duebell.times import instant_ms
from duebell.wire.broken_text import drop_broken_characters, replace_broken_characters
from duebell.wire.floods import refuse_a_flood
from duebell.wire.names import RULE_OF_PATTERN, TAG_RULE, is_known_id, is_tag
from duebell.wire.requests import (
    ITEM_LISTS,
    MAX_DOCUMENT_BYTES,
    MAX_DOCUMENT_DEPTH,
    MAX_ITEMS,
    MAX_REQUEST_BYTES,
    MAX_TAGS,
    Fail,
    NewEvent,
    Reschedule,
    Resolve,
)
from duebell_storage.records import MAX_TIME_MS, Event, Position, State

T = TypeVar("T", bound=msgspec.Struct)
V = TypeVar("V")

BAD_CURSOR = "cursor: pass it back exactly as the previous page gave it"

_SCHEDULED = State.SCHEDULED
"""Looked up once, since in Python 3.11 that is slow."""
_LISTS = frozenset((*ITEM_LISTS, "ids"))
_URL_SAFE_ID = re.compile(r"[A-Za-z0-9_.-]{1,251}")
_CURSOR = re.compile(rf"([0-9]{{1,19}})(?:\.({_URL_SAFE_ID.pattern})|_([A-Za-z0-9_-]{{2,3200}}))?")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_AS_SQUARE = bytes.maketrans(b"{}", b"[]")
_NOT_BRACKETS = bytes(set(range(256)).difference(b"[]{}"))


def check_request_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise TooLarge("the request is over the limit of 16 MiB: send fewer events at a time")


def decode(kind: type[T], body: bytes, *, mend_errors: bool = True) -> T:
    check_request_size(len(body))
    try:
        refuse_a_flood(body)
        request = msgspec.json.decode(body or b"{}", type=kind)
    except msgspec.ValidationError as error:
        raise InvalidRequest(explain(error)) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if mend_errors and kind in (Fail, Resolve) and (mended := _with_mended_errors(kind, body)):
            return mended
        raise InvalidRequest(f"not JSON in UTF-8: {error}") from None
    except RecursionError:
        raise TooLarge(f"payload: nested deeper than the limit of {MAX_DOCUMENT_DEPTH} levels") from None
    for field in _LISTS.intersection(request.__struct_fields__):
        if (count := len(getattr(request, field) or ())) > MAX_ITEMS:
            raise TooLarge(f"{field}: {count:,} are over the limit of {MAX_ITEMS:,} in a request")
    return request


def _with_mended_errors(kind: type[T], body: bytes) -> T | None:
    """A failure must be recorded even if its message is damaged. None if any other field is damaged too."""
    replaced: Any = decode(kind, replace_broken_characters(body), mend_errors=False)
    dropped: Any = decode(kind, drop_broken_characters(body), mend_errors=False)
    # The two differ in exactly the fields that had a broken character.
    for item, other in zip(replaced.items, dropped.items, strict=True):
        other.error = item.error
        if kind is Fail:
            other.traceback = item.traceback
    return replaced if replaced == dropped else None


def convert(kind: type[T], fields: Mapping[str, object]) -> T:
    """For values from a path or a query string, where numbers are text."""
    try:
        request = msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidRequest(explain(error)) from None
    for name in fields:
        if getattr(request, name) is None:  # Such as a revision that a caller's bug turned into "null".
            raise InvalidRequest(f"{name}: give a value, or leave it out")
    return request


def explain(error: msgspec.ValidationError) -> str:
    """msgspec's message, as "field: cause"."""
    cause, _, path = str(error).partition(" - at `$")
    for pattern, rule in RULE_OF_PATTERN.items():
        cause = cause.replace(f"`str` matching regex {pattern!r}", rule)
    cause = cause.replace("Object contains unknown", "unknown").replace("Object missing", "missing")
    cause = cause[:1].lower() + cause[1:220]
    return f"{path.strip('.`')}: {cause}" if path else cause


def in_field(field: str, read: Callable[[str], V], text: str) -> V:
    try:
        return read(text)
    except InvalidRequest as error:
        raise InvalidRequest(f"{field}: {error}") from None


def read_instant(value: int | str, field: str) -> int:
    if isinstance(value, int):
        return value
    if not (value.isascii() and value.isdigit() and int(value) <= MAX_TIME_MS):
        raise InvalidRequest(f"{field}: expected milliseconds from 0 to 10^18, got {value!r}")
    return int(value)


def read_document(raw: Raw, field: str) -> str:
    """The text of a payload or result, as a copy: `raw` would keep its whole request in memory."""
    if len(raw) > MAX_DOCUMENT_BYTES:
        raise TooLarge(f"{field}: {len(raw):,} bytes are over the limit of 256 KiB")
    try:
        text = str(raw, "utf-8")
    except UnicodeDecodeError:
        raise InvalidRequest(f"{field}: not valid UTF-8") from None
    if len(text) > 2 * MAX_DOCUMENT_DEPTH and text.count("[") + text.count("{") > MAX_DOCUMENT_DEPTH:
        brackets = _STRING.sub("", text).encode().translate(_AS_SQUARE, _NOT_BRACKETS)
        for _ in range(MAX_DOCUMENT_DEPTH):
            brackets = brackets.replace(b"[]", b"")  # Each pass takes away the innermost level.
        if brackets:
            raise TooLarge(f"{field}: nested deeper than the limit of {MAX_DOCUMENT_DEPTH} levels")
    return text


def read_event(new: NewEvent, key: str, now_ms: int) -> Event:
    """The event that a schedule asks for, at the start of its life."""
    due_ms = new.due_ms
    if type(due_ms) is not int or new.at is not None or new.delay_ms is not None:
        due_ms = read_due_time(new, now_ms)
    if tags := new.tags:
        if len(tags) > 1 and len(tags := tuple(dict.fromkeys(tags))) > MAX_TAGS:
            raise TooLarge(f"tags: {len(tags)} are over the limit of {MAX_TAGS}")
        for tag in tags:
            if not is_tag(tag):
                raise InvalidRequest(f"tags[{new.tags.index(tag)}]: expected {TAG_RULE}")
    payload = read_document(new.payload, "payload")
    event = Event(new.id, _SCHEDULED, due_ms, key, payload, tags, new.revision)
    if new.max_attempts is None and new.group is None:
        return event
    return replace(event, max_attempts=new.max_attempts, group=new.group)


def read_due_time(new: NewEvent | Reschedule, now_ms: int) -> int:
    match new.due_ms, new.at, new.delay_ms:
        case int() | str() as due_ms, None, None:
            return read_instant(due_ms, "due_ms")
        case None, str(at), None:
            return in_field("at", instant_ms, at)
        case None, None, int(delay_ms):
            if now_ms + delay_ms > MAX_TIME_MS:
                raise InvalidRequest("delay_ms: the due time would be past 10^18")
            return now_ms + delay_ms
    raise InvalidRequest("due_ms: give exactly one of `due_ms`, `at` and `delay_ms`")


def one_line(json: bytes) -> bytes:
    """A payload keeps its sender's layout, and a line break in JSON can only be layout."""
    return json.replace(b"\n", b" ").replace(b"\r", b" ")


def write_cursor(position: Position | None) -> str | None:
    """It needs no escaping in a URL or a shell."""
    if position is None:
        return None
    time_ms, id = position
    if not id:
        return str(time_ms)
    if _URL_SAFE_ID.fullmatch(id):
        return f"{time_ms}.{id}"
    return f"{time_ms}_{urlsafe_b64encode(id.encode()).decode().rstrip('=')}"


def read_cursor(cursor: str | None) -> Position:
    if not cursor:
        return 0, ""
    match = _CURSOR.fullmatch(cursor)
    if match is None or int(match[1]) > MAX_TIME_MS:
        raise InvalidRequest(BAD_CURSOR)
    if match[3] is None:
        return int(match[1]), match[2] or ""
    with suppress(ValueError):
        if is_known_id(id := urlsafe_b64decode(f"{match[3]}==").decode()):
            return int(match[1]), id
    raise InvalidRequest(BAD_CURSOR)
