"""The HTTP side of a webhook."""

import ssl
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy

import anyio
import httpx2
import msgspec

from duebell.config import WebhookConfig
from duebell.errors import ConfigError
from duebell.webhooks.replies import Reply, read_refusal, read_success
from duebell.webhooks.signing import message_id, signed_headers
from duebell.wire.answers import Leased

MAX_REPLY_BYTES = 2**20

_FIELDS = [name for name in Leased.__struct_fields__ if name not in ("lease", "payload_json")]
_HEADERS = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "Duebell"}
_KEEP_ALIVE_S = 1
"""Less than servers allow, so that none closes a connection just as a request sets out."""


class Receiver:
    def __init__(self, http: httpx2.AsyncClient, config: WebhookConfig, keys: Sequence[bytes]) -> None:
        self._http = http
        self._url = httpx2.URL(config.url)
        self._timeout_s = config.timeout_ms / 1000
        self._keys = keys

    async def is_listening(self) -> bool:
        """Finding this out costs no event an attempt."""
        port = self._url.port or (443 if self._url.scheme == "https" else 80)
        try:
            with anyio.fail_after(self._timeout_s):
                await (await anyio.connect_tcp(self._url.host, port)).aclose()
        except OSError:
            return False
        return True

    async def post(self, events: Sequence[Leased]) -> Reply:
        body = msgspec.json.encode({"queue": events[0].queue, "events": list(map(_shown, events))})
        id = message_id(event.idempotency_key for event in events)
        headers = signed_headers(self._keys, id, int(time.time()), body)
        try:
            with anyio.fail_after(self._timeout_s):
                async with self._http.stream("POST", self._url, content=body, headers=headers) as response:
                    return await _read(response, {event.id for event in events})
        except TimeoutError:
            return Reply("no_reply", f"the receiver did not answer within {self._timeout_s:g} s")
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            return Reply("unreachable", f"cannot connect to the receiver: {_cause(error)}")
        except Exception as error:  # Whatever a receiver sends, it fails only its own batch.
            return Reply("no_reply", f"the receiver's answer broke off: {type(error).__name__}")


def check_url(url: str, place: str) -> None:
    try:
        httpx2.URL(url)
    except (httpx2.InvalidURL, ValueError):
        raise ConfigError(f"{place}: its host or port is not valid") from None


@asynccontextmanager
async def open_receiver(config: WebhookConfig, keys: Sequence[bytes]) -> AsyncIterator[Receiver]:
    limits = httpx2.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_S)
    # An environment's proxy is not used: the config alone says where events go.
    http = httpx2.AsyncClient(
        headers=_HEADERS,
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        verify=ssl.create_default_context(),
        limits=limits,
        timeout=httpx2.Timeout(None, connect=config.timeout_ms / 2000),  # So that it is known not to be sent.
        trust_env=False,
    )
    try:
        yield Receiver(http, config, keys)
    finally:
        with anyio.CancelScope(shield=True):
            await http.aclose()


def _shown(event: Leased) -> dict[str, object]:
    fields = {name: value for name in _FIELDS if (value := getattr(event, name)) is not None}
    return fields | {"payload": event.payload_json}


async def _read(response: httpx2.Response, ids: set[str]) -> Reply:
    if not response.is_success:
        return read_refusal(response.status_code, response.headers.get("retry-after", ""), time.time())
    if response.headers.get("content-encoding", "identity").lower() != "identity":
        return Reply("bad_reply", "the reply is compressed, though the request did not allow that")
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            return Reply("bad_reply", "the reply is over the limit of 1 MiB")
    return read_success(bytes(body), ids)


def _cause(error: BaseException) -> str:
    while (
        inner := error.exceptions[0]
        if isinstance(error, BaseExceptionGroup)
        else error.__cause__ or error.__context__
    ):
        error = inner
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    return "nothing is listening there" if isinstance(error, ConnectionRefusedError) else type(error).__name__
