"""Writing models, dataclasses and structs so that they arrive equal, or saying why they would not."""

import copy
import dataclasses
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args, get_origin

import msgspec
from msgspec import Raw

from duebell.client.encoding import as_plain, dump_pydantic, to_json
from duebell.tasks.annotations import Reader, pydantic_reads_names

_SCALARS = frozenset({type(None), bool, int, float, str})
_SEQUENCES = (list, tuple, deque)


class WouldChange(ValueError):
    """It names the place and never quotes a value."""


def write_unchanged(value: object, read: Reader) -> Raw:
    """Fields of a model that were never set are left out, so that they arrive as unset."""
    try:
        if any(map(_unset_to_send, _models_in(value))):
            for model in _models_in(value := copy.deepcopy(value)):
                model.model_fields_set.update(_unset_to_send(model))
    except RecursionError:
        raise ValueError("it contains itself, or is nested too deeply") from None
    except TypeError as error:
        raise ValueError(f"cannot be sent as JSON: {error}") from None
    json = to_json(value, _encode)
    _compare(value, read(json), "", is_field=False)
    return json


def _as_plain(value: Any) -> object:
    if _is_model(value):
        return dump_pydantic(value, by_alias=not pydantic_reads_names(), exclude_unset=True)
    return as_plain(value)


_encode = msgspec.json.Encoder(enc_hook=_as_plain).encode


def _unset_to_send(model: Any) -> list[str]:
    """The unset fields whose value the reader could not supply, and tags, by which it chooses a class."""
    names = []
    for name, field in type(model).model_fields.items():
        if name not in model.model_fields_set and name in vars(model):
            default = field.default_factory() if field.default_factory in (list, set, dict) else field.default
            is_tag = get_origin(field.annotation) is Literal and len(get_args(field.annotation)) == 1
            if is_tag or getattr(model, name) != default:
                names.append(name)
    return names


def _is_model(value: object) -> bool:
    return (pydantic := sys.modules.get("pydantic")) is not None and isinstance(value, pydantic.BaseModel)


def _fields_of(value: Any) -> dict[str, object] | None:
    """None unless it is a model, a dataclass, a struct or an instance of attrs."""
    kind = type(value)
    if _is_model(value):
        fields = {name: vars(value).get(name) for name in kind.model_fields}
        return fields | (value.model_extra or {}) | (value.__pydantic_private__ or {})
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind)}
    if hasattr(kind, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name, None) for field in kind.__attrs_attrs__}
    return None


def _models_in(value: object) -> Iterator[Any]:
    if type(value) in _SCALARS:
        return
    if _is_model(value):
        yield value
    inside = _fields_of(value) or value
    if isinstance(inside, (Mapping, set, frozenset, *_SEQUENCES)):
        for item in inside.values() if isinstance(inside, Mapping) else inside:
            yield from _models_in(item)


def _compare(sent: Any, got: Any, path: str, *, is_field: bool) -> None:
    """Outside an object's fields, a value may take its annotated type, as a dict does for a model."""
    if type(sent) in _SCALARS and (not is_field or sent == got):
        return
    place = path.lstrip(".") or "it"
    if (fields := _fields_of(sent)) is not None:
        if _class_of(sent) is not _class_of(got):
            names = type(sent).__name__, type(got).__name__
            raise WouldChange("{} has the class {}, and would arrive as {}".format(place, *names))
        if _is_model(sent) and (added := got.model_fields_set - sent.model_fields_set):
            raise WouldChange(f"{f'{path}.{min(added)}'.lstrip('.')} is unset, and would arrive as set")
        others = _fields_of(got) or {}
        for name, field in fields.items():
            _compare(field, others.get(name), f"{path}.{name}", is_field=True)
    elif isinstance(sent, _SEQUENCES) and isinstance(got, _SEQUENCES) and len(sent) == len(got):
        for index, item in enumerate(sent):
            _compare(item, got[index], f"{path}[{index}]", is_field=is_field)
    elif isinstance(sent, Mapping) and isinstance(got, Mapping) and sent.keys() == got.keys():
        for key, item in sent.items():
            _compare(item, got[key], f"{path}[...]", is_field=is_field)
    elif (is_field or _is_set_of_objects(sent, got)) and not _is_equal(sent, got):
        raise WouldChange(
            f"{place} would arrive changed: it is excluded or private, a validator or serializer changes it, "
            "or its annotation does not name its type"
        )


def _class_of(value: object) -> object:
    """`Page(...)` and `Page[int](...)` are equal models."""
    return getattr(value, "__pydantic_generic_metadata__", {}).get("origin") or type(value)


def _is_set_of_objects(sent: object, got: object) -> bool:
    if not isinstance(sent, set | frozenset) or not isinstance(got, set | frozenset):
        return False
    return any(_fields_of(item) is not None for item in sent)


def _is_equal(sent: object, got: object) -> bool:
    """A time in the hour that summer time repeats equals none of another tzinfo, so its text decides."""
    return sent == got or (type(sent) is type(got) and str(sent) == str(got))
