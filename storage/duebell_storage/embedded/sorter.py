"""Sorts more rows than memory holds."""

import heapq
import marshal
import os
from collections.abc import Iterator
from itertools import chain
from typing import IO

from duebell_storage.embedded.rows import Row

_ROWS_PER_BLOCK = 128


class Sorter:
    """Writes sorted runs to a scratch file, and merges them holding one block of each."""

    def __init__(self, scratch: IO[bytes], *, run_rows: int) -> None:
        self._scratch = scratch
        self._run_rows = run_rows
        self._rows: list[Row] = []
        self._runs: list[tuple[int, int]] = []
        self._weight, self._heaviest = 0, 1
        self.count = 0

    def add(self, row: Row, *, weight: int = 1) -> None:
        """A large row should weigh as much as the usual ones that would take its room."""
        self._weight += weight
        self._heaviest = max(self._heaviest, weight)
        self._rows.append(row)
        self.count += 1
        if self._weight >= self._run_rows:
            self._write_run()

    def sorted(self) -> Iterator[Row]:
        self._write_run()
        self._scratch.flush()
        return heapq.merge(*(chain.from_iterable(self._read_run(*run)) for run in self._runs))

    def _write_run(self) -> None:
        rows, self._rows = sorted(self._rows), []
        start = self._scratch.tell()
        per_block = max(1, _ROWS_PER_BLOCK // self._heaviest)
        self._weight, self._heaviest = 0, 1
        for first in range(0, len(rows), per_block):
            block = marshal.dumps(rows[first : first + per_block], 2)
            self._scratch.write(len(block).to_bytes(4) + block)
        self._runs.append((start, self._scratch.tell()))

    def _read_run(self, offset: int, end: int) -> Iterator[list[Row]]:
        descriptor = self._scratch.fileno()
        while offset < end:
            size = int.from_bytes(os.pread(descriptor, 4, offset))
            yield marshal.loads(os.pread(descriptor, size, offset + 4))
            offset += 4 + size
