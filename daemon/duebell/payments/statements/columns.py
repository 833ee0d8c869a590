"""Which of a statement's columns holds what."""

import shlex
from collections.abc import Iterator, Mapping

from duebell.errors import InvalidRequest
from duebell.payments.statements.words import STATUSES, UNPAID, Meaning, word_of
from duebell.tables import Lines, Table, plain


def _from_metadata(key: str) -> tuple[str, ...]:
    """As Stripe heads a key of the metadata, in its exports and in its itemized reports."""
    return (
        key,
        f"{key} (metadata)",
        *(f"{kind}_metadata[{key}]" for kind in ("payment", "transfer", "refund")),
    )


COLUMNS = {
    "id": (*_from_metadata("duebell_id"), "event_id", "job_id", "id", "merchant reference", "invoice number"),
    "amount": ("amount", "gross", "gross credit (gc)", "main amount"),
    "currency": ("currency", "ccy", "gross currency", "main currency"),
    "queue": _from_metadata("duebell_queue"),
    "status": ("status", "transaction status", "payment status"),
    "type": ("reporting_category", "record type", "journal type", "transaction type", "type"),
    "reference": ("reference", "gateway_id", "psp reference", "source_id", "transaction id"),
    "debit": ("gross debit (gc)",),
    "refunded": ("amount refunded", "refunded amount", "amount reversed"),
    "captured": ("captured",),
    "dispute": ("dispute status",),
}
NEEDED = ("id", "amount", "currency")

_ITEMIZED = {
    f"{kind} {name}": (f"{kind}_metadata[duebell_{name}]",)
    for kind in ("refund", "transfer")
    for name in ("id", "queue")
}
_STATUS_IN_A_HEADING = {"status", "state", "result", "outcome", "statut", "état", "estado", "stato"}
_OF_AN_ADDRESS = {"address", "billing", "shipping", "province", "city", "zip", "postcode"}
_OF_SOMETHING_ELSE = _OF_AN_ADDRESS | {"avs", "cvc", "cvv", "customer", "payer", "counterparty"}


class Layout:
    """`named` has the user's headings, where "" says that the file has no such column.

    With `may_lack`, the headings were given for two files at once, so this one may have the usual heading.
    """

    def __init__(self, lines: Lines, named: Mapping[str, str], *, may_lack: bool) -> None:
        columns = {
            name: (named[name], *usual) if name in named else usual
            for name, usual in (COLUMNS | _ITEMIZED).items()
            if named.get(name) != ""
        }
        try:
            self._table = Table(lines, iter(lines), columns, *([name] for name in NEEDED))
        except InvalidRequest as error:
            given = ", ".join(f"{name}={named[name]}" for name in NEEDED if name in named)
            raise InvalidRequest(f"{error} (--column gave {given})" if given else str(error)) from None
        headings, plains = self._table.headings, list(map(plain, self._table.headings))
        found = {name for name, heading in named.items() if heading and plain(heading) in plains}
        self.lacking = [name for name, heading in named.items() if heading and name not in found]
        if self.lacking and not may_lack:
            raise InvalidRequest(
                f"{lines.name}: there is no column {named[self.lacking[0]]}, which --column "
                f"{self.lacking[0]} names; the headings are {', '.join(map(repr, headings)):.1000}"
            )
        places = self._table.places
        taken = {places[name] for name in found}
        places = {
            name: place
            for name, place in places.items()
            if name in found or name in NEEDED or place not in taken
        }
        self._places = places
        self.headings = {name: headings[place] for name, place in places.items()}
        # Adyen's type column, named as the status, still holds the types of fees and payouts.
        is_renamed = "status" in places and places["status"] == self._table.places.get("type")
        if is_renamed:
            places["type"] = places.pop("status")
        self.is_type_the_status = "status" not in places and (
            is_renamed or "type" in found or not {"psp_reference", "reporting_category"}.isdisjoint(plains)
        )
        self._is_itemized = "id" not in found and plains[places["id"]].endswith("_metadata_duebell_id")
        may_hide_status = "status" not in places and named.get("status") != ""
        self._unused = [p for p in range(len(headings)) if may_hide_status and p not in places.values()]
        self._like_a_status = {p for p in self._unused if _is_like_a_status(plains[p], plains)}

    def __iter__(self) -> Iterator[tuple[int, dict[str, str], list[str]]]:
        """Each row's line, its cells by name, and all its cells."""
        for line, cells in self._table:
            row = {name: cells[place] for name, place in self._places.items()}
            if self._is_itemized:
                _take_own_metadata(row)
            yield line, row, cells

    def refuse_a_hidden_status(self, cells: list[str]) -> None:
        """For a line that would count as paid only because the file has no status column that is known."""
        for place in self._unused:
            cell = cells[place]
            if cell.casefold() in UNPAID or (
                cell and place in self._like_a_status and STATUSES.get(word_of(cell)) is not Meaning.SUCCEEDED
            ):
                heading = self._table.headings[place]
                raise InvalidRequest(
                    f"the column {heading!r:.60} has {cell!r:.30}, which may be a status: if so, say "
                    f"--column {shlex.quote(f'status={plain(heading)}'):.80}, and if not, --column status="
                )


def _take_own_metadata(row: dict[str, str]) -> None:
    """Stripe repeats a charge's metadata on the lines of its refunds and transfers, beside their own."""
    is_transfer = word_of(row.get("type", "")).startswith("transfer")
    if is_transfer or row.get("refund id"):
        kind = "transfer" if is_transfer else "refund"
        row["id"] = row.get(f"{kind} id", "")
        if "queue" in row and (f"{kind} queue" in row or not row["id"]):
            row["queue"] = row.get(f"{kind} queue", "")


def _is_like_a_status(heading: str, headings: list[str]) -> bool:
    words = set(heading.split("_"))
    if heading == "state" and not _OF_AN_ADDRESS.isdisjoint(headings):
        return False
    has_status = heading.endswith("status") or not words.isdisjoint(_STATUS_IN_A_HEADING)
    return has_status and words.isdisjoint(_OF_SOMETHING_ELSE)
