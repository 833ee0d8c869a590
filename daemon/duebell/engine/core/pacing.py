"""Letting the actor run while a handler checks a large request, since they share one event loop."""

import anyio

_BYTES_PER_PAUSE = 250_000
_PAUSE_S = 0.004
"""A turn needs many passes of the loop, so yielding for just one pass would not be enough."""


class Pacer:
    def __init__(self) -> None:
        self._size = 0

    def is_due(self, size: int) -> bool:
        """Count the work of checking this many bytes, and say whether it is time to `pause`."""
        self._size += size
        return self._size >= _BYTES_PER_PAUSE

    async def pause(self) -> None:
        self._size = 0
        await anyio.sleep(_PAUSE_S)
