"""Setting many deadlines, all or none.

A batch that is small enough is applied in one commit. A larger one is first stored whole, which commits to
it, and is then applied a part at a time, by any daemon and also after a crash. Meanwhile the queue
`is_changing`: its deliveries and most of its calls wait, so that nobody sees half of the batch.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from msgspec.structs import replace

from duebell.engine.core.call import Call
from duebell.engine.core.records import Record, Table
from duebell.engine.core.turn import ALLOWANCE_BYTES, ANSWER_BYTES, Turn
from duebell.engine.features.deadlines import changes
from duebell.engine.features.deadlines.intake import (
    Asked,
    check_limits,
    planning_rows,
    read_deadline,
    reminder_bytes,
)
from duebell.engine.features.deadlines.table import DEADLINES
from duebell.engine.features.intake import check_group
from duebell.errors import InvalidRequest, Unavailable
from duebell.wire import requests
from duebell.wire.derived import DeadlineResult, NewDeadline

_PARTS: Table[list[NewDeadline]] = Table("deadline_parts", list[NewDeadline])
_RESULTS: Table[list[DeadlineResult]] = Table("deadline_results", list[DeadlineResult])

_MOST_ROWS_AT_ONCE = 5000
_DEADLINES_PER_PART = 40
"""Each may have 32 reminders and get 32 others, and its record may be of 256 KiB."""
_RESULTS_KEPT_MS = 3_600_000
"""The caller collects them at once, unless it has gone."""
_REMINDER_WORK = 300


async def set_all(
    call: Call, new: Sequence[NewDeadline], where: str, *, dry_run: bool
) -> list[DeadlineResult]:
    """An error begins with `where`, formatted with the deadline's index."""
    check_limits(new)
    rows = sum(1 + len(deadline.before) for deadline in new)
    asked = await _read(call, new, where)
    is_small = rows <= _MOST_ROWS_AT_ONCE and sum(map(reminder_bytes, new)) <= ALLOWANCE_BYTES
    if not is_small:
        asked.clear()  # Each part is read again when it is applied.
    queue, batch = call.queue, call.actor.random.randbytes(8).hex()
    parts = {f"{batch}-{number:05}": indexes for number, indexes in enumerate(_split(new))}

    async def begin(turn: Turn) -> list[DeadlineResult] | None:
        changes.refuse_once_queue(turn, queue)
        if is_small:
            stored, left_out = await DEADLINES.load_some(turn, queue, [each.id for each in asked])
            if not left_out and len(asked) + len(changes.reminder_ids(asked, stored)) <= _MOST_ROWS_AT_ONCE:
                return await changes.set_all(turn, queue, asked, stored, dry_run=dry_run)
        if not dry_run:
            _PARTS.put(
                turn, queue, [Record(id, 0, [new[i] for i in indexes]) for id, indexes in parts.items()]
            )
            _set_changing(turn, queue, is_changing=True)
        return None

    run = partial(call.run, creates_queue=True, is_dry_run=dry_run)
    if (at_once := await run(begin, can_wait=True, items=rows)) is not None:
        return at_once
    ids, answered = list(parts), list[list[DeadlineResult]]()
    while (done := len(answered)) < len(ids):
        if dry_run:
            part = [new[index] for index in parts[ids[done]]]
            answered.append(await run(partial(_apply, queue=queue, part=part, dry_run=True)))
        else:
            answered += await run(partial(_collect, queue=queue, ids=ids[done:]))
    results = dict(zip(chain.from_iterable(parts.values()), chain.from_iterable(answered), strict=True))
    return [results[index] for index in range(len(new))]


async def apply_next_parts(turn: Turn, queue: str) -> None:
    while not turn.is_full:
        first, _ = await _PARTS.page(turn, queue, requests.Period(limit=1))
        if not first:
            return _set_changing(turn, queue, is_changing=False)
        # Another daemon may apply it between that read and this lock.
        if part := await _PARTS.get(turn, queue, first[0].id):
            results = await _apply(turn, queue=queue, part=part.value, dry_run=False)
            _PARTS.delete(turn, queue, [part.id])
            _RESULTS.put(turn, queue, [Record(part.id, 0, results, turn.now.wall_ms + _RESULTS_KEPT_MS)])
    return None


async def _read(call: Call, new: Sequence[NewDeadline], where: str) -> list[Asked]:
    asked: list[Asked] = []
    pacer = call.pacer(_REMINDER_WORK * sum(map(planning_rows, new)))
    for index, deadline in enumerate(new):
        if pacer.is_due(len(deadline.payload) + _REMINDER_WORK * planning_rows(deadline)) and len(new) > 1:
            await pacer.pause()
        try:
            check_group(call.policy, deadline.group)
            asked.append(read_deadline(deadline, call.policy, call.actor.random))
        except InvalidRequest as error:
            raise type(error)(where.format(index) + str(error)) from None
    return asked


def _split(new: Sequence[NewDeadline]) -> Iterator[list[int]]:
    """The indexes of each part. Mentions of one id stay together if they can, since a dry run stores none."""
    by_id: defaultdict[str, list[int]] = defaultdict(list)
    for index, deadline in enumerate(new):
        by_id[deadline.id].append(index)
    part: list[int] = []
    size = 0
    for indexes in by_id.values():
        for index in indexes:
            part.append(index)
            size += reminder_bytes(new[index])
            most = _DEADLINES_PER_PART * (1 if index == indexes[-1] else 2)
            if len(part) >= most or size >= ANSWER_BYTES:
                yield part
                part, size = [], 0
    if part:
        yield part


async def _apply(turn: Turn, *, queue: str, part: list[NewDeadline], dry_run: bool) -> list[DeadlineResult]:
    asked = [read_deadline(deadline, turn.policy(queue), turn.random) for deadline in part]
    turn.charge(sum(map(planning_rows, part)))
    stored = await DEADLINES.load(turn, queue, [deadline.id for deadline in part])
    return await changes.set_all(turn, queue, asked, stored, dry_run=dry_run)


async def _collect(turn: Turn, *, queue: str, ids: list[str]) -> list[list[DeadlineResult]]:
    """The results of the first of these parts, and of as many more as the turn allows."""
    collected: list[list[DeadlineResult]] = []
    for id in ids:
        if (record := await _RESULTS.get(turn, queue, id)) is None:
            raise Unavailable("the deadlines were set, but their results are no longer known")
        _RESULTS.delete(turn, queue, [id])
        collected.append(record.value)
        if turn.is_full:
            break
    return collected


def _set_changing(turn: Turn, queue: str, *, is_changing: bool) -> None:
    turn.store.stage_queue(queue, replace(turn.store.queues[queue], is_changing=is_changing))
    turn.touched[queue] = None
