"""The daemon's life: recover, listen, serve and reload until a signal, stop."""

import gc
import math
import resource
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import anyio

from duebell.client.background import background
from duebell.client.bell import Bell
from duebell.client.embedded import EmbeddedBackend
from duebell.config import Config
from duebell.discovery import announce
from duebell.engine import Engine, open_engine
from duebell.errors import ConfigError, DuebellError, Unavailable
from duebell.logs import log, set_level
from duebell.server import systemd
from duebell.server.access import load_owner_token, read_tokens
from duebell.server.app import Routes
from duebell.server.connections import HttpServer
from duebell.server.listeners import Listener, open_listeners
from duebell.server.starting import EarlyServers
from duebell.server.tls import Certificate, new_context
from duebell.server.workers import Workers, plan_workers
from duebell_storage.records import State
from duebell_storage.tasks import task_group

_STATUS_EVERY_S = 5
_LOG_PROGRESS_EVERY_S = 10
_SIGNAL_WAIT_S = 0.005
_ALWAYS_SHOWN = (State.SCHEDULED, State.LEASED, State.DEAD)
_FIXED_KEYS = ("data", "store", "store_env", "listen", "storage", "allow_plain_http")

OnReady = Callable[[Sequence[str], Path | None], None]
"""Is given the daemon's URLs, and its token file if it uses one."""
Companion = Callable[[Bell], Coroutine[Any, Any, None]]
"""Runs beside the daemon, on its engine."""


def serve(
    data: Path,
    config: Config,
    read_again: Callable[[], Config],
    on_ready: OnReady,
    *,
    companion: Companion | None = None,
) -> None:
    """Run the daemon until SIGTERM or SIGINT."""
    _tune_process()
    anyio.run(_serve, data, config, read_again, on_ready, companion, backend_options={"use_uvloop": True})


def _tune_process() -> None:
    # SQLite's threads wait this long for the GIL after each call; the default is 5 ms.
    sys.setswitchinterval(0.001)
    # Records hold no cycles, so frequent collections would find nothing.
    gc.freeze()
    gc.set_threshold(50_000)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))


async def _serve(
    data: Path,
    config: Config,
    read_again: Callable[[], Config],
    on_ready: OnReady,
    companion: Companion | None,
) -> None:
    with (
        anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals,
        ExitStack() as gateways,
        ExitStack() as sockets,
        systemd.Starting() as starting,
        suppress(_StoppedEarly),
    ):
        plan = plan_workers(config, gateways)
        start = _Start(starting, signals)
        # On the embedded store nothing is bound until the data folder is ours, and no wait is for others.
        listeners = open_listeners(config, sockets) if config.is_cluster else []
        early = EarlyServers(listeners, config, lambda: starting.status)
        async with (
            early.running(),
            open_engine(data, config, on_progress=start.note) as engine,
            background() as own_tasks,
        ):
            await early.stop()
            with ExitStack() as stack:
                stack.enter_context(sockets.pop_all())
                daemon = _Daemon(engine, data, listeners or open_listeners(config, stack), stack)
                async with task_group() as serving:
                    for server, listener in zip(daemon.servers, daemon.listeners, strict=True):
                        serving.start_soon(server.serve, [listener.socket])
                    async with task_group() as working:
                        workers = Workers(engine, working, own_tasks)
                        workers.change_to(plan, gateways)
                        start.end()
                        await daemon.say_ready(on_ready)
                        working.start_soon(daemon.update_systemd_status)
                        if companion is not None:
                            working.start_soon(companion, Bell(EmbeddedBackend(engine), own_tasks))
                        await daemon.handle_signals(signals, workers, read_again)
                        working.cancel_scope.cancel()
                    await daemon.stop_serving()
    log.info("stopped")


class _StoppedEarly(Exception):
    pass


class _Start:
    """Reports on a long start, and lets a signal end it between two steps."""

    def __init__(self, starting: systemd.Starting, signals: AsyncIterator[signal.Signals]) -> None:
        self._starting, self._signals = starting, signals
        self._log_at = -math.inf
        self._must_reload = False

    async def note(self, doing: str) -> None:
        self._starting.status = doing
        if time.monotonic() >= self._log_at:
            self._log_at = time.monotonic() + _LOG_PROGRESS_EVERY_S
            log.info("starting", doing=doing)
        with anyio.move_on_after(_SIGNAL_WAIT_S):
            if (received := await anext(self._signals)) != signal.SIGHUP:
                log.info("stopping; the next start goes on from here", signal=received.name)
                raise _StoppedEarly
            self._must_reload = True

    def end(self) -> None:
        self._starting.end()
        if self._must_reload:
            signal.raise_signal(signal.SIGHUP)


