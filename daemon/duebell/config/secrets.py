"""Where the secrets that a config names come from."""

import os
from pathlib import Path

from duebell.errors import ConfigError


class MissingSecret(ConfigError):
    pass


def find_secret(name: str) -> str | None:
    """From the environment, or else from systemd's credential of that name."""
    if secret := os.environ.get(name, "").strip():
        return secret
    if not (folder := os.environ.get("CREDENTIALS_DIRECTORY")):
        return None
    try:
        return Path(folder, name).read_text("utf-8-sig", errors="replace").strip() or None
    except FileNotFoundError:
        return None
    except OSError as error:
        # systemd 252 shows them to the daemon, and not to the check that comes before a reload.
        raise MissingSecret(f"cannot read the credential {name}: {error.strerror}") from None


def read_secret(name: str, key: str) -> str:
    """`key` is the place in the config that names it."""
    if (secret := find_secret(name)) is None:
        raise MissingSecret(f"{key}: the environment has no {name}, and there is no such credential")
    return secret
