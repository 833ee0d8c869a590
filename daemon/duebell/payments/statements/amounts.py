"""Amounts as people and spreadsheets write them. One that could be read two ways is refused."""

import re

from duebell.errors import InvalidRequest

_AROUND = r"(?:[-+()$€£¥₹\u2212\s]|[A-Za-z]{3}(?![A-Za-z]))*"
_AMOUNT = re.compile(rf"{_AROUND}([0-9](?:[0-9.,'\u2019\s]{{0,30}}[0-9])?){_AROUND}")
_GROUPED = re.compile(r"[0-9]+|[1-9][0-9]{0,2}(?:_[0-9]{2,3})*_[0-9]{3}")


def read_amount(text: str, *, decimals: int, mark: str | None) -> tuple[int, bool]:
    """The amount in minor units, and whether it was written with decimals."""
    whole, fraction = _split(text, mark)
    if fraction[decimals:].strip("0"):
        raise InvalidRequest(f"{text.strip():.40} has more than {decimals} decimals")
    amount = int(whole + fraction[:decimals].ljust(decimals, "0"))
    return -amount if re.search("[-(\u2212]", text) else amount, bool(fraction)


def _split(text: str, mark: str | None) -> tuple[str, str]:
    """The digits before the decimal mark, and after it."""
    match = _AMOUNT.fullmatch(text)
    if match is None and re.search("[0-9][Ee][-+]?[0-9]", text):
        raise InvalidRequest(
            f"{text!r:.40} has an exponent, so a spreadsheet may have rounded it: save it as a plain number"
        )
    if match is None:
        raise InvalidRequest(f"expected a number such as 1,234.50, got {text!r:.40}")
    number = match[1]
    marks = re.findall("[.,]", number)
    if mark is None and marks and marks.count(marks[-1]) == 1:
        if re.fullmatch("[1-9][0-9]{0,2}[.,][0-9]{3}", number):
            raise InvalidRequest(f"{number} could be read two ways: say --decimal . or --decimal ,")
        mark = marks[-1]
    whole, _, fraction = number.partition(mark or "\0")
    if not _GROUPED.fullmatch(re.sub("[^0-9]", "_", whole)) or not re.fullmatch("[0-9]*", fraction):
        raise InvalidRequest(f"the separators in {text!r:.40} fit no way of writing numbers")
    return re.sub("[^0-9]", "", whole), fraction
