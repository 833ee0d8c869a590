"""A gateway's statement or a company's ledger, from a CSV file. An ambiguous amount is refused."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from duebell.currencies import decimals_of
from duebell.errors import InvalidRequest
from duebell.payments.gateway import Record
from duebell.tables import TOTALS, Columns, Table, open_lines, plain

COLUMNS = {
    "id": ("duebell_id", "duebell_id (metadata)", "event_id", "job_id", "id"),
    "amount": ("amount", "gross"),
    "currency": ("currency", "ccy"),
    "queue": ("duebell_queue", "duebell_queue (metadata)"),
    "status": ("status",),
    "reference": ("reference", "gateway_id"),
}

_REVERSED = ("refunded", "reversed")
_STATUSES: dict[str, Literal["succeeded", "pending", "declined"]] = {
    **dict.fromkeys(
        ("succeeded", "success", "paid", "settled", "completed", "captured", *_REVERSED), "succeeded"
    ),
    **dict.fromkeys(("pending", "processing", "in_transit"), "pending"),
    **dict.fromkeys(("declined", "failed", "canceled", "cancelled", "returned"), "declined"),
}
_AROUND = r"(?:[-+()$€£¥₹\u2212\s]|[A-Za-z]{3}(?![A-Za-z]))*"
_AMOUNT = re.compile(rf"{_AROUND}([0-9](?:[0-9.,'\u2019\s]{{0,30}}[0-9])?){_AROUND}")
_GROUPED = re.compile(r"[0-9]+|[1-9][0-9]{0,2}(?:_[0-9]{2,3})*_[0-9]{3}")


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """What settles a file that is ambiguous."""

    columns: Mapping[str, str] = field(default_factory=dict)
    decimal: Literal[".", ","] | None = None
    units: Literal["major", "minor"] | None = None
    encoding: str | None = None
    is_ledger: bool = False


def read_statement(path: Path, dialect: Dialect, queue: str | None = None) -> list[Record]:
    """Money that went back is negative. If the file says which queue a line is of, others' are left out."""
    columns = {
        name: (dialect.columns[name], *usual) if name in dialect.columns else usual
        for name, usual in COLUMNS.items()
    }
    records, bare_line, has_decimals = [], None, False
    for line, row in _rows(path, columns, dialect):
        if not row["currency"] and plain(row["id"]) in TOTALS:
            continue
        if row.get("queue", queue) != queue:
            continue
        try:
            currency = row["currency"].lower()
            if not re.fullmatch("[a-z]{3}", currency):
                raise InvalidRequest(f"currency: expected three letters, got {row['currency']!r:.30}")
            decimals = 0 if dialect.units == "minor" else decimals_of(currency)
            whole, fraction = _split(row["amount"], dialect.decimal)
            if fraction[decimals:].strip("0"):
                raise InvalidRequest(f"amount: {row['amount']} has more than {decimals} decimals")
            status = _STATUSES.get(plain(row.get("status", "succeeded")))
            if status is None:
                raise InvalidRequest(f"status: {row['status']!r:.30} is none of {', '.join(_STATUSES)}")
        except InvalidRequest as error:
            raise InvalidRequest(f"{path}, line {line}: {error}") from None
        has_decimals |= bool(fraction)
        bare_line = bare_line or (line if decimals else None)
        amount = int(whole + fraction[:decimals].ljust(decimals, "0"))
        if re.search("[-(\u2212]", row["amount"]) or plain(row.get("status", "")) in _REVERSED:
            amount = -amount
        id, reference = row["id"] or f"(line {line})", row.get("reference") or f"line {line}"
        records.append(Record(id=id, amount=amount, currency=currency, status=status, reference=reference))
    if bare_line and not has_decimals and dialect.units is None:
        raise InvalidRequest(
            f"{path}, line {bare_line}: no amount has decimals, so 1999 could be 19.99 or 1999.00: "
            "say which with --units minor or --units major"
        )
    return records


def _rows(path: Path, columns: Columns, dialect: Dialect) -> Iterator[tuple[int, dict[str, str]]]:
    with open_lines(path, dialect.encoding) as lines:
        table = Table(lines, iter(lines), columns, ["id"], ["amount"], ["currency"])
        # Without its statuses, every declined line would count as paid.
        if "status" in dialect.columns and "status" not in table.places and not dialect.is_ledger:
            raise InvalidRequest(f"{path}: there is no column {dialect.columns['status']}")
        for line, cells in table:
            yield line, {name: cells[place] for name, place in table.places.items()}


def _split(text: str, decimal: str | None) -> tuple[str, str]:
    """The digits before the decimal mark, and after it."""
    match = _AMOUNT.fullmatch(text)
    if match is None:
        raise InvalidRequest(f"amount: expected a number such as 1,234.50, got {text!r:.40}")
    number = match[1]
    marks = re.findall("[.,]", number)
    if decimal is None and marks and marks.count(marks[-1]) == 1:
        if re.fullmatch("[1-9][0-9]{0,2}[.,][0-9]{3}", number):
            raise InvalidRequest(f"amount: {number} could be read two ways: say --decimal . or --decimal ,")
        decimal = marks[-1]
    whole, _, fraction = number.partition(decimal or "\0")
    if not _GROUPED.fullmatch(re.sub("[^0-9]", "_", whole)) or not re.fullmatch("[0-9]*", fraction):
        raise InvalidRequest(f"amount: the separators in {text!r:.40} fit no way of writing numbers")
    return re.sub("[^0-9]", "", whole), fraction
