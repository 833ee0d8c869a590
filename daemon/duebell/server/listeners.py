"""The sockets that the daemon listens on."""

import os
import socket
from contextlib import ExitStack
from dataclasses import dataclass, replace
from ipaddress import ip_address
from pathlib import Path

from duebell.config import Address, Config
from duebell.errors import ConfigError
from duebell.server.systemd import passed_sockets

BACKLOG = 2048

_DEFAULT_ADDRESS = ("127.0.0.1", 7368)
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Listener:
    socket: socket.socket
    url: str
    """How a client on this machine reaches it."""
    is_tcp: bool
    is_passed: bool = False
    """It came from systemd."""


def open_listeners(config: Config, stack: ExitStack) -> list[Listener]:
    """Those that systemd passed, and those of the config that are not among them."""
    sockets = [stack.enter_context(passed) for passed in passed_sockets()]
    passed = [_address_of(bound) for bound in sockets]
    for address in config.listen or (() if passed else (_DEFAULT_ADDRESS,)):
        if address not in passed:
            sockets.append(_bind(address, stack))
    return [replace(_listener(bound, config), is_passed=n < len(passed)) for n, bound in enumerate(sockets)]


def _address_of(bound: socket.socket) -> Address:
    name = bound.getsockname()
    return Path(os.fsdecode(name)) if bound.family == socket.AF_UNIX else (name[0], name[1])


def _listener(bound: socket.socket, config: Config) -> Listener:
    address = _address_of(bound)
    if isinstance(address, Path):
        if not isinstance(bound.getsockname(), str):
            raise ConfigError("listen: an abstract socket has no file mode, and so would let anyone in")
        return Listener(bound, f"unix:{address.absolute()}", False)
    host, port = address
    if not (config.tls or config.allow_plain_http or ip_address(host).is_loopback):
        raise ConfigError(
            f"listen: {host} can be reached from other machines, and tokens would travel in the clear: "
            "set up [tls], or set allow_plain_http = true (--allow-plain-http)"
        )
    host = _LOOPBACK_OF.get(host, host)
    authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return Listener(bound, f"{'https' if config.tls else 'http'}://{authority}", True)


def _bind(address: Address, stack: ExitStack) -> socket.socket:
    try:
        if isinstance(address, Path):
            return _bind_unix(address, stack)
        family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        return stack.enter_context(socket.create_server(address, family=family, backlog=BACKLOG))
    except OSError as error:
        shown = f"unix:{address}" if isinstance(address, Path) else f"{address[0]}:{address[1]}"
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
        raise ConfigError(f"cannot listen on {shown}: {cause}; --listen sets the address") from None


def _bind_unix(path: Path, stack: ExitStack) -> socket.socket:
    if path.is_socket() and not _is_answered(path):
        path.unlink()
    bound = stack.enter_context(socket.socket(socket.AF_UNIX))
    bound.bind(str(path))
    stack.callback(path.unlink, missing_ok=True)
    # The umask says whether the group may connect. Others never may, and nobody can before `listen`.
    path.chmod(path.stat().st_mode & 0o660)
    bound.listen(BACKLOG)
    return bound


def _is_answered(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            return False
    return True
