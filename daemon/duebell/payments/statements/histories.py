"""A statement may have several lines about one payment. This leaves a record for each movement of money."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from duebell.payments.gateway import Record
from duebell.payments.statements.words import EARLY_STAGES, LAST_STAGES, Meaning

_UNDOES = {Meaning.REFUND_FAILED: False, Meaning.CHARGEBACK_REVERSED: True}
"""For each, whether what it undoes is a chargeback."""


@dataclass(slots=True, kw_only=True, eq=False)
class Line:
    number: int
    record: Record
    meaning: Meaning
    word: str
    """What the meaning was read from."""
    reference: str
    """The gateway's, or "" if the file gives none."""
    is_restated: bool
    """It is the payment's own line, and is negative only since its status says that the money went back."""


def combine(lines: list[Line], skipped: Counter[str]) -> list[Line]:
    """The order of the lines decides nothing, since exports are sorted either way."""
    histories: defaultdict[Hashable, list[Line]] = defaultdict(list)
    for line in lines:
        if line.meaning not in _UNDOES:
            histories[_payment_of(line)].append(line)
    latest = [line for history in histories.values() for line in _latest(history)]
    undoing = [line for line in lines if line.meaning in _UNDOES]
    skipped["an earlier stage of a payment"] += len(lines) - len(undoing) - len(latest)
    _count_refunds_once(latest)
    kept = _undo(latest, undoing)
    skipped["money that went back and was returned"] += len(latest) + len(undoing) - len(kept)
    return sorted(kept, key=lambda line: line.number)


def _payment_of(line: Line) -> Hashable:
    record = line.record
    if line.reference and record.amount >= 0:  # Less may be captured than was authorised.
        return record.id, line.reference
    return record.id, line.reference, record.amount, record.currency


def _latest(history: list[Line]) -> Iterator[Line]:
    """Each line stands for one line of every stage before it. Two lines of a stage are two payments."""
    stages: defaultdict[int, list[Line]] = defaultdict(list)
    for line in history:
        stages[_stage_of(line)].append(line)
    later = 0
    for stage in sorted(stages, reverse=True):
        to_drop = later
        for line in stages[stage]:
            # Without a reference, a pending line beside a paid one may well be a second charge.
            is_early = line.word in EARLY_STAGES or (line.reference and line.meaning is Meaning.PENDING)
            if to_drop and is_early:
                to_drop -= 1
            else:
                later += 1
                yield line


def _stage_of(line: Line) -> int:
    usual = {"pending": 0, "declined": 1, "succeeded": 2}[line.record.status]
    return EARLY_STAGES.get(line.word, LAST_STAGES.get(line.word, usual))


def _count_refunds_once(lines: list[Line]) -> None:
    """PayPal marks a payment as refunded, and also gives the refund a line."""
    paid = {line.record.id for line in lines if line.record.amount > 0 and line.record.status != "declined"}
    for line in lines:
        line.is_restated &= line.record.id not in paid  # Beside the payment's line, it is the refund's.
    with_a_line = {
        line.record.id
        for line in lines
        if line.record.amount < 0 and not line.is_restated and line.record.status != "declined"
    }
    for line in lines:
        if line.record.id in with_a_line:
            if line.is_restated:
                line.record = replace(line.record, amount=-line.record.amount)
            if line.meaning is Meaning.PARTLY_REFUNDED:
                line.meaning = Meaning.SUCCEEDED


def _undo(lines: list[Line], undoing: list[Line]) -> list[Line]:
    """A failed refund stays as a declined one. A chargeback that was reversed leaves nothing."""
    went_back: defaultdict[Hashable, list[Line]] = defaultdict(list)
    for line in lines:
        if line.record.amount < 0 and line.record.status != "declined":
            went_back[_movement(line.record), line.meaning is Meaning.CHARGEBACK].append(line)
    undone = set()
    for line in undoing:
        if matches := went_back[_movement(line.record), _UNDOES[line.meaning]]:
            match = matches.pop()
            if match.is_restated:
                match.record = replace(match.record, amount=-match.record.amount)
            else:
                undone.add(match)
    failed = [line for line in undoing if line.meaning is Meaning.REFUND_FAILED]
    return [line for line in lines if line not in undone] + failed


def _movement(record: Record) -> Hashable:
    return record.id, record.amount, record.currency
