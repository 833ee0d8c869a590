"""After a restore, a once queue trusts nothing that may have happened since the backup."""

from collections import Counter
from contextlib import asynccontextmanager
from functools import partial

import anyio
import pytest

from duebell.backups.restore import restore
from duebell.payments import Sandbox, StripeGateway, dispatch, dispatcher, reconcile
from duebell_storage.embedded.bulk import bulk_load
from duebell_storage.protocol import StoreError
from duebell_storage.records import QueueSettings
from tests.support.engine import START_MS, background_tasks, eventually, open_bell
from tests.support.payments import ORDER, payment

LATER_MS = START_MS + 10 * 86_400_000


@pytest.fixture
def config():
    settings = {"once": True, "payments": True, "after_late_cancel": "refund", "backoff": {"initial": "0s"}}
    return {"queues": {"q": settings}}


@pytest.fixture
def restored(tmp_path, clock, config):
    @asynccontextmanager
    async def restored():
        await anyio.to_thread.run_sync(restore, tmp_path / "backup", tmp_path / "new")
        async with open_bell(tmp_path / "new", clock, config) as bell:
            yield bell.queue("q")

    return restored


async def states(queue):
    return {event.id: event.state for event in (await queue.list_events()).events}


async def finding(queue, id, found):
    return await queue.resolve(id, (await queue.get(id)).dispatch, found)


async def test_each_unfinished_or_dead_event_is_in_doubt_and_goes_back_to_what_it_was(
    bell, queue, clock, tmp_path, restored
):
    await queue.schedule_many(
        {"id": id, "due_ms": 0, "payload": ORDER} for id in ("a", "dead", "done", "sent")
    )
    await queue.schedule_many({"id": id, "due_ms": LATER_MS, "payload": ORDER} for id in ("later", "off"))
    leased, dead, done, sent = await queue.claim()
    await dead.begin()
    await dead.fail(permanent=True, cause="declined")
    await done.begin()
    await done.ack()
    await sent.begin()
    await queue.cancel("off")
    await bell.backup(tmp_path / "backup")
    async with restored() as queue:
        doubts = await queue.doubts()
        assert [(e.id, e.restored) for e in doubts] == [(id, True) for id in ("a", "dead", "sent", "later")]
        assert (doubts[0].idempotency_key != leased.idempotency_key, (await queue.status()).paused) == (
            True,
            True,
        )
        assert await finding(queue, "a", "resend") == "wrong_state"
        assert [await finding(queue, e.id, "absent") for e in doubts] == ["ok", "ok", "too_soon", "ok"]
        assert await finding(queue, "sent", "declined") == "too_soon"
        assert await states(queue) == {
            "a": "scheduled",
            "dead": "dead",
            "done": "done",
            "later": "scheduled",
            "off": "cancelled",
            "sent": "in_doubt",
        }
        await queue.resume()
        assert ([event.id for event in await queue.claim()], (await queue.get("later")).due_ms) == (
            ["a"],
            LATER_MS,
        )
        assert await queue.schedule("later", due_ms=LATER_MS + 1, payload=ORDER) == "replaced"


async def test_what_is_scheduled_or_changed_before_the_resume_is_in_doubt_too(
    bell, queue, tmp_path, restored
):
    await queue.schedule_many({"id": id, "due_ms": 0, "payload": ORDER} for id in ("looked", "moved"))
    await bell.backup(tmp_path / "backup")
    async with restored() as queue:
        await finding(queue, "looked", "absent")
        before = await queue.get("moved")
        other = ORDER | {"party": "cus_2"}
        results = await queue.schedule_many(
            {"id": id, "due_ms": 0, "payload": other} for id in ("looked", "moved", "new")
        )
        assert [(r.outcome, r.state) for r in results] == [("replaced", "in_doubt")] * 2 + [
            ("created", "in_doubt")
        ]
        assert await queue.resolve("moved", before.dispatch, "absent") == "stale"
        await queue.resume()
        await queue.schedule("after", due_ms=0, payload=ORDER)
        assert [event.id for event in await queue.claim()] == ["after"]


