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
        self.count = 0

    def add(self, row: Row) -> None:
        self._rows.append(row)
        self.count += 1
        if len(self._rows) >= self._run_rows:
            self._write_run()

    def sorted(self) -> Iterator[Row]:
        self._write_run()
        self._scratch.flush()
        return heapq.merge(*(chain.from_iterable(self._read_run(*run)) for run in self._runs))

    def _write_run(self) -> None:
        rows, self._rows = sorted(self._rows), []
        start = self._scratch.tell()
        for first in range(0, len(rows), _ROWS_PER_BLOCK):
            block = marshal.dumps(rows[first : first + _ROWS_PER_BLOCK], 2)
            self._scratch.write(len(block).to_bytes(4) + block)
        self._runs.append((start, self._scratch.tell()))

    def _read_run(self, offset: int, end: int) -> Iterator[list[Row]]:
        descriptor = self._scratch.fileno()
        while offset < end:
            size = int.from_bytes(os.pread(descriptor, 4, offset))
            yield marshal.loads(os.pread(descriptor, size, offset + 4))
            offset += 4 + size
