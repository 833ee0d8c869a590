"""The part of the table file that each start reads whole: the fold's number, the clocks and the queues."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from duebell_storage.embedded.checksums import matches, readable
from duebell_storage.embedded.schema import QueueRow
from duebell_storage.protocol import StoreError
from duebell_storage.records import ClockReading

_QUEUE = msgspec.json.Decoder(QueueRow)
_READING: msgspec.json.Decoder[ClockReading | None] = msgspec.json.Decoder(ClockReading | None)


class Summary(NamedTuple):
    folded: int
    """The number of the last journal entry that was folded. The rest is as of then."""
    reading: ClockReading | None
    queues: dict[str, QueueRow]


def summary_sql(checksum: str = "checksum") -> str:
    """As hexadecimal, damaged text cannot spoil the JSON around it."""
    return f"""
        SELECT CAST(folded AS INTEGER), CAST(reading AS BLOB), CAST({checksum} AS INTEGER), (
            SELECT json_group_array(json_array(hex(name), hex(record), CAST({checksum} AS INTEGER)))
            FROM queues
        ) FROM store"""


def read_summary(path: Path, rows: Sequence[Any]) -> Summary:
    what = "its clocks"
    try:
        [(folded, reading, stored, queue_rows)] = rows
        summary = Summary(folded, _READING.decode(_verified(reading, folded, stored)), {})
        for name_hex, record_hex, stored in msgspec.json.decode(queue_rows):
            name, record = bytes.fromhex(name_hex), bytes.fromhex(record_hex)
            what = f"the settings of queue {readable(name)}"
            summary.queues[name.decode()] = _QUEUE.decode(_verified(record, name.decode(), stored))
    except (ValueError, TypeError) as error:
        raise StoreError(f"{path} is damaged: {what} cannot be read. Restore a backup") from error
    return summary


def _verified(data: bytes, place: int | str, stored: int) -> bytes:
    if not matches(data, place, stored):
        raise ValueError("wrong checksum")
    return data
