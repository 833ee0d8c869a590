"""Where Python's arguments differ from a request's fields: ids that are not text, and names in errors."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from duebell.errors import InvalidRequest
from duebell.wire.names import IdLike, as_id

# Only the field at the start of a message, or one that the message quotes. The rest may be the user's text.
_DURATION_FIELD = re.compile(r"(^(?:\w+\[\d+\]\.)?|(?<!unknown field )`)(delay|lease|retry_in|wait)_ms\b")
_ZERO_LEASE = "lease: expected `int` >= 1"


def as_tag(tag: IdLike | None) -> str | None:
    return None if tag is None else as_id(tag, "tag")


def as_group(group: IdLike | None) -> str | None:
    return None if group is None else as_id(group, "group")


def as_ids(field: str, values: Iterable[IdLike] | None) -> list[str] | None:
    if values is None:
        return None
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InvalidRequest(f"{field}: expected a list of strings, got {type(values).__name__}")
    return [value if type(value) is str else as_id(value, field) for value in values]


def with_text_ids(item: Mapping[str, Any]) -> Mapping[str, Any]:
    """An event or a deadline of a batch. A wrong type is left for the daemon, which names its place."""
    if type(id := item.get("id")) is not str:
        item = {**item, "id": _text_if_id(id)} if "id" in item else item
    if "group" in item and type(item["group"]) is not str:
        item = {**item, "group": _text_if_id(item["group"])}
    if (tags := item.get("tags")) and isinstance(tags, (list, tuple, set, frozenset)):
        for tag in tags:
            if type(tag) is not str:
                return {**item, "tags": list(map(_text_if_id, tags))}
    return item


def python_names(error: InvalidRequest) -> InvalidRequest:
    """The same error, with `delay` for `delay_ms` and so on."""
    message = _DURATION_FIELD.sub(r"\1\2", str(error))
    return type(error)(message.replace(_ZERO_LEASE, "lease: must be longer than 0"))


def _text_if_id(value: Any) -> object:
    try:
        return as_id(value)
    except InvalidRequest:
        return value
