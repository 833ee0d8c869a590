"""Standard Webhooks signatures, scheme `v1`."""

import base64
import hashlib
import hmac
from collections.abc import Iterable, Sequence

from duebell.config import read_secret
from duebell.errors import ConfigError

_SHORTEST_KEY = 24


def read_keys(names: Iterable[str], place: str) -> tuple[bytes, ...]:
    keys = []
    for name in names:
        text = read_secret(name, place).removeprefix("whsec_").rstrip("=")
        try:
            keys.append(base64.b64decode(text + "=" * (-len(text) % 4), validate=True))
        except ValueError:
            keys.append(b"")
        if len(keys[-1]) < _SHORTEST_KEY:
            raise ConfigError(
                f"{place}: {name} must hold {_SHORTEST_KEY} or more random bytes in base64: "
                'make it with echo "whsec_$(openssl rand -base64 32)"'
            )
    return tuple(keys)


def message_id(idempotency_keys: Iterable[str]) -> str:
    """The same whenever the same events are sent together."""
    return "msg_" + hashlib.sha256(" ".join(sorted(idempotency_keys)).encode()).hexdigest()[:32]


def signed_headers(keys: Sequence[bytes], id: str, now_s: int, body: bytes) -> dict[str, str]:
    """One signature for each key, so that a receiver can change over at a time of its own."""
    content = f"{id}.{now_s}.".encode() + body
    signatures = (base64.b64encode(hmac.digest(key, content, "sha256")).decode() for key in keys)
    return {
        "webhook-id": id,
        "webhook-timestamp": str(now_s),
        "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
    }
