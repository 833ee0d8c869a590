"""Reading CSV and TSV files as people and spreadsheets save them."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from duebell.errors import InvalidRequest

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 20


def read_table(
    path: Path, columns: Mapping[str, Collection[str]], needed: Collection[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that is not blank, with its line number. Cells stay text, without the spaces around them.

    `columns` gives the headings that may stand for each name, best first. The header is the first line that
    has all the `needed` ones.
    """
    lines = io.StringIO(_decoded(path), newline="").readlines()
    start, delimiter, headings = _find_header(path, lines, columns, needed)
    places = {}
    for name, spellings in columns.items():
        if heading := next((plain(s) for s in spellings if plain(s) in headings), None):
            if headings.count(heading) > 1:
                raise InvalidRequest(f"{path}, line {start + 1}: two columns are named {heading}")
            places[name] = headings.index(heading)
    rows = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            line, cells = start + 1 + rows.line_num, [cell.strip() for cell in row]
            if any(cells[len(headings) :]):
                raise InvalidRequest(
                    f"{path}, line {line}: has more cells than the header; is one not quoted?"
                )
            if any(cells) and list(map(plain, cells)) != headings:
                cells += [""] * len(headings)
                yield line, {name: cells[place] for name, place in places.items()}
    except csv.Error as error:
        raise InvalidRequest(f"{path}, line {start + 1 + rows.line_num}: {error}") from None


def plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_")


def _decoded(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InvalidRequest(f"cannot read {path}: {error.strerror}") from None
    if data.startswith(b"PK\x03\x04"):
        raise InvalidRequest(f"{path} is a workbook or an archive: save it as CSV")
    is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf_16 else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return text.rstrip("\x1a")


def _find_header(
    path: Path, lines: list[str], columns: Mapping[str, Collection[str]], needed: Collection[str]
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_LINES_ABOVE_HEADER]):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            headings = list(map(plain, cells))
            if all(any(plain(spelling) in headings for spelling in columns[name]) for name in needed):
                return number, delimiter, headings
    wanted = ", ".join(next(iter(columns[name])) for name in needed)
    raise InvalidRequest(f"{path}: found no header with the columns {wanted}; --column names yours")
