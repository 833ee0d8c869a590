"""The TOML config. Every mistake is reported with its key. docs/config.md describes the keys."""

from duebell.config.loading import load_config, read_address
from duebell.config.secrets import read_secret
from duebell.config.settings import Address, Config, GatewayConfig, LogLevel, Tls, TokenConfig, WebhookConfig

__all__ = [
    "Address",
    "Config",
    "GatewayConfig",
    "LogLevel",
    "Tls",
    "TokenConfig",
    "WebhookConfig",
    "load_config",
    "read_address",
    "read_secret",
]
