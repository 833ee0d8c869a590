"""Refuses a request of millions of tiny values before they are decoded, into twenty times its size.

msgspec checks the length of a list only once it has built all of it.
"""

from itertools import count

import msgspec
from msgspec import Raw, Struct

from duebell.errors import TooLarge
from duebell.wire.requests import ITEM_LISTS, MAX_ITEMS, NULL

_HARMLESS_VALUES = 200_000
_MOST_NAMES = 100
"""Well over the limits on tags and offsets, whose own checks give the better message."""


class _Flood(Exception):
    """msgspec would wrap a `TooLarge`."""


def refuse_a_flood(body: bytes) -> None:
    """It raises what msgspec does for a body that is not a request at all."""
    if len(body) < 2 * _HARMLESS_VALUES or body.count(b",") < _HARMLESS_VALUES:
        return
    items = count()

    class Item(Struct):
        tags: Raw = NULL
        before: Raw = NULL
        ids: Raw = NULL

        def __post_init__(self) -> None:
            if next(items) > MAX_ITEMS:  # The request itself is one.
                raise _Flood(f"the request has more items than the limit of {MAX_ITEMS:,}")
            for name, most in (("tags", _MOST_NAMES), ("before", _MOST_NAMES), ("ids", MAX_ITEMS)):
                if (length := bytes(getattr(self, name)).count(b",") + 1) > most:
                    raise _Flood(f"{name}: {length:,} are over the limit")

    lists: list[tuple[str, type, object]] = [(name, list[Item], []) for name in ITEM_LISTS]
    try:
        msgspec.json.decode(body, type=msgspec.defstruct("Request", lists, bases=(Item,)))
    except _Flood as flood:
        raise TooLarge(str(flood)) from None