@pytest.mark.parametrize("kind", ["charge", "transfer"])
async def test_nothing_that_was_paid_since_the_backup_is_paid_again(
    bell, queue, tmp_path, restored, monkeypatch, kind
):
    async def until_done(queue, count):
        async def is_done():
            return (await queue.status()).counts["done"] == count

        async with background_tasks() as tasks:
            tasks.start_soon(lambda: dispatch(gateway, queue, rate_limit="1000/s", concurrency=1))
            await eventually(is_done)

    monkeypatch.setattr(dispatcher, "_DOUBTS_PAUSE_S", 0.01)
    order = ORDER | {"kind": kind}
    with Sandbox() as sandbox, StripeGateway(sandbox.api_key, base_url=sandbox.url) as gateway:
        await queue.schedule_many({"id": id, "due_ms": 0, "payload": order} for id in ("paid", "unpaid"))
        await bell.backup(tmp_path / "backup")
        await queue.cancel("unpaid")  # Only so that it stays unpaid.
        await queue.schedule("lost", due_ms=1, payload=order)
        sandbox.inject("decline")  # So the key that pays is not the one in the backup.
        await until_done(queue, 2)
        sandbox.advance("25h")
        async with restored() as queue:
            await queue.schedule("lost", due_ms=1, payload=order)
            await queue.resume()
            await until_done(queue, 3)
            assert len((await queue.ledger()).entries) == 3
            assert await reconcile(queue, gateway, from_ms=START_MS - 1, to_ms=START_MS + 1) == []
        paid = [item for item in sandbox.books() if item.get("status", "succeeded") == "succeeded"]
    assert sorted(item["metadata"]["duebell_id"] for item in paid) == ["lost", "paid", "unpaid"]


async def test_a_once_queue_that_is_newer_than_the_backup_is_held_too(bell, tmp_path, clock, config):
    await bell.backup(tmp_path / "backup")
    await anyio.to_thread.run_sync(restore, tmp_path / "backup", tmp_path / "new")
    for name, paused_for in (("newer", "restore"), ("newest", None)):
        config["queues"][name] = {"once": True}
        async with open_bell(tmp_path / "new", clock, config) as bell:
            assert (await bell.queue(name).status()).paused_for == paused_for


async def test_finding_nothing_proves_nothing_once_the_party_has_changed(bell, queue, tmp_path, restored):
    await queue.schedule_many({"id": id, "due_ms": 0, "payload": ORDER} for id in ("amount", "party"))
    await bell.backup(tmp_path / "backup")
    async with restored() as queue:
        await queue.schedule("amount", due_ms=0, payload=ORDER | {"amount": 5})
        await queue.schedule("party", due_ms=0, payload=ORDER | {"party": "cus_2"})
        assert [event.needs_proof for event in await queue.doubts()] == [False, True]


async def test_a_look_by_id_settles_nothing_if_another_amount_was_paid():
    with Sandbox() as sandbox, StripeGateway(sandbox.api_key, base_url=sandbox.url) as gateway:
        await gateway.send(payment())
        found = [
            await gateway.look_up_by_id(payment(idempotency_key="new", **change))
            for change in ({}, {"amount": 5})
        ]
    assert [answer.status for answer in found] == ["succeeded", "unknown"]


async def test_a_cancel_of_a_refund_that_is_not_there_yet_changes_nothing(queue):
    await queue.schedule("a", due_ms=0, payload=ORDER)
    [event] = await queue.claim()
    await event.begin()
    assert [await queue.cancel(id) for id in ("a", "a.refund")] == ["too_late", "not_found"]
    await event.ack()
    assert +Counter((await queue.status()).counts) == {"done": 1, "scheduled": 1}


async def test_a_postponement_that_was_lost_can_be_repeated_before_the_look(bell, queue, tmp_path, restored):
    await queue.schedule("a", due_ms=0, payload=ORDER)
    await bell.backup(tmp_path / "backup")
    async with restored() as queue:
        assert (await queue.reschedule("a", due_ms=LATER_MS), await states(queue)) == (
            "ok",
            {"a": "in_doubt"},
        )
        await queue.resume()
        await finding(queue, "a", "absent")
        assert (await queue.claim(), (await queue.get("a")).due_ms) == ([], LATER_MS)


@pytest.mark.parametrize("name", ["q", "newer"])
async def test_a_load_cannot_bring_in_payments_that_nobody_will_look_up(bell, tmp_path, name):
    await bell.backup(tmp_path / "backup")
    await anyio.to_thread.run_sync(restore, tmp_path / "backup", tmp_path / "new")
    settings = QueueSettings(once=True, payments=True)
    load = partial(bulk_load, tmp_path / "new", name, [], settings, may_create=True, report=print)
    with pytest.raises(StoreError, match="may have been paid"):
        await anyio.to_thread.run_sync(load)


