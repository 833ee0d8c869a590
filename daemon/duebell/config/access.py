"""The `tokens`, `tls` and `limits` tables."""

import re
from pathlib import Path

from duebell.config.keys import SECRET_NAME, SPAN, Positive, Text, read_keys, read_path
from duebell.config.settings import Limits, Tls, TokenConfig
from duebell.errors import ConfigError
from duebell.wire.names import NAME_RULE, is_name
from duebell.wire.operations import Scope

OWNER = "owner"
"""The name of the daemon's own token."""


def read_token(name: str, table: object) -> TokenConfig:
    path = f"tokens.{name}."
    if not is_name(name) or name == OWNER:
        raise ConfigError(f"tokens.{name}: a token's name is {NAME_RULE}, and not {OWNER}")
    values = read_keys(
        table, path, "scopes", scopes=[Scope], queues=[Text], secret_env=SECRET_NAME, sha256=Text
    )
    token = TokenConfig(**values)
    if (token.secret_env is None) == (token.sha256 is None):
        raise ConfigError(f"{path}secret_env: give exactly one of secret_env and sha256")
    if token.sha256 is not None and not re.fullmatch("[0-9A-Fa-f]{64}", token.sha256):
        raise ConfigError(f"{path}sha256: expected the 64 hex digits of the token's hash")
    if not all(is_name(pattern.replace("*", "x")) for pattern in token.queues):
        raise ConfigError(f'{path}queues: expected names, in which "*" stands for any characters')
    return token


def read_tls(table: object, base: Path) -> Tls:
    values = read_keys(table, "tls.", "cert_file", "key_file", cert_file=Text, key_file=Text)
    return Tls(**{key: read_path(text, f"tls.{key}", base) for key, text in values.items()})


def read_limits(table: object) -> Limits:
    return Limits(**read_keys(table, "limits.", connections=Positive, idle=SPAN))
