"""The sockets that the daemon listens on."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from duebell.config import Address
from duebell.errors import ConfigError

BACKLOG = 2048

_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Listener:
    socket: socket.socket
    url: str
    """How a client on this machine reaches it."""
    needs_token: bool


@contextmanager
def listening(address: Address) -> Iterator[Listener]:
    with ExitStack() as stack:
        try:
            listener = _unix(address, stack) if isinstance(address, Path) else _tcp(*address, stack)
        except OSError as error:
            shown = f"unix:{address}" if isinstance(address, Path) else f"{address[0]}:{address[1]}"
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
            raise ConfigError(f"cannot listen on {shown}: {cause}; --listen sets the address") from None
        yield listener


def _tcp(host: str, port: int, stack: ExitStack) -> Listener:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    bound = stack.enter_context(socket.create_server((host, port), family=family, backlog=BACKLOG))
    host, port = bound.getsockname()[:2]
    host = _LOOPBACK_OF.get(host, host)
    return Listener(bound, f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}", True)


def _unix(path: Path, stack: ExitStack) -> Listener:
    if path.is_socket() and not _is_answered(path):
        path.unlink()
    bound = stack.enter_context(socket.socket(socket.AF_UNIX))
    bound.bind(str(path))
    stack.callback(path.unlink, missing_ok=True)
    # The umask says whether the group may connect. Others never may, and nobody can before `listen`.
    path.chmod(path.stat().st_mode & 0o660)
    bound.listen(BACKLOG)
    return Listener(bound, f"unix:{path.absolute()}", False)


def _is_answered(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            return False
    return True
