"""A task's arguments and result, to JSON and back to their annotated types."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any, get_args, get_type_hints

import msgspec
from msgspec import Raw

from duebell.client.encoding import to_json
from duebell.errors import InvalidRequest
from duebell.wire.reading import explain

Reader = Callable[[Raw], Any]


class Signature:
    """Annotations are read at first use, since they may name what the module defines further down."""

    def __init__(self, name: str, function: Callable[..., object]) -> None:
        self._name = name
        self._signature = inspect.signature(function)
        self._names = getattr(inspect.unwrap(function), "__globals__", {})

    def write(self, args: Sequence[object], kwargs: Mapping[str, object]) -> tuple[list[Raw], dict[str, Raw]]:
        """Each argument is read back here, so that a misfit is refused now and not in the worker."""
        return self._map(self._write_one, args, kwargs)

    def read(self, args: Sequence[Raw], kwargs: Mapping[str, Raw]) -> tuple[list[Any], dict[str, Any]]:
        return self._map(lambda read, json: read(json), args, kwargs)

    def read_result(self, json: Raw) -> Any:
        try:
            return self._result_reader(json)
        except ValueError as error:
            raise InvalidRequest(f"{self._name}: its result: {_cause(error)}") from None

    def check(self) -> None:
        """Raise if an argument's annotation cannot be used."""
        _ = self._readers

    def _map(
        self, convert: Callable[[Reader, Any], Any], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> tuple[list[Any], dict[str, Any]]:
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise InvalidRequest(f"{self._name}: {error}") from None
        readers, parameters = self._readers, self._signature.parameters

        def one(name: str, value: object) -> Any:
            try:
                return convert(readers[name], value)
            except ValueError as error:
                raise InvalidRequest(f"{self._name}: {name}: {_cause(error)}") from None

        # What is left over belongs to `*args`, the last by position, or to `**kwargs`, the last of all.
        by_position = [p.name for p in parameters.values() if p.kind <= p.VAR_POSITIONAL]
        by_name = {p.name for p in parameters.values() if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        return (
            [one(by_position[min(place, len(by_position) - 1)], value) for place, value in enumerate(args)],
            {key: one(key if key in by_name else [*parameters][-1], value) for key, value in kwargs.items()},
        )

    def _write_one(self, read: Reader, value: Any) -> Raw:
        copy = read(json := to_json(value))
        if type(copy) is type(value) and hasattr(value, "model_dump"):
            for field, kept in value.model_dump().items():
                if hasattr(kept, "get_secret_value"):
                    raise ValueError(f"{field} is a secret, and pydantic would send it as asterisks")
        return json

    @cached_property
    def _readers(self) -> dict[str, Reader]:
        return {name: self._reader(name, p.annotation) for name, p in self._signature.parameters.items()}

    @cached_property
    def _result_reader(self) -> Reader:
        return self._reader("return", self._signature.return_annotation)

    def _reader(self, name: str, annotation: object) -> Reader:
        if annotation in (inspect.Parameter.empty, object, "object"):
            return msgspec.json.decode
        try:
            holder = SimpleNamespace(__annotations__={name: annotation})
            kind = get_type_hints(holder, self._names, include_extras=True)[name]
            if _needs_pydantic(kind):
                adapter = sys.modules["pydantic"].TypeAdapter(kind)
                return lambda json: adapter.validate_json(bytes(json))
            return msgspec.json.Decoder(kind, dec_hook=_read_other).decode
        except NameError as error:
            cause = f"{error}; it must be importable when the program runs, not only under TYPE_CHECKING"
        except TypeError as error:
            cause = str(error)
        raise InvalidRequest(f"{self._name}: cannot use the annotation of {name}: {cause}")


def _needs_pydantic(kind: object) -> bool:
    is_its_own = hasattr(kind, "__get_pydantic_core_schema__") or type(kind).__module__.startswith("pydantic")
    return is_its_own or any(map(_needs_pydantic, get_args(kind)))


def _read_other(kind: type, value: object) -> object:
    """For a type that msgspec does not know, such as a model inside a dataclass."""
    if _needs_pydantic(kind):
        return sys.modules["pydantic"].TypeAdapter(kind).validate_json(msgspec.json.encode(value))
    if issubclass(kind, str) and isinstance(value, str):
        return kind(value)
    raise TypeError(f"a {kind.__name__} cannot be made from JSON: pass its id, or its fields")


def _cause(error: ValueError) -> str:
    return explain(error) if isinstance(error, msgspec.ValidationError) else str(error)
