"""What commands print. Text that users stored is shown as text: never as markup or terminal codes."""

import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec
from cyclopts import Parameter
from msgspec import Raw

from duebell.wire.reading import one_line

Json = Annotated[bool, Parameter(name="--json", help="Print JSON, one value to a line.")]

_SHORT_CHARACTERS = 60


def json_line(value: object) -> bytes:
    return one_line(msgspec.json.encode(value)) + b"\n"


def print_json(*values: object) -> None:
    sys.stdout.buffer.write(b"".join(map(json_line, values)))
    sys.stdout.buffer.flush()


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns are never cut to fit the terminal, since a cut id is a wrong id."""
    lines = [[heading.upper() for heading in headings]] if headings else []
    lines += [[_printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        text = "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()
        print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
    sys.stdout.flush()


def text_of(json: Raw) -> str:
    return one_line(bytes(json)).decode()


def shortened(text: str) -> str:
    return text if len(text) <= _SHORT_CHARACTERS else f"{text[: _SHORT_CHARACTERS - 3]}..."


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
