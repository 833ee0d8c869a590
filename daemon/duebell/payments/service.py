"""The gateways that a config asks the daemon for."""

import pkgutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import cast

from duebell.config import GatewayConfig, read_secret
from duebell.errors import ConfigError, DuebellError
from duebell.payments.gateway import Gateway
from duebell.payments.stripe import StripeGateway

_METHODS = ("key_window", "send", "refund", "look_up", "list")


@contextmanager
def open_gateway(queue: str, config: GatewayConfig) -> Iterator[Gateway]:
    path = f"queues.{queue}.gateway"
    options = dict(config.options)
    if config.base_url is not None:
        options["base_url"] = config.base_url
    if config.api_key_env is not None:
        options["api_key"] = read_secret(config.api_key_env, f"{path}.api_key_env")
    try:
        gateway = (StripeGateway if config.kind == "stripe" else pkgutil.resolve_name(config.kind))(**options)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise ConfigError(f"{path}: cannot make {config.kind}: {error}") from None
    except DuebellError:
        raise
    except Exception as error:
        raise ConfigError(f"{path}: {config.kind} raised {type(error).__name__}") from None
    if missing := [name for name in _METHODS if not hasattr(gateway, name)]:
        raise ConfigError(f"{path}.kind: {config.kind} has no {', '.join(missing)}")
    with ExitStack() as stack:
        if isinstance(gateway, AbstractContextManager):
            stack.enter_context(gateway)
        yield cast(Gateway, gateway)
