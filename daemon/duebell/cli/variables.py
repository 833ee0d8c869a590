"""The environment variables that stand for options of `serve`. Each is None or empty if it is not set."""

import os
from pathlib import Path
from typing import get_args

from duebell.config import Address, LogLevel, read_address
from duebell.errors import ConfigError

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def path(name: str) -> Path | None:
    return Path(text) if (text := os.environ.get(name)) else None


def store() -> str | None:
    """An empty one is most likely a secret that is missing, and must not mean the embedded store."""
    if (url := os.environ.get("DUEBELL_STORE")) is not None and not url.strip():
        raise ConfigError("DUEBELL_STORE: is empty: set it to postgresql://..., or unset it")
    return url and url.strip()


def addresses() -> tuple[Address, ...]:
    texts = filter(None, map(str.strip, os.environ.get("DUEBELL_LISTEN", "").split(",")))
    try:
        return tuple(read_address(text, base=Path()) for text in texts)
    except ConfigError as error:
        raise ConfigError(f"DUEBELL_LISTEN: {str(error).removeprefix('listen: ')}") from None


def log_level() -> LogLevel | None:
    levels: dict[str, LogLevel] = {level: level for level in get_args(LogLevel)}
    word = _one_of("DUEBELL_LOG_LEVEL", list(levels))
    return levels[word] if word else None


def allow_plain_http() -> bool | None:
    return _FLAGS.get(_one_of("DUEBELL_ALLOW_PLAIN_HTTP", list(_FLAGS)))


def _one_of(name: str, words: list[str]) -> str:
    if (word := os.environ.get(name, "").strip().lower()) and word not in words:
        raise ConfigError(f"{name}: expected one of {', '.join(words)}, got {word!r:.60}")
    return word
