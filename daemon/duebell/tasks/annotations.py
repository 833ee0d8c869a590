"""Reading JSON as an annotated type. msgspec does it, or pydantic for its own types."""

import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache, lru_cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin
from uuid import UUID

import msgspec
from msgspec import Raw

from duebell.client.encoding import TEXT_TYPES

Reader = Callable[[Raw], Any]

_PLAIN = (Any, object, NoneType, bool, int, float, str, bytes, list, tuple, set, dict, ...)
_PLAIN_AS_TEXT = (date, datetime, time, timedelta, Decimal, UUID)


def is_plain(kind: object) -> bool:
    """Whether it surely names no class with fields, which could be lost on the way."""
    if arguments := get_args(kind):
        origin = get_origin(kind)
        is_standard = origin.__module__ in ("builtins", "collections.abc", "types", "typing")
        return is_standard and all(map(is_plain, arguments))
    return kind in _PLAIN or kind in _PLAIN_AS_TEXT


def reader_for(kind: Any) -> Reader:
    """Raises TypeError for an annotation that cannot be used."""
    if _needs_pydantic(kind):
        adapter = sys.modules["pydantic"].TypeAdapter(kind)
        options = {"by_alias": True, "by_name": True} if pydantic_reads_names() else {}
        return lambda json: adapter.validate_json(bytes(json), **options)
    return msgspec.json.Decoder(_with_own_unions(kind), dec_hook=_read_other).decode


_kept_reader_for = lru_cache(256)(reader_for)


@cache
def pydantic_reads_names() -> bool:
    """Before 2.11, a field that has an alias can be given only by that."""
    return tuple(map(int, sys.modules["pydantic"].VERSION.split(".")[:2])) >= (2, 11)


class _Union(type):
    """Stands for a union whose members look alike in JSON, such as `str | UUID`, which msgspec refuses."""

    readers: list[Reader]

    def __instancecheck__(cls, value: object) -> bool:
        return True  # msgspec checks what its hook returns.

    def read(cls, value: object) -> object:
        """The first member that takes all of the value, or else the first that takes it at all."""
        json, fitting = Raw(msgspec.json.encode(value)), []
        for read in cls.readers:
            with suppress(ValueError):
                fitting.append(read(json))
        if not fitting:
            raise TypeError(f"expected `{cls.__name__}`")
        if isinstance(value, dict):
            return max(fitting, key=lambda each: sum(hasattr(each, key) for key in value))
        return fitting[0]


def _with_own_unions(kind: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin not in (Union, UnionType):
        changed = tuple(map(_with_own_unions, arguments))
        return kind if changed == arguments else origin[changed]
    with suppress(TypeError):
        return msgspec.json.Decoder(kind).type
    # Text stays text, even if it looks like another member.
    members = sorted(arguments, key=lambda member: member is not str)
    name = " | ".join(getattr(member, "__name__", str(member)) for member in arguments)
    return _Union(name, (), {"readers": list(map(reader_for, members))})


def _needs_pydantic(kind: object) -> bool:
    if "pydantic" not in sys.modules:
        return False
    is_its_mark = type(kind).__module__.startswith(("pydantic", "annotated_types"))  # As in `PositiveInt`.
    is_its_own = is_its_mark or hasattr(kind, "__get_pydantic_core_schema__")
    return is_its_own or any(map(_needs_pydantic, get_args(kind)))


def _read_other(kind: type, value: object) -> object:
    """For a type that msgspec does not know, such as a model inside a dataclass."""
    if isinstance(kind, _Union):
        return kind.read(value)
    if _needs_pydantic(kind):
        return _kept_reader_for(kind)(Raw(msgspec.json.encode(value)))
    kind = get_origin(kind) or kind
    if issubclass(kind, (str, *TEXT_TYPES)) and isinstance(value, str):
        return kind(value)
    raise TypeError(f"a {kind.__name__} cannot be made from JSON: pass its id, or its fields")
