"""The gateways and timed reconciliations that a config asks the daemon for."""

import hashlib
import pkgutil
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import cast

import anyio

from duebell.client.bell import Bell
from duebell.config import GatewayConfig, read_secret
from duebell.engine.clock import SystemClock
from duebell.errors import ConfigError, DuebellError
from duebell.logs import log
from duebell.payments.gateway import Gateway
from duebell.payments.reconciliation import reconcile
from duebell.payments.stripe import StripeGateway
from duebell.wire.payments import Finding

_METHODS = ("key_window", "send", "refund", "look_up", "list")
_MOST_NOTICES = 1000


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


async def reconcile_for_ever(
    bell: Bell, gateway: Gateway, queue: str, every_ms: int, notify_queue: str | None
) -> None:
    """At the start too, or a daemon that restarts often would never get to it. Periods overlap."""
    while True:
        try:
            now_ms = SystemClock().now_ms()
            found = await reconcile(
                bell.queue(queue), gateway, from_ms=max(0, now_ms - 2 * every_ms), to_ms=now_ms
            )
            left = [finding for finding in found if not finding.mended]
            kinds = Counter(finding.kind for finding in left)
            (log.warning if left else log.info)(
                "reconciled", queue=queue, mended=len(found) - len(left), **kinds
            )
            if left and notify_queue:
                notices = (_notice(queue, finding, now_ms) for finding in left[:_MOST_NOTICES])
                await bell.queue(notify_queue).schedule_many(notices)
        except Exception as error:
            log.error("cannot reconcile", queue=queue, error=type(error).__name__)
        await anyio.sleep(every_ms / 1000)


def _notice(queue: str, finding: Finding, now_ms: int) -> dict[str, object]:
    id = hashlib.sha256(f"{queue} {finding.id} {finding.kind}".encode()).hexdigest()[:32]
    payload = {"queue": queue, "id": finding.id, "reason": finding.kind, "detail": finding.detail}
    return {"id": id, "due_ms": now_ms, "if_absent": True, "payload": payload}
