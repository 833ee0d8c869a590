"""Reading request bodies within a fixed amount of memory."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import anyio
from starlette.requests import Request

from duebell.errors import NotStarted
from duebell.wire.reading import check_request_size
from duebell.wire.requests import MAX_REQUEST_BYTES

_SMALL_BYTES = 8 * 2**10
"""Bodies up to this size are bounded by the number of calls that may wait."""
_MOST_WAITING = 128
_ALLOWANCE_BYTES = MAX_REQUEST_BYTES * 3 // 2
"""More than one request can take, so that a stalled upload leaves room for others."""
_GROWTH = 4
"""Small events take this many times their size once they are decoded."""
_UPLOAD_S = 60
_SILENCE_S = 5
_TOO_SLOW = f"the body took over {_UPLOAD_S} s to arrive, or stalled for {_SILENCE_S} s"


class Allowance:
    """Bytes of large requests that may be in the daemon at once. Callers wait their turn, unread."""

    def __init__(self) -> None:
        self._free = _ALLOWANCE_BYTES
        self._turnstile = anyio.Lock(fast_acquire=True)
        self._freed = anyio.Event()

    @asynccontextmanager
    async def hold(self, size: int) -> AsyncIterator[None]:
        if self._turnstile.statistics().tasks_waiting >= _MOST_WAITING:
            raise NotStarted("too many calls are waiting: send fewer at once, and try again")
        async with self._turnstile:
            while self._free < size:
                self._freed = anyio.Event()
                await self._freed.wait()
            self._free -= size
        try:
            yield
        finally:
            self._free += size
            self._freed.set()


async def read_body(request: Request, allowance: Allowance, until: AsyncExitStack) -> bytes:
    """A large body counts against `allowance` until the stack closes."""
    declared = int(request.headers.get("content-length", 0))
    check_request_size(declared)
    chunks, pieces, size = request.stream(), [], 0
    with anyio.move_on_after(_SILENCE_S) as silence:
        async for chunk in chunks:
            pieces.append(chunk)
            size += len(chunk)
            if size > _SMALL_BYTES:
                break
        else:
            return b"".join(pieces)
    if silence.cancelled_caught:
        raise NotStarted(_TOO_SLOW)
    until.push_async_callback(chunks.aclose)
    share = min(_GROWTH * declared, MAX_REQUEST_BYTES) or MAX_REQUEST_BYTES
    await until.enter_async_context(allowance.hold(share))
    with anyio.move_on_after(_UPLOAD_S), anyio.move_on_after(_SILENCE_S) as silence:
        async for chunk in chunks:
            pieces.append(chunk)
            size += len(chunk)
            check_request_size(size)
            silence.deadline = anyio.current_time() + _SILENCE_S
        return b"".join(pieces)
    raise NotStarted(_TOO_SLOW)
