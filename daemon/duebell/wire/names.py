"""What ids, queue names and tags may look like."""

import re
from typing import Annotated

from msgspec import Meta

from duebell.errors import InvalidRequest

NAME_RULE = '1 to 100 ASCII letters, digits, "-" and "_"'

# The look-ahead is there because Python's "$" also matches before a final newline.
NAME_PATTERN = r"^[A-Za-z0-9_-]{1,100}$(?!\n)"
KNOWN_ID_PATTERN = r"^[A-Za-z0-9_-]{1,100}(\.[A-Za-z0-9_.-]{1,150})?$(?!\n)"

Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
KnownId = Annotated[str, Meta(pattern=KNOWN_ID_PATTERN)]
"""An id that is read, not made. Ids with a "." are reserved for those that Duebell derives."""

is_known_id = re.compile(KNOWN_ID_PATTERN).match
is_name = re.compile(r"[A-Za-z0-9_-]{1,100}").fullmatch


def hidden_name(queue: str, kind: str) -> str:
    """The name under which the store keeps a kind of records for a queue. This is part of the data format."""
    return f"{queue}.{kind}"


def is_hidden(name: str) -> bool:
    return "." in name


def owner_of(name: str) -> str:
    """The queue that a hidden queue belongs to. Any other queue owns itself."""
    return name.partition(".")[0]


def is_derived(id: str) -> bool:
    """No caller can schedule such an id, so no cancel has to leave a mark for one that is unknown."""
    return "." in id


def check_queue_name(name: str) -> str:
    if not isinstance(name, str) or not is_name(name):
        raise InvalidRequest(f"queue: expected {NAME_RULE}, got {name!r:.120}")
    return name
