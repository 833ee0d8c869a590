"""A note, outside the journal, of how far the journal has got.

SQLite takes a WAL that is missing or cut short for one that a crash interrupted, and says nothing. The mark
is written after each commit and never synced, so it may lag, and is never ahead.
"""

import os
import re
from contextlib import suppress
from pathlib import Path


class Mark:
    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self._descriptor = descriptor
        found = re.fullmatch(rb"([0-9]{20}) ([0-9a-f]{32}) \1\n", os.pread(descriptor, 128, 0))
        self.number, self._store = (int(found[1]), found[2]) if found else (0, b"")
        """What the file held when it was opened. A half-written mark is ignored."""

    def bind(self, store_id: str) -> None:
        """Ignore a mark that another store has left in this folder."""
        if self._store != store_id.encode():
            self.number, self._store = 0, store_id.encode()

    def set(self, number: int) -> None:
        with suppress(OSError):
            os.pwrite(self._descriptor, b"%020d %b %020d\n" % (number, self._store, number), 0)
