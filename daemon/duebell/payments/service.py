"""The dispatchers and timed reconciliations that a config asks the daemon for."""

import hashlib
import os
import pkgutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import cast

import anyio

from duebell.client.bell import Bell
from duebell.config import Config, GatewayConfig
from duebell.engine.clock import SystemClock
from duebell.errors import ConfigError
from duebell.logs import log
from duebell.payments.dispatcher import check_queue, dispatch
from duebell.payments.gateway import Gateway
from duebell.payments.reconciliation import reconcile
from duebell.payments.stripe import StripeGateway
from duebell_storage.tasks import task_group

_METHODS = ("key_window", "send", "refund", "look_up", "list")
_MOST_NOTICES = 1000


@contextmanager
def open_gateway(queue: str, config: GatewayConfig) -> Iterator[Gateway]:
    path = f"queues.{queue}.gateway"
    options = dict(config.options)
    if config.base_url is not None:
        options["base_url"] = config.base_url
    if config.api_key_env is not None:
        if not (api_key := os.environ.get(config.api_key_env, "").strip()):
            raise ConfigError(f"{path}.api_key_env: the environment has no {config.api_key_env}")
        options["api_key"] = api_key
    try:
        gateway = (StripeGateway if config.kind == "stripe" else pkgutil.resolve_name(config.kind))(**options)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise ConfigError(f"{path}: cannot make {config.kind}: {error}") from None
    if missing := [name for name in _METHODS if not hasattr(gateway, name)]:
        raise ConfigError(f"{path}.kind: {config.kind} has no {', '.join(missing)}")
    with ExitStack() as stack:
        if isinstance(gateway, AbstractContextManager):
            stack.enter_context(gateway)
        yield cast(Gateway, gateway)


class Payments:
    """Queues whose `gateway` tables are equal share one gateway and its limits."""

    def __init__(self, bell: Bell, config: Config, stack: ExitStack) -> None:
        self._bell = bell
        self._config = config
        sharing: defaultdict[str, list[str]] = defaultdict(list)
        for queue, settings in config.gateways.items():
            sharing[repr(settings)].append(queue)
        self._groups = [
            (stack.enter_context(open_gateway(queues[0], config.gateways[queues[0]])), queues)
            for queues in sharing.values()
        ]

    async def check(self) -> None:
        for gateway, queues in self._groups:
            for queue in queues:
                await check_queue(self._bell.queue(queue), gateway)

    async def run(self) -> None:
        async with task_group() as tasks:
            for gateway, queues in self._groups:
                settings = self._config.gateways[queues[0]]
                run = partial(dispatch, rate_limit=settings.rate_limit, concurrency=settings.concurrency)
                tasks.start_soon(run, gateway, *map(self._bell.queue, queues))
                for queue in queues:
                    if every_ms := self._config.policy(queue).reconcile_every_ms:
                        tasks.start_soon(self._reconcile_for_ever, gateway, queue, every_ms)

    async def _reconcile_for_ever(self, gateway: Gateway, queue: str, every_ms: int) -> None:
        """At the start too, or a daemon that restarts often would never get to it. Periods overlap."""
        while True:
            try:
                await self._reconcile(gateway, queue, 2 * every_ms)
            except Exception as error:
                log.error("cannot reconcile", queue=queue, error=type(error).__name__)
            await anyio.sleep(every_ms / 1000)

    async def _reconcile(self, gateway: Gateway, queue: str, period_ms: int) -> None:
        now_ms = SystemClock().now_ms()
        found = await reconcile(
            self._bell.queue(queue), gateway, from_ms=max(0, now_ms - period_ms), to_ms=now_ms
        )
        left = [finding for finding in found if not finding.mended]
        kinds = Counter(finding.kind for finding in left)
        (log.warning if left else log.info)("reconciled", queue=queue, mended=len(found) - len(left), **kinds)
        if left and (target := self._config.policy(queue).notify_queue):
            await self._bell.queue(target).schedule_many(
                {
                    "id": hashlib.sha256(f"{queue} {finding.id} {finding.kind}".encode()).hexdigest()[:32],
                    "due_ms": now_ms,
                    "if_absent": True,
                    "payload": {
                        "queue": queue,
                        "id": finding.id,
                        "reason": finding.kind,
                        "detail": finding.detail,
                    },
                }
                for finding in left[:_MOST_NOTICES]
            )
