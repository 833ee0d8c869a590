"""Reading a whole store to see that it is sound. Each check raises a `StoreError` that names the damage."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import anyio

from duebell_storage.embedded import checksums
from duebell_storage.embedded.copies import TableFile, read_table_file, require_store, sparing_older_format
from duebell_storage.embedded.disk import Disk
from duebell_storage.embedded.files import TABLE_FILE, FolderInUse, locked, open_files
from duebell_storage.embedded.schema import QueueRow, existing
from duebell_storage.protocol import StoreError
from duebell_storage.records import MINUTE_MS, STATE_CODE, Event, State

_MOST_FAULTS = 100

_MISCOUNTED_MINUTES = f"""
    SELECT minute FROM (
        SELECT due_ms / {MINUTE_MS} AS minute, count(*) AS events FROM events
        WHERE queue = :queue AND state = 0 GROUP BY 1
        UNION ALL SELECT minute, -events FROM minutes WHERE queue = :queue
    ) GROUP BY 1 HAVING sum(events) != 0"""
_HAS_TAG = "SELECT count(*) FROM tags WHERE (queue, tag, state, due_ms, id) = (?, ?, ?, ?, ?)"
_HAS_ID = "SELECT count(*) FROM ids WHERE (queue, id, due_ms) = (?, ?, ?)"


def check_folder(folder: Path) -> tuple[dict[str, QueueRow], bool]:
    """The queues, and whether the journal was read too: it is not while a daemon uses the folder."""

    async def replay(opened: Path) -> dict[str, QueueRow]:
        async with open_files(opened, None) as (journal, table):
            disk = Disk(journal, table, fold_bytes=0)
            await disk.recover()
            return existing(disk.queues)

    require_store(folder)
    with suppress(FolderInUse), locked(folder), sparing_older_format(folder) as opened:
        queues = anyio.run(replay, opened)
        check_table(opened / TABLE_FILE, live=True)
        return queues, True
    return check_table(folder / TABLE_FILE, live=True), False


def check_table(path: Path, *, live: bool = False) -> dict[str, QueueRow]:
    with read_table_file(path, live=live) as table:
        faults: list[str] = []
        try:
            faults.extend(islice(_faults(table), _MOST_FAULTS + 1))
        except sqlite3.DatabaseError as error:
            if not faults:
                raise
            faults.append(f"the rest cannot be read: {error}")
        if faults:
            faults[_MOST_FAULTS:] = ["and more"] * (len(faults) > _MOST_FAULTS)
            lines = "".join(f"\n  {fault}" for fault in faults)
            raise StoreError(f"{path} is damaged. `duebell repair` saves all that is sound.{lines}")
        return table.queues


def _faults(table: TableFile) -> Iterator[str]:
    run = table.database.execute
    report = run("SELECT CAST(integrity_check AS BLOB) FROM pragma_integrity_check(10)")
    yield from (checksums.readable(b" ".join(line.split())) for (line,) in report if line != b"ok")
    rows: Counter[str] = Counter(events=0, ids=0, tags=0)
    unreadable = 0
    for name, queue in table.queues.items():
        counts: Counter[State] = Counter()
        for row in table.rows(queue.number):
            if (event := checksums.sound_event(queue.number, row)) is None:
                unreadable += 1
                yield f"event {checksums.readable(row[2])} of queue {name} cannot be read"
                continue
            if not _is_indexed(table, queue.number, event):
                yield f"event {event.id} of queue {name} disagrees with its index"
            if table.whole(event) is None:
                yield f"event {event.id} of queue {name} lacks a part: its payload or result cannot be read"
            counts[event.state] += 1
            rows["tags"] += len(event.all_tags())
        if unreadable:
            continue  # The totals would only say the same again.
        if counts != +Counter(queue.counts):
            yield f"queue {name} has {counts.total():,} events, and its counts say otherwise"
        if any(run(_MISCOUNTED_MINUTES, {"queue": queue.number})):
            yield f"queue {name} has other due times than its forecast says"
        rows.update(events=counts.total(), ids=counts.total())
    for name, count in () if unreadable else rows.items():
        if run(f"SELECT count(*) FROM {name}").fetchone()[0] != count:
            yield f"the table {name} has rows that belong to no event"


def _is_indexed(table: TableFile, queue: int, event: Event) -> bool:
    run, place = table.database.execute, (STATE_CODE[event.state], event.due_ms, event.id)
    entries = [run(_HAS_TAG, (queue, tag, *place)) for tag in event.all_tags()]
    return all(entry.fetchone()[0] for entry in (*entries, run(_HAS_ID, (queue, event.id, event.due_ms))))
