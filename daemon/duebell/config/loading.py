"""From a file to a `Config`."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from duebell.config.access import read_limits, read_tls, read_token
from duebell.config.keys import SECRET_NAME, Positive, Text, read_keys, read_path
from duebell.config.queues import read_queues
from duebell.config.settings import Address, Config, LogLevel
from duebell.errors import ConfigError
from duebell.files import unicode_encoding
from duebell_storage.embedded import Sizes

_LARGEST_BYTES = 16 * 2**20
_HOST_AND_PORT = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9_.-]+)):([0-9]{1,5})")


def load_config(source: str | os.PathLike[str] | Mapping[str, Any] | None) -> Config:
    """From a file, or from a mapping of the same shape."""
    if source is None or isinstance(source, Mapping):
        return _read_config(source or {}, base=Path())
    path = Path(source)
    try:
        return _read_config(tomllib.loads(_read_text(path)), base=path.parent)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}: line {line} is not UTF-8: save the file as UTF-8") from None
    except RecursionError:
        raise ConfigError(f"{path}: is nested too deeply") from None
    except (ValueError, ConfigError) as error:
        raise ConfigError(f"{path}: {error}") from None


def read_address(text: str, *, base: Path) -> Address:
    if text.startswith("unix:") and (path := text.removeprefix("unix:")):
        return read_path(path, "listen", base)
    if (match := _HOST_AND_PORT.fullmatch(text)) and int(match[3]) < 2**16:
        return match[1] or match[2], int(match[3])
    raise ConfigError(f"listen: expected HOST:PORT or unix:PATH, such as 127.0.0.1:7368, got {text!r:.120}")


def _read_text(path: Path) -> str:
    with path.open("rb") as file:
        if len(data := file.read(_LARGEST_BYTES + 1)) > _LARGEST_BYTES:
            raise ConfigError("is over the limit of 16 MiB")
    return data.decode(unicode_encoding(data))


def _read_config(document: Mapping[str, Any], *, base: Path) -> Config:
    flags = dict.fromkeys(("auto_create_queues", "allow_plain_http"), bool)
    tables = dict.fromkeys(("defaults", "queues", "storage", "tokens", "tls", "limits"), dict)
    top = read_keys(
        document,
        "",
        data=Text,
        store=Text,
        store_env=SECRET_NAME,
        listen=[Text],
        log_level=LogLevel,
        **flags,
        **tables,
    )
    if "data" in top:
        top["data"] = read_path(top["data"], "data", base)
    if "store" in top and "store_env" in top:
        raise ConfigError("store: give only one of store and store_env")
    if "tls" in top:
        top["tls"] = read_tls(top["tls"], base)
    top["listen"] = tuple(read_address(text, base=base) for text in top.get("listen", ()))
    top["tokens"] = {name: read_token(name, table) for name, table in top.get("tokens", {}).items()}
    top["limits"] = read_limits(top.get("limits", {}))
    sizes = read_keys(top.get("storage", {}), "storage.", heap_events=Positive, fold_bytes=Positive)
    top["storage"] = Sizes(**sizes)
    top |= read_queues(top.get("defaults", {}), top.get("queues", {}))
    top.setdefault("auto_create_queues", not any(policy.once for policy in top["queues"].values()))
    return Config(**top)
