"""The bearer token that callers on TCP must show."""

import os
import re
import secrets
from pathlib import Path

from duebell.errors import ConfigError

_TOKEN = re.compile(r"[!-~]+")


def load_token(data: Path) -> tuple[str, Path | None]:
    """The token from the environment; or else the data folder's, which is made on first use, and its file."""
    if token := os.environ.get("DUEBELL_TOKEN"):
        return _checked(token, "DUEBELL_TOKEN"), None
    path = data / "token"
    try:
        if not path.exists():
            _write_new_token(path)
        return _checked(path.read_text("utf-8-sig", errors="replace"), str(path)), path
    except OSError as error:
        raise ConfigError(f"cannot use the token file {path}: {error.strerror}") from None


def _write_new_token(path: Path) -> None:
    draft = path.with_suffix(".new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        print(secrets.token_hex(24), file=file, flush=True)
        os.fsync(file)
    draft.replace(path)


def _checked(text: str, source: str) -> str:
    if not _TOKEN.fullmatch(token := text.strip()):
        raise ConfigError(f"{source}: a token is one or more printable ASCII characters, with no spaces")
    return token
