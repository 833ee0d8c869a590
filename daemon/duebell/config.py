"""The TOML config. Every mistake is reported with its key. docs/config.md describes the keys."""

import codecs
import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from duebell.errors import ConfigError
from duebell.rules.policy import Policy
from duebell.times import duration_ms, per_second, show_duration
from duebell.wire.names import NAME_RULE, Name, is_name
from duebell.wire.reading import explain
from duebell_storage.embedded import Sizes

LogLevel = Literal["debug", "info", "warning", "error"]

Address = Path | tuple[str, int]
"""A Unix socket, or a host and a port."""

_HOST_AND_PORT = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9_.-]+)):([0-9]{1,5})")
_Positive = Annotated[int, Meta(ge=1)]
_Text = Annotated[str, Meta(min_length=1)]
_DURATION = object()
_POLICY_KEYS = {"lease": _DURATION, "max_attempts": _Positive, "backoff": dict, "retention": _DURATION}
_QUEUE_KEYS = {
    **dict.fromkeys(("once", "payments"), bool),
    **dict.fromkeys(("notify_queue", "key_namespace"), Name),
    **dict.fromkeys(("notify_after", "key_window", "reconcile_every"), _DURATION),
    "after_late_cancel": Literal["flag", "refund"],
    "gateway": dict,
}
_NEEDS = {
    **dict.fromkeys(("gateway", "payments", "key_window", "key_namespace", "notify_after"), "once"),
    "after_late_cancel": "payments",
    "reconcile_every": "gateway",
}
_ONCE_RETENTION_MS = 400 * 86_400_000


@dataclass(frozen=True, kw_only=True)
class GatewayConfig:
    kind: str
    """Either "stripe" or the import path of a class."""
    api_key_env: str | None = None
    base_url: str | None = None
    rate_limit: str = "25/s"
    concurrency: int = 10
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Config:
    data: Path | None = None
    listen: tuple[Address, ...] = (("127.0.0.1", 7368),)
    log_level: LogLevel = "info"
    auto_create_queues: bool = True
    defaults: Policy = field(default_factory=Policy)
    queues: Mapping[str, Policy] = field(default_factory=dict)
    gateways: Mapping[str, GatewayConfig] = field(default_factory=dict)
    storage: Sizes = field(default_factory=Sizes)

    def policy(self, queue: str) -> Policy:
        return self.queues.get(queue, self.defaults)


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
    except (tomllib.TOMLDecodeError, ConfigError) as error:
        raise ConfigError(f"{path}: {error}") from None


def read_address(text: str, *, base: Path) -> Address:
    if text.startswith("unix:") and (path := text.removeprefix("unix:")) and "\0" not in path:
        return base / Path(path).expanduser()
    if (match := _HOST_AND_PORT.fullmatch(text)) and int(match[3]) < 2**16:
        return match[1] or match[2], int(match[3])
    raise ConfigError(f"listen: expected HOST:PORT or unix:PATH, such as 127.0.0.1:7368, got {text!r:.120}")