async def test_an_amend_that_is_repeated_after_a_restore_is_looked_up_before_it_is_sent(
    bell, queue, tmp_path, restored
):
    await queue.schedule("a", due_ms=0, payload=ORDER)
    await bell.backup(tmp_path / "backup")
    async with restored() as queue:
        assert await finding(queue, "a", "absent") == "ok"
        key = (await queue.get("a")).idempotency_key
        assert await queue.amend("a", idempotency_key=key, payload=ORDER | {"party": "cus_2"}) == "ok"
        event = await queue.get("a")
        assert (event.state, event.restored, event.payload["party"]) == ("in_doubt", True, "cus_2")


async def amend(queue, **changes):
    key = (await queue.get("a")).idempotency_key
    return await queue.amend("a", idempotency_key=key, payload=ORDER | changes)


@pytest.mark.parametrize(("changes", "needs_proof"), [({"amount": 900}, False), ({"party": "cus_2"}, True)])
async def test_a_lost_amend_can_be_repeated_while_the_event_is_in_doubt(
    bell, queue, tmp_path, restored, changes, needs_proof
):
    await queue.schedule("a", due_ms=0, payload=ORDER)
    [held] = await queue.claim()
    await held.begin()
    await held.fail(cause="declined", permanent=True)
    await bell.backup(tmp_path / "backup")
    async with restored() as queue:
        assert await amend(queue, **changes) == "ok"
        event = await queue.get("a")
        assert (event.state, event.payload, event.needs_proof) == ("in_doubt", ORDER | changes, needs_proof)
        assert (await finding(queue, "a", "absent"), await states(queue)) == ("ok", {"a": "scheduled"})


async def test_the_old_cards_decline_does_not_kill_an_amended_payment(bell, queue, tmp_path, restored):
    await queue.schedule("a", due_ms=0, payload=ORDER)
    [held] = await queue.claim()
    await held.begin()
    await held.fail(cause="declined", permanent=True)
    await amend(queue, method="pm_new")
    await bell.backup(tmp_path / "backup")
    async with restored() as queue:
        await queue.resolve("a", (await queue.get("a")).dispatch, "declined", permanent=True)
        assert await states(queue) == {"a": "scheduled"}


async def test_a_repeated_change_of_price_holds_for_the_backlog(bell, queue, clock, tmp_path, restored):
    await queue.set_recurring("r", every="1h", catch_up="all", payload=ORDER)
    await bell.backup(tmp_path / "backup")
    clock.advance(3 * 3_600_000)
    async with restored() as queue:
        await queue.set_recurring("r", every="1h", catch_up="all", payload=ORDER | {"amount": 999})
        assert [event.payload["amount"] for event in (await queue.list_events()).events] == [999]


async def test_a_refund_of_a_cancelled_charge_does_not_stay_in_doubt(bell, queue, tmp_path, restored):
    await queue.schedule("a", due_ms=0, payload=ORDER)
    await queue.cancel("a")
    await queue.schedule("back", due_ms=0, payload=ORDER | {"kind": "refund", "refunds_event": "a"})
    await bell.backup(tmp_path / "backup")

    async def is_settled():
        return (await states(queue))["back"] == "scheduled"

    with Sandbox() as sandbox, StripeGateway(sandbox.api_key, base_url=sandbox.url) as gateway:
        async with restored() as queue, background_tasks() as tasks:
            tasks.start_soon(dispatch, gateway, queue)
            assert await eventually(is_settled)


async def test_one_batch_may_name_a_restored_payment_with_a_large_payload_twice(
    bell, queue, tmp_path, restored
):
    large = ORDER | {"metadata": dict.fromkeys("abc", "x" * 500)}
    await queue.schedule("a", due_ms=0, payload=large, revision=1)
    await bell.backup(tmp_path / "backup")
    async with restored() as queue:
        results = await queue.schedule_many(
            {"id": "a", "due_ms": 0, "payload": payload, "revision": 2}
            for payload in (large, large | {"amount": 5})
        )
        event = await queue.get("a")
        assert [result.outcome for result in results] == ["exists", "replaced"]
        assert (event.payload["amount"], event.needs_proof) == (5, False)
