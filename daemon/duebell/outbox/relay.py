"""Moving rows to Duebell.

A row is deleted only after Duebell has answered, so none is lost. Its number goes along as the revision,
so one that is sent again changes nothing.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Self

import msgspec
from msgspec import Raw

from duebell.client.blocking import SyncBell
from duebell.errors import Forbidden, InvalidRequest, NotFound, Unavailable
from duebell.logs import log
from duebell.outbox.writing import checked_table
from duebell.wire.answers import Outcome, Result
from duebell_storage.outbox import DEFAULT_TABLE, OutboxReader, Row
from duebell_storage.protocol import StoreError

_POLL_S = 0.1
_RETRY_PAUSE_S = 1
_REFUSALS = {
    Outcome.CONFLICT: "conflict: the once queue has used this id",
    Outcome.TOO_LATE: "too_late: the event had passed the gate",
}


class Relay:
    """`database` is an SQLite file, or a postgresql:// URL. Use it in a `with` block, from one thread."""

    def __init__(
        self, database: str | os.PathLike[str], bell: SyncBell, *, table: str = DEFAULT_TABLE
    ) -> None:
        self.moved = self.refused = 0
        self._bell = bell
        self._reader = OutboxReader(os.fspath(database), checked_table(table))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def drain(self) -> None:
        """Move all that is there."""
        while self._step():
            pass

    def run(self, stop: threading.Event) -> None:
        """Until `stop` is set. It waits for a database or a daemon that is away."""
        is_waiting = False
        while not stop.is_set():
            try:
                pause_s, is_waiting = 0 if self._step() else _POLL_S, False
            except Unavailable as error:
                if not is_waiting:
                    log.warning("the relay waits", cause=str(error))
                pause_s, is_waiting = _RETRY_PAUSE_S, True
            stop.wait(pause_s)

    def _step(self) -> bool:
        with _as_unavailable():
            rows = self._reader.next_rows()
        by_queue: defaultdict[str, list[Row]] = defaultdict(list)
        for row in rows:
            by_queue[row.queue].append(row)
        errors: dict[int, str] = {}
        for queued in by_queue.values():
            for _, run in groupby(queued, lambda row: row.number if row.event is None else None):
                errors |= self._send(list(run))
        with _as_unavailable():
            self._reader.finish([row.number for row in rows if row.number not in errors], errors)
        if errors:
            log.error("Duebell refused rows; they stay in the outbox with their errors", count=len(errors))
        self.moved += len(rows) - len(errors)
        self.refused += len(errors)
        return bool(rows)

    def _send(self, rows: list[Row]) -> dict[int, str]:
        """One cancel, or schedules of one queue. Returns the errors, by row."""
        try:
            queue = self._bell.queue(rows[0].queue)
            if rows[0].event is None:
                results = [Result(rows[0].id, queue.cancel(rows[0].id, revision=rows[0].number))]
            else:
                results = queue.schedule_many(map(_fields, rows))
        except (NotFound, Forbidden) as error:
            return {row.number: str(error) for row in rows}
        except (InvalidRequest, msgspec.DecodeError) as error:
            if len(rows) == 1:
                return {rows[0].number: str(error).removeprefix("events[0].")}
            return self._send(rows[: len(rows) // 2]) | self._send(rows[len(rows) // 2 :])
        if results[0].outcome is Outcome.FINISHED and queue.status().once:
            return {rows[0].number: "finished: the event was done before its cancel"}
        pairs = zip(rows, map(_refusal, results), strict=True)
        return {row.number: refusal for row, refusal in pairs if refusal}


def _refusal(result: Result) -> str | None:
    if result.outcome is Outcome.EXISTS and result.warning:
        return f"exists: {result.warning}"
    return _REFUSALS.get(result.outcome)


def _fields(row: Row) -> dict[str, object]:
    fields = msgspec.json.decode(row.event or "", type=dict[str, Raw])
    return {**fields, "id": row.id, "revision": row.number, "if_changed": True}


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise Unavailable(str(error)) from None
