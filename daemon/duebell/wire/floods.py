"""Refuses a request of millions of tiny values before they are decoded, into twenty times its size.

msgspec checks the length of a list only once it has built all of it. It also builds every value of a field
that is given twice, though it keeps only the last. So this checks each list while it is being read.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

import msgspec
from msgspec import Raw, Struct

from duebell.errors import TooLarge
from duebell.wire.requests import ITEM_LISTS, MAX_ITEMS, NULL

_HARMLESS_VALUES = 200_000
_MOST_NAMES = 100
"""Well over the limits on tags and offsets, whose own checks give the better message."""
_MOST_ID_LISTS = 10
_TOO_LONG = {
    f"Expected `array` of at most length {_MOST_NAMES}": "tags or before: far over the limit",
    f"Expected `array` of at most length {MAX_ITEMS}": f"ids: over the limit of {MAX_ITEMS:,} in a request",
}
"""msgspec does not say which field it was reading."""

_seen: ContextVar[dict[str, int]] = ContextVar("seen")
"""How many of each kind of value the request has had so far. Clients decode in several threads."""


class _Flood(Exception):
    """msgspec would wrap a `TooLarge`."""


def refuse_a_flood(body: bytes) -> None:
    """It raises what msgspec does for a body that is not a request at all."""
    if len(body) < 2 * _HARMLESS_VALUES or body.count(b",") < _HARMLESS_VALUES:
        return
    _seen.set({})
    try:
        msgspec.json.decode(body, type=_outline())
    except _Flood as flood:
        raise TooLarge(str(flood)) from None
    except msgspec.ValidationError as error:
        if refusal := _TOO_LONG.get(str(error).partition(" - at ")[0]):
            raise TooLarge(refusal) from None
        raise


@cache
def _outline() -> type[Struct]:
    """Any request, with only the fields that hold lists."""
    too_many_items = f"the request has more items than the limit of {MAX_ITEMS:,}"
    lists = {
        "tags": _short_list(_MOST_NAMES, _counter("tags", MAX_ITEMS + 1, too_many_items)),
        "before": _short_list(_MOST_NAMES, _counter("before", MAX_ITEMS + 1, too_many_items)),
        "ids": _short_list(MAX_ITEMS, _counter("ids", _MOST_ID_LISTS, "ids: is given many times")),
    }
    item: Any = msgspec.defstruct(
        "Item",
        [(name, kind | None, None) for name, kind in lists.items()],
        # The request itself counts as one.
        namespace={"__post_init__": _counter("items", MAX_ITEMS + 1, too_many_items)},
    )
    return msgspec.defstruct("Request", [(name, list[item], []) for name in ITEM_LISTS], bases=(item,))


def _short_list(most: int, count: Callable[[Struct], None]) -> Any:
    """Unlike a list, a struct in the form of an array is refused at its first extra element."""
    fields = [(f"element{index}", Raw, NULL) for index in range(most)]
    return msgspec.defstruct(
        "ShortList", fields, array_like=True, forbid_unknown_fields=True, namespace={"__post_init__": count}
    )


def _counter(kind: str, most: int, refusal: str) -> Callable[[Struct], None]:
    def count(_: Struct) -> None:
        seen = _seen.get()
        seen[kind] = seen.get(kind, 0) + 1
        if seen[kind] > most:
            raise _Flood(refusal)

    return count