class _Daemon:
    def __init__(self, engine: Engine, data: Path, listeners: list[Listener], stack: ExitStack) -> None:
        config = engine.config
        self.listeners = listeners
        self._engine, self._data = engine, data
        self._urls = [listener.url for listener in self.listeners]
        has_tcp = any(listener.is_tcp for listener in self.listeners)
        self._token: str | None = None
        self._token_file: Path | None = None
        if has_tcp:
            self._token, self._token_file = load_owner_token(data)
        self._certificate = config.tls and Certificate(config.tls)
        self._routes = Routes(engine, data, read_tokens(config, self._token))
        tls = self._certificate.listening if self._certificate else None
        self.servers = [
            HttpServer(
                self._routes.app(is_tcp=x.is_tcp),
                lambda: engine.config.limits,
                tls if x.is_tcp else None,
                has_peers=engine.daemons is not None,
            )
            for x in self.listeners
        ]
        stack.enter_context(announce(self._urls, self._token_file))

    async def say_ready(self, on_ready: OnReady) -> None:
        place = {"store": "PostgreSQL"} if self._engine.config.is_cluster else {"data": str(self._data)}
        log.info("serving", urls=self._urls, **place)
        systemd.notify("READY=1", await self._status_line())
        self._engine.on_heartbeat(systemd.Watchdog().feed)
        on_ready(self._urls, self._token_file)

    async def update_systemd_status(self) -> None:
        while systemd.is_listening():
            await anyio.sleep(_STATUS_EVERY_S)
            systemd.notify(await self._status_line())

    async def handle_signals(
        self, signals: AsyncIterator[signal.Signals], workers: Workers, read_again: Callable[[], Config]
    ) -> None:
        """Reload the config on each SIGHUP, and return on any other signal."""
        while (received := await anext(signals)) == signal.SIGHUP:
            systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
            try:
                await self._reload(read_again(), workers)
                self._routes.rejection = None
                log.info("reloaded the config")
            except Exception as error:
                # Only our own messages are known to quote no secret.
                self._routes.rejection = cause = (
                    str(error) if isinstance(error, DuebellError) else type(error).__name__
                )
                log.error("rejected the new config; the old one stays", cause=cause)
            systemd.notify("READY=1", await self._status_line())
        log.info("stopping", signal=received.name)
        systemd.notify("STOPPING=1")

    async def stop_serving(self) -> None:
        self._engine.drain()
        async with task_group() as stopping:
            for server in self.servers:
                stopping.start_soon(server.stop)
        # A call goes on when its connection is cut, and the servers wait for it.
        self._engine.refuse_calls()

    async def _reload(self, config: Config, workers: Workers) -> None:
        """Do every step that can fail first, so that a rejected config changes nothing."""
        old = self._engine.config
        changed = [key for key in _FIXED_KEYS if getattr(config, key) != getattr(old, key)]
        if changed or bool(config.tls) != bool(old.tls):
            raise ConfigError(f"{', '.join(changed or ['tls'])}: this change needs a restart")
        tokens, context = read_tokens(config, self._token), config.tls and new_context(config.tls)
        with ExitStack() as gateways:
            plan = plan_workers(config, gateways)
            try:
                await self._engine.reconfigure(config)
            except Unavailable:
                if self._engine.config is not config:
                    raise
            workers.change_to(plan, gateways)
        if self._certificate and context:
            self._certificate.latest = context
        if not self._routes.tokens.callers.items() <= tokens.callers.items():
            self._engine.end_subscriptions()  # Each must show its token again.
        self._routes.tokens = tokens
        set_level(config.log_level)

    async def _status_line(self) -> str:
        line = self._engine.trouble
        if not line:
            try:
                totals = await self._engine.totals(*_ALWAYS_SHOWN, State.IN_DOUBT)
                shown = [state for state, count in totals.items() if count or state in _ALWAYS_SHOWN]
                line = ", ".join(f"{totals[state]:,} {state.replace('_', ' ')}" for state in shown)
            except Unavailable as error:
                line = str(error)
        rejection = self._routes.rejection
        return f"STATUS={line}" + (f"; the new config was rejected: {rejection}" if rejection else "")
