"""Following the ledger from a cursor."""

import shutil
from contextlib import AsyncExitStack
from pathlib import Path

import anyio
import pytest

from duebell.engine.clock import ManualClock
from tests.formats import make
from tests.support.engine import START_MS, ids, open_bell
from tests.support.payments import ORDER


async def pay(queue, id):
    await queue.schedule(id, due_ms=0, payload=ORDER)
    held = await queue.claim(1)
    await held.begin()
    await held.ack()


@pytest.mark.both_stores
async def test_next_gives_exactly_what_came_since_whatever_the_ids_and_the_clock(queue, clock):
    cursor = (await queue.ledger()).next
    for id, step_ms in (("m", 0), ("a", 0), ("z", -60_000), ("b", 60_001)):
        clock.wall_ms += step_ms
        await pay(queue, id)
        page = await queue.ledger(cursor=cursor)
        assert ([(e.id, e.at_ms) for e in page.entries], page.cursor) == ([(id, clock.wall_ms)], None)
        empty = await queue.ledger(cursor=(cursor := page.next))
        assert (empty.entries, empty.next) == ([], cursor)
    first = await queue.ledger(limit=3)
    assert (ids(first.entries), ids((await queue.ledger(cursor=first.next)).entries)) == (list("maz"), ["b"])
    for from_ms, to_ms, expected in (
        (0, START_MS - 1, "z"),
        (START_MS, START_MS, "ma"),
        (START_MS + 1, None, "b"),
    ):
        assert ids((await queue.ledger(from_ms=from_ms, to_ms=to_ms)).entries) == list(expected)


async def test_next_after_a_period_leads_to_the_entries_that_follow_the_period(bell, queue):
    for id in "abc":
        await pay(queue, id)
        await bell.advance("1s")
    page = await queue.ledger(to_ms=START_MS)
    assert (ids(page.entries), ids((await queue.ledger(cursor=page.next)).entries)) == (["a"], ["b", "c"])


async def test_a_ledger_of_format_1_can_be_followed_with_the_clock_behind_it(tmp_path):
    folder = shutil.copytree(Path(make.__file__).with_name("1"), tmp_path / "data")
    async with open_bell(folder, ManualClock(START_MS - 5000), make.CONFIG) as bell:
        page = await bell.queue("pay").ledger()
        await pay(bell.queue("pay"), "a")
        assert ids(page.entries) == ["journal-done", "table-done"]
        assert ids((await bell.queue("pay").ledger(cursor=page.next)).entries) == ["a"]


async def test_a_reader_misses_and_repeats_nothing_while_several_daemons_pay(postgres, tmp_path, config):
    config, seen, total = config | {"store": postgres.new_database()}, [], 90

    async def pay_all(queue):
        while held := await queue.claim(1):
            await held.begin()
            await held.ack()

    async with AsyncExitStack() as stack:
        clocks = [ManualClock(START_MS + skew_ms) for skew_ms in (0, 40, -40, 0)]
        reader, *payers = [
            (await stack.enter_async_context(open_bell(tmp_path, clock, config))).queue("q")
            for clock in clocks
        ]
        await reader.schedule_many({"id": f"p{n}", "due_ms": 0, "payload": ORDER} for n in range(total))
        async with anyio.create_task_group() as tasks:
            for payer in payers:
                tasks.start_soon(pay_all, payer)
            cursor, is_over = None, False
            while not is_over:
                is_over = (await reader.status()).counts["done"] == total
                page = await reader.ledger(cursor=cursor)
                seen, cursor = seen + ids(page.entries), page.next
    assert sorted(seen) == sorted(f"p{n}" for n in range(total))
