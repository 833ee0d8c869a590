"""How a client finds the daemon that its user runs on this machine.

A daemon keeps a locked file in the user's state folder that says where it listens. The lock ends with the
process, so a file that a crash left behind misleads nobody.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from duebell.errors import InvalidRequest, Unavailable
from duebell.logs import log

SYSTEM_SOCKET = Path("/run/duebell/duebell.sock")


class _Notice(msgspec.Struct):
    urls: list[str]
    token_file: str | None


def state_folder() -> Path:
    base = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    return Path(base, "duebell")


@contextmanager
def announce(urls: list[str], token_file: Path | None) -> Iterator[None]:
    import fcntl  # Windows has none, and there only clients run.

    folder = state_folder() / "running"
    path = folder / f"{os.getpid()}.json"
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            file = stack.enter_context(path.with_suffix(".new").open("wb", buffering=0))
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(msgspec.json.encode(_Notice(urls, str(token_file.absolute()) if token_file else None)))
            path.with_suffix(".new").replace(path)
            stack.callback(path.unlink, missing_ok=True)
            _running()
        except OSError as error:
            # Usual for a system service, which has no home and is found by its socket.
            log.debug("clients will not find this daemon unaided", cause=str(error))
        yield


def locate(url: str | None, token: str | None) -> tuple[str, str | None]:
    """Fill in what the caller left out: from the environment, and then from a running daemon."""
    url = url or os.environ.get("DUEBELL_URL") or _only_url()
    token = token or os.environ.get("DUEBELL_TOKEN")
    if not token:
        for notice in _running():
            if notice.token_file and url.rstrip("/") in notice.urls:
                with suppress(OSError, UnicodeError):
                    token = Path(notice.token_file).read_text("utf-8-sig")
    return url, token.strip() if token else None


def _only_url() -> str:
    urls = sorted(notice.urls[0] for notice in _running())
    if len(urls) > 1:
        raise InvalidRequest(f"several daemons are running: set DUEBELL_URL to one of {', '.join(urls)}")
    if urls:
        return urls[0]
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    for path in (runtime and Path(runtime, "duebell", SYSTEM_SOCKET.name), SYSTEM_SOCKET):
        if path and os.access(path, os.F_OK):
            return f"unix:{path}"
    raise Unavailable("no daemon is running here: start one with `duebell serve`, or set DUEBELL_URL")


def _running() -> list[_Notice]:
    """The notices of live daemons. Those of dead ones are removed on the way."""
    notices = []
    with suppress(OSError, ImportError):
        import fcntl

        for path in (state_folder() / "running").glob("*.json"):
            with suppress(OSError, msgspec.DecodeError), path.open("rb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    notices.append(msgspec.json.decode(file.read(), type=_Notice))
                else:
                    path.unlink()
    return notices
