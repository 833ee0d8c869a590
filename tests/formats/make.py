"""Makes the sample folder of the current data format: python -m tests.formats.make

Once a format is released, its folder is never made again.
"""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
import msgspec

from duebell.engine.clock import ManualClock
from duebell.payments import Record, reconcile
from duebell_storage.embedded.migrations import FORMAT_VERSION
from tests.support.daemon import DUEBELL
from tests.support.engine import START_MS, open_bell
from tests.support.postgres import Postgres

CONFIG = {
    "defaults": {"backoff": {"jitter": 0}},
    "queues": {
        "work": {},
        "paused": {},
        "pay": {"once": True, "payments": True},
        "orders": {"groups": {"ordered": True, "rate_limit": "5/m"}},
    },
}
ORDER = {"amount": 1999, "currency": "usd", "party": "cus_1"}


async def fill(bell, prefix):
    work, pay = bell.queue("work"), bell.queue("pay")

    async def held(queue, id, payload, *, begun=False):
        await queue.schedule(prefix + id, due_ms=0, payload=payload, tags=[prefix], revision=1)
        [event] = await queue.claim(lease="1h")
        assert not begun or await event.begin() == "ok"
        return event

    await (await held(work, "done", 2**70)).ack("r" * 1500)
    await (await held(work, "dead", "é" * 1500)).fail("oops", permanent=True)
    await (await held(work, "retrying", None)).fail("later", retry_in="2h")
    await held(work, "leased", 1)
    await work.schedule(prefix + "leased", delay="3h", payload="next")
    await work.cancel((await held(work, "cancelled", 1)).id)
    await work.set_deadline(
        prefix + "trial", due_ms=START_MS + 9 * 86_400_000, before=["7d", "1h"], zone="Europe/Berlin"
    )
    await work.set_recurring(prefix + "daily", cron="0 9 * * *", payload=[1])

    await (await held(pay, "done", ORDER, begun=True)).ack({"reference": "pi_1"})
    await (await held(pay, "declined", ORDER, begun=True)).fail("no", cause="declined", retry_in="2h")
    await (await held(pay, "in_doubt", ORDER, begun=True)).fail("silence", cause="unknown")
    await (await held(pay, "settling", ORDER, begun=True)).fail(cause="pending")
    await pay.cancel((await held(pay, "dispatching", ORDER, begun=True)).id)
    await pay.cancel(prefix + "tombstone")
    refund = ORDER | {"kind": "refund", "refunds_event": prefix + "done"}
    await pay.schedule(prefix + "refund", due_ms=START_MS + 86_400_000, payload=refund)
    await reconcile(pay, [Record(id="stray", amount=1, currency="usd")], from_ms=0, to_ms=1)
    await bell.queue("paused").pause()

    orders = bell.queue("orders")
    await orders.schedule_many({"id": prefix + id, "due_ms": 0, "group": prefix} for id in "zyx")
    await (await orders.claim()).fail("later", retry_in="2h")
    await orders.set_group(prefix + "idle", rate_limit="1/s", paused=True)


async def contents(bell):
    """All that the public interface shows of it, as JSON."""
    shown = {}
    for status in await bell.queues():
        queue = bell.queue(status.name)
        shown[status.name] = {
            "paused": status.paused,
            "counts": status.counts,
            "events": (await queue.list_events()).events,
            "deadlines": (await queue.list_deadlines()).deadlines,
            "recurring": (await queue.list_recurring()).recurring,
            "ledger": (await queue.ledger()).entries,
            "audit": (await queue.audit()).entries,
            "reconciliation": await queue.reconciliation(),
            "due in a month": sum((await queue.forecast("month")).counts),
        }
        if status.payments:
            records = [await queue.payment(entry.id) for entry in shown[status.name]["ledger"]]
            if refunds := [refund.id for each in records for refund in each.refunds]:
                shown[status.name]["refunds"] = refunds
        if status.policy.groups:
            shown[status.name]["groups"] = (await queue.list_groups(idle=True)).groups
    return msgspec.json.format(msgspec.json.encode(shown), indent=1)


async def make_database(folder):
    with Postgres() as server, TemporaryDirectory() as scratch:
        url = server.new_database()
        async with open_bell(Path(scratch), ManualClock(START_MS), CONFIG | {"store": url}) as bell:
            await fill(bell, "table-")
            await fill(bell, "journal-")
            (folder / "postgres.json").write_bytes(
                msgspec.json.format(await contents(bell), indent=-1) + b"\n"
            )
        (folder / "postgres.sql").write_text(server.dump(url))


async def main():
    folder = Path(__file__).with_name(str(FORMAT_VERSION))
    if (folder / "surface.txt").exists():
        sys.exit(f"Format {FORMAT_VERSION} is released, so its sample must stay as it is.")
    shutil.rmtree(folder, ignore_errors=True)
    async with open_bell(folder, ManualClock(START_MS), CONFIG) as bell:
        await fill(bell, "table-")
    async with open_bell(folder, ManualClock(START_MS), CONFIG) as bell:
        await fill(bell, "journal-")
        (folder / "contents.json").write_bytes(await contents(bell) + b"\n")
        bell.leave_as_a_crash_would()
    with TemporaryDirectory() as copy:
        shutil.copytree(folder, copy, dirs_exist_ok=True)
        export = [*DUEBELL, "export", "--data", copy]
        (folder / "export.jsonl").write_bytes(subprocess.check_output(export))
    (folder / "lock").unlink()
    await make_database(folder)


if __name__ == "__main__":
    anyio.run(main)
