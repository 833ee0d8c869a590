"""The daemon's life: recover, listen, serve until a signal, stop."""

import gc
import resource
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import anyio
import uvicorn
from starlette.types import ASGIApp

from duebell.client.background import background
from duebell.client.bell import Bell
from duebell.client.embedded import EmbeddedBackend
from duebell.config import Config
from duebell.discovery import announce
from duebell.engine import open_engine
from duebell.logs import log
from duebell.payments.service import Payments
from duebell.server.app import Routes
from duebell.server.listeners import BACKLOG, listening
from duebell.server.systemd import notify
from duebell.server.token import load_token
from duebell_storage.tasks import task_group

_GRACE_S = 3
_KEEP_ALIVE_S = 75

OnReady = Callable[[Sequence[str], Path | None], None]
"""Is given the daemon's URLs, and its token file if it uses one."""


def serve(data: Path, config: Config, on_ready: OnReady) -> None:
    """Return after SIGTERM or SIGINT."""
    _tune_process()
    anyio.run(_serve, data, config, on_ready, backend_options={"use_uvloop": True})


def _tune_process() -> None:
    # SQLite's threads wait this long for the GIL after each call; the default is 5 ms.
    sys.setswitchinterval(0.001)
    # Records hold no cycles, so frequent collections would find nothing.
    gc.freeze()
    gc.set_threshold(50_000)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 16_384)), hard))


async def _serve(data: Path, config: Config, on_ready: OnReady) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with open_engine(data, config) as engine, background() as own_tasks:
            with ExitStack() as stack:
                payments = Payments(Bell(EmbeddedBackend(engine), own_tasks), config, stack)
                await payments.check()
                listeners = [stack.enter_context(listening(address)) for address in config.listen]
                token, token_file = (
                    load_token(data) if any(x.needs_token for x in listeners) else (None, None)
                )
                urls = [listener.url for listener in listeners]
                stack.enter_context(announce(urls, token_file))
                routes = Routes(engine)
                servers = [_Server(routes.app(token=token if x.needs_token else None)) for x in listeners]
                async with task_group() as tasks:
                    for server, listener in zip(servers, listeners, strict=True):
                        tasks.start_soon(server.serve, [listener.socket])
                    log.info("serving", urls=urls, data=str(data))
                    notify("READY=1", f"STATUS=Serving on {', '.join(urls)}")
                    on_ready(urls, token_file)

                    async with task_group() as dispatchers:
                        dispatchers.start_soon(payments.run)
                        received = await anext(signals)
                        log.info("stopping", signal=received.name)
                        notify("STOPPING=1")
                        dispatchers.cancel_scope.cancel()
                    engine.drain()
                    for server in servers:
                        tasks.start_soon(server.stop)
    log.info("stopped")


class _Server(uvicorn.Server):
    """uvicorn, told when to stop: it would otherwise take the signals, and wake ten times a second."""

    def __init__(self, app: ASGIApp) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                http="httptools",
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                backlog=BACKLOG,
                timeout_keep_alive=_KEEP_ALIVE_S,
            )
        )
        self._asked_to_stop = anyio.Event()
        self._has_stopped = anyio.Event()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._has_stopped.set()

    async def main_loop(self) -> None:
        await self._asked_to_stop.wait()

    async def stop(self) -> None:
        """Let calls finish, and then cut off whoever neither reads nor finishes sending."""
        self._asked_to_stop.set()
        with anyio.move_on_after(_GRACE_S):
            await self._has_stopped.wait()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
