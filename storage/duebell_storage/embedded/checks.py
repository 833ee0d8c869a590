"""Reading a whole store to see that it is sound. Each check raises a `StoreError` that names the damage."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec

from duebell_storage.documents import referenced_numbers
from duebell_storage.embedded.copies import TableFile, read_table_file, require_store
from duebell_storage.embedded.disk import Disk
from duebell_storage.embedded.files import TABLE_FILE, FolderInUse, locked, open_files
from duebell_storage.embedded.schema import QueueRow
from duebell_storage.protocol import StoreError
from duebell_storage.records import MINUTE_MS, STATE_CODE, TIMER_OF, Event, State

_ROWS = """
    SELECT state, events.due_ms, id, timer_ms, ids.due_ms, record
    FROM events LEFT JOIN ids USING (queue, id) WHERE queue = ?"""
_MISCOUNTED_MINUTES = f"""
    SELECT minute FROM (
        SELECT due_ms / {MINUTE_MS} AS minute, count(*) AS events FROM events
        WHERE queue = :queue AND state = 0 GROUP BY 1
        UNION ALL SELECT minute, -events FROM minutes WHERE queue = :queue
    ) GROUP BY 1 HAVING sum(events) != 0"""
_HAS_TAG = "SELECT count(*) FROM tags WHERE (queue, tag, state, due_ms, id) = (?, ?, ?, ?, ?)"
_HAS_DOCUMENT = "SELECT count(*) FROM documents WHERE number = ?"


def check_folder(folder: Path) -> tuple[dict[str, QueueRow], bool]:
    """The queues, and whether the journal was read too: it is not while a daemon uses the folder."""

    async def replay() -> dict[str, QueueRow]:
        async with open_files(folder, None) as (journal, table):
            disk = Disk(journal, table, fold_bytes=0)
            await disk.recover()
            return disk.queues

    require_store(folder)
    with suppress(FolderInUse), locked(folder):
        queues = anyio.run(replay)
        check_table(folder / TABLE_FILE, live=True)
        return queues, True
    return check_table(folder / TABLE_FILE, live=True), False


def check_table(path: Path, *, live: bool = False) -> dict[str, QueueRow]:
    with read_table_file(path, live=live) as table:
        if fault := next(_faults(table), None):
            raise StoreError(f"{path} is damaged: {fault}")
        return table.queues


def _faults(table: TableFile) -> Iterator[str]:
    run, decode = table.database.execute, msgspec.json.Decoder(Event).decode
    yield from (" ".join(line.split()) for (line,) in run("PRAGMA integrity_check(1)") if line != "ok")
    rows: Counter[str] = Counter(events=0, ids=0, tags=0)
    for name, queue in table.queues.items():
        counts: Counter[State] = Counter()
        for *columns, record in run(_ROWS, (queue.number,)):
            event = decode(record)
            place = STATE_CODE[event.state], event.due_ms, event.id
            timer_ms = 0 if event.state is State.SCHEDULED else TIMER_OF[event.state](event)
            parts = [run(_HAS_TAG, (queue.number, tag, *place)) for tag in event.all_tags()]
            parts += [run(_HAS_DOCUMENT, (number,)) for number in referenced_numbers(event)]
            if columns != [*place, timer_ms, event.due_ms] or not all(part.fetchone()[0] for part in parts):
                yield f"event {event.id} of queue {name} disagrees with its index, or lacks a part"
            counts[event.state] += 1
            rows["tags"] += len(event.all_tags())
        if counts != +Counter(queue.counts):
            yield f"queue {name} has {counts.total():,} events, and its counts say otherwise"
        if any(run(_MISCOUNTED_MINUTES, {"queue": queue.number})):
            yield f"queue {name} has other due times than its forecast says"
        rows.update(events=counts.total(), ids=counts.total())
    for name, count in rows.items():
        if run(f"SELECT count(*) FROM {name}").fetchone()[0] != count:
            yield f"the table {name} has rows that belong to no event"
