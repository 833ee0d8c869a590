"""Checking the keys of one TOML table."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from duebell.errors import ConfigError
from duebell.times import duration_ms, read_rate
from duebell.wire.reading import explain

Positive = Annotated[int, Meta(ge=1)]
Text = Annotated[str, Meta(min_length=1)]
DURATION, SPAN, RATE, SECRET_NAME = object(), object(), object(), object()
"""A span is a duration that cannot be 0."""

_SECRET_NAME = re.compile(r"(?!whsec_|[sr]k_(live|test)_)[A-Za-z_][A-Za-z0-9_.-]{0,99}")


def read_keys(table: object, path: str, /, *needed: str, **kinds: Any) -> dict[str, Any]:
    """Check each key against its kind. A kind in a list stands for one such value or several.

    A duration comes back in milliseconds, with `_ms` after its key.
    """
    if not isinstance(table, Mapping):
        raise ConfigError(f"{path.rstrip('.')}: expected a table")
    values = {}
    for key, value in table.items():
        if key not in kinds:
            close = difflib.get_close_matches(str(key).lower(), kinds, n=1)
            hint = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(kinds)}"
            raise ConfigError(f"{path}{key}: unknown key; {hint}")
        try:
            values[f"{key}_ms" if kinds[key] in (DURATION, SPAN) else key] = _read_value(value, kinds[key])
        except msgspec.ValidationError as error:
            raise ConfigError(f"{path}{key}: {explain(error).replace('`object`', 'a table')}") from None
        except ValueError as error:
            raise ConfigError(f"{path}{key}: {error}") from None
    for key in needed:
        if key not in table:
            raise ConfigError(f"{path}{key}: is needed")
    return values


def read_path(text: str, key: str, base: Path) -> Path:
    try:
        if "\0" not in text:
            return base / Path(text).expanduser()
    except RuntimeError:
        pass
    raise ConfigError(f"{key}: {text!r:.80} is not a path, or names a user who does not exist")


def _read_value(value: Any, kind: Any) -> object:
    if isinstance(kind, list):
        items = value if isinstance(value, list | tuple) and value else [value]
        return tuple(_read_value(item, kind[0]) for item in items)
    if kind is SPAN and not duration_ms(value):
        raise ValueError("must be longer than 0")
    if kind in (DURATION, SPAN):
        return duration_ms(value)
    if kind is RATE:
        return read_rate(value)
    if kind is SECRET_NAME:
        # The value is left out of the message, since it may be the secret itself.
        if not (isinstance(value, str) and _SECRET_NAME.fullmatch(value)):
            raise ValueError("expected the name of the variable that holds the secret, such as MY_SECRET")
        return value
    return msgspec.convert(value, kind)