def _read_text(path: Path) -> str:
    data = path.read_bytes()
    return data.decode(
        "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    )


def _read_config(document: Mapping[str, Any], *, base: Path) -> Config:
    top = _read_table(
        document,
        "",
        data=_Text,
        listen=_Text | Annotated[tuple[_Text, ...], Meta(min_length=1)],
        log_level=LogLevel,
        auto_create_queues=bool,
        defaults=dict,
        queues=dict,
        storage=dict,
    )
    if "data" in top:
        top["data"] = base / Path(top["data"]).expanduser()
    if "listen" in top:
        texts = [top["listen"]] if isinstance(top["listen"], str) else top["listen"]
        top["listen"] = tuple(read_address(text, base=base) for text in texts)
    top["defaults"] = defaults = _policy(
        _read_table(top.get("defaults", {}), "defaults.", **_POLICY_KEYS), "defaults.", Policy()
    )
    queues = top.get("queues", {})
    for name in queues:
        if not is_name(name):
            raise ConfigError(f"queues.{name}: a queue's name is {NAME_RULE}")
    top["queues"] = policies = {name: _read_queue(name, table, defaults) for name, table in queues.items()}
    top["gateways"] = {
        name: _read_gateway(table["gateway"], f"queues.{name}.gateway.")
        for name, table in queues.items()
        if "gateway" in table
    }
    for name, policy in list(policies.items()):
        if policy.notify_queue is not None:
            target = policies.setdefault(policy.notify_queue, defaults)
            if target.once or target.notify_queue:
                raise ConfigError(
                    f"queues.{name}.notify_queue: must be an ordinary queue that notifies no other"
                )
    top.setdefault("auto_create_queues", not any(policy.once for policy in policies.values()))
    sizes = _read_table(top.get("storage", {}), "storage.", heap_events=_Positive, fold_bytes=_Positive)
    return Config(**{**top, "storage": Sizes(**sizes)})


def _read_queue(name: str, table: object, defaults: Policy) -> Policy:
    path = f"queues.{name}."
    values = _read_table(table, path, **_POLICY_KEYS, **_QUEUE_KEYS)
    if "gateway" in values and not values.setdefault("payments", True):
        raise ConfigError(f"{path}payments: cannot be false on a queue with a gateway")
    for key, needs in _NEEDS.items():
        if (key in values or f"{key}_ms" in values) and not values.get(needs):
            raise ConfigError(
                f"{path}{key}: goes only with {'a gateway' if needs == 'gateway' else f'{needs} = true'}"
            )
    if not values.get("once"):
        return _policy(values, path, defaults)
    for key in ("key_window", "reconcile_every"):
        if values.get(f"{key}_ms") == 0:
            raise ConfigError(f"{path}{key}: must be longer than 0")
    values.pop("gateway", None)
    values["refund_late_cancels"] = values.pop("after_late_cancel", None) == "refund"
    values.setdefault("retention_ms", max(defaults.retention_ms, _ONCE_RETENTION_MS))
    values["key_scope"] = f"{values.pop('key_namespace', '')}\n{name}"
    return _policy(values, path, defaults)


def _read_gateway(table: object, path: str) -> GatewayConfig:
    texts = dict.fromkeys(("kind", "api_key_env", "base_url", "rate_limit"), _Text)
    values = _read_table(
        table, path, **texts, concurrency=Annotated[int, Meta(ge=1, le=10_000)], options=dict
    )
    if values.get("kind") != "stripe" and ":" not in values.get("kind", ""):
        raise ConfigError(f'{path}kind: expected "stripe", or an import path such as "shop.pay:MyGateway"')
    if values["kind"] == "stripe" and "api_key_env" not in values:
        raise ConfigError(f"{path}api_key_env: is needed, to name the variable that holds the key")
    gateway = GatewayConfig(**values)
    try:
        per_second(gateway.rate_limit)
    except ValueError as error:
        raise ConfigError(f"{path}rate_limit: {error}") from None
    return gateway


def _policy(values: dict[str, Any], path: str, base: Policy) -> Policy:
    if values.get("lease_ms") == 0:
        raise ConfigError(f"{path}lease: must be longer than 0")
    given = _read_table(
        values.pop("backoff", {}),
        f"{path}backoff.",
        initial=_DURATION,
        factor=Annotated[float, Meta(ge=1, le=1000)],
        max=_DURATION,
        jitter=Annotated[float, Meta(ge=0, le=1)],
    )
    backoff = replace(base.backoff, **given)
    if backoff.max_ms < backoff.initial_ms:
        longest, first = show_duration(backoff.max_ms), show_duration(backoff.initial_ms)
        raise ConfigError(f"{path}backoff.max: is {longest}, and cannot be shorter than initial, {first}")
    return replace(base, backoff=backoff, **values)


def _read_table(table: object, path: str, /, **kinds: Any) -> dict[str, Any]:
    """Check each key against its kind. A duration comes back in milliseconds, with `_ms` after its key."""
    if not isinstance(table, Mapping):
        raise ConfigError(f"{path.rstrip('.')}: expected a table")
    values = {}
    for key, value in table.items():
        if key not in kinds:
            close = difflib.get_close_matches(str(key).lower(), kinds, n=1)
            hint = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(kinds)}"
            raise ConfigError(f"{path}{key}: unknown key; {hint}")
        try:
            if kinds[key] is _DURATION:
                values[f"{key}_ms"] = duration_ms(value)
            else:
                values[key] = msgspec.convert(value, kinds[key])
        except msgspec.ValidationError as error:
            raise ConfigError(f"{path}{key}: {explain(error).replace('`object`', 'a table')}") from None
        except ValueError as error:
            raise ConfigError(f"{path}{key}: {error}") from None
    return values
