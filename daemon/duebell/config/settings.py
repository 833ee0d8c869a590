"""A config that has been checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from duebell.rules.policy import Policy
from duebell.wire.operations import Scope
from duebell_storage.embedded import Sizes

LogLevel = Literal["debug", "info", "warning", "error"]

Address = Path | tuple[str, int]
"""A Unix socket, or a host and a port."""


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
class WebhookConfig:
    url: str
    secret_env: tuple[str, ...]
    timeout_ms: int
    batch_size: int = 100
    concurrency: int = 4
    authorization_env: str | None = None


@dataclass(frozen=True, kw_only=True)
class TokenConfig:
    scopes: tuple[Scope, ...]
    queues: tuple[str, ...] = ("*",)
    secret_env: str | None = None
    sha256: str | None = None


@dataclass(frozen=True, kw_only=True)
class Tls:
    cert_file: Path
    key_file: Path


@dataclass(frozen=True, kw_only=True)
class Limits:
    connections: int = 4096
    idle_ms: int = 75_000


@dataclass(frozen=True, kw_only=True)
class Config:
    data: Path | None = None
    store: str | None = field(default=None, repr=False)
    store_env: str | None = None
    listen: tuple[Address, ...] = ()
    log_level: LogLevel = "info"
    auto_create_queues: bool = True
    allow_plain_http: bool = False
    tls: Tls | None = None
    limits: Limits = Limits()
    tokens: Mapping[str, TokenConfig] = field(default_factory=dict)
    defaults: Policy = field(default_factory=Policy)
    queues: Mapping[str, Policy] = field(default_factory=dict)
    gateways: Mapping[str, GatewayConfig] = field(default_factory=dict)
    webhooks: Mapping[str, WebhookConfig] = field(default_factory=dict)
    storage: Sizes = field(default_factory=Sizes)
    start_paused: bool = False
    """From `serve --paused`, and not from the file."""

    @property
    def is_cluster(self) -> bool:
        return bool(self.store or self.store_env)

    def policy(self, queue: str) -> Policy:
        return self.queues.get(queue, self.defaults)
