"""The secrets with which a webhook's requests prove where they come from."""

from dataclasses import dataclass

from duebell.config import WebhookConfig, read_secret
from duebell.errors import ConfigError
from duebell.webhooks.signing import read_keys


@dataclass(frozen=True, repr=False)
class Credentials:
    keys: tuple[bytes, ...]
    authorization: str | None


def read_credentials(config: WebhookConfig, place: str) -> Credentials:
    keys = read_keys(config.secret_env, f"{place}.secret_env")
    if (name := config.authorization_env) is None:
        return Credentials(keys, None)
    authorization = read_secret(name, f"{place}.authorization_env")
    if not (authorization.isascii() and authorization.isprintable()):
        raise ConfigError(
            f'{place}.authorization_env: {name} must hold one line of ASCII, such as "Bearer TOKEN"'
        )
    return Credentials(keys, authorization)
