import time
from functools import partial

import pytest
from msgspec.structs import replace

from duebell import NotStarted, Unavailable
from duebell.payments import Record, reconcile, stripe
from duebell.payments.gateway import payment_of
from duebell.payments.timed import TimedReconciliation
from tests.support.payments import ORDER, payment

pytestmark = pytest.mark.both_stores

DAY_MS = 86_400_000
REFUND = {"kind": "refund", "amount": 500, "currency": "usd", "party": "cus_1"}
ALWAYS = {"from_ms": 0, "to_ms": 10**14}


@pytest.fixture
def config(config):
    timed = {"reconcile_every": "1h", "gateway": {"kind": "stripe", "api_key_env": "KEY"}}
    return {"queues": {"q": config["queues"]["q"] | timed, "alerts": {}}}


@pytest.fixture
def clock(clock):
    """The sandbox goes by the real time, so the engine starts near it."""
    clock.wall_ms = time.time_ns() // 10**6
    return clock


@pytest.fixture
def begin(queue):
    async def begin(id, order=ORDER):
        await queue.schedule(id, due_ms=0, payload=order)
        [held] = await queue.claim(lease="9d")
        await held.begin()
        return held

    return begin


def summary(findings):
    return [(finding.id, finding.kind, finding.mended) for finding in findings]


async def test_it_finds_each_kind_of_disagreement_and_moves_no_money(bell, queue, sandbox, gateway, begin):
    for id, changes in {
        "fine": {},
        "more": {"amount": 2000},
        "euros": {"currency": "eur"},
        "twice": {},
    }.items():
        held = await begin(id)
        await gateway.send(replace(payment_of(held), **changes))
        await held.ack()
    await gateway.send(payment("twice"))
    await gateway.send(payment("stranger"))
    await (await begin("unpaid")).ack()
    sandbox.inject("pending_then_decline")
    await gateway.send(payment_of(bounced := await begin("bounced")))
    await bounced.ack()
    sandbox.advance("1h")
    await gateway.send(payment_of(doubt := await begin("doubt")))
    await doubt.fail()
    await (await begin("unknowable")).fail()
    await begin("frozen")
    await queue.schedule("overdue", due_ms=0, payload=ORDER)
    books = sandbox.books()

    assert ("doubt", "paid_in_doubt", False) in summary(await reconcile(queue, gateway, **ALWAYS, mend=False))
    await bell.advance("2h")
    assert summary(await reconcile(queue, gateway, **ALWAYS)) == [
        ("bounced", "failed_after_success", False),
        ("doubt", "paid_in_doubt", True),
        ("euros", "currency_differs", False),
        ("frozen", "stale_lease", False),
        ("more", "amount_differs", False),
        ("overdue", "stuck", False),
        ("stranger", "charge_without_event", False),
        ("twice", "duplicate", False),
        ("unknowable", "stuck", False),
        ("unpaid", "done_without_charge", False),
    ]
    assert ((await queue.get("doubt")).state, sandbox.books()) == ("done", books)


@pytest.mark.parametrize(("is_paid", "expected"), [(True, Unavailable), (False, NotStarted)])
async def test_once_it_has_mended_a_doubt_it_does_not_say_that_it_did_nothing(
    queue, gateway, begin, monkeypatch, is_paid, expected
):
    async def refuse(_):
        raise NotStarted("too many calls are waiting")

    held = await begin("a")
    if is_paid:
        await gateway.send(payment_of(held))
    await held.fail()
    monkeypatch.setattr(queue, "_report_reconciliation", refuse)
    with pytest.raises(Unavailable, match="too many calls") as raised:
        await reconcile(queue, gateway, **ALWAYS)
    assert (raised.type, (await queue.get("a")).state == "done") == (expected, is_paid)


@pytest.mark.parametrize("changes", [{"amount": 5}, {"idempotency_key": "another"}, None])
async def test_a_doubt_is_not_mended_unless_that_is_certainly_safe(queue, gateway, begin, changes):
    held = await begin("a")
    await gateway.send(replace(payment_of(held), **changes or {}))
    await held.fail()
    if changes is None:
        await queue.cancel("a")
    assert ("a", "paid_in_doubt", False) in summary(await reconcile(queue, gateway, **ALWAYS))
    assert (await queue.get("a")).state == "in_doubt"


async def test_a_payment_that_began_before_the_period_is_no_finding(bell, queue, gateway, begin):
    await gateway.send(payment_of(held := await begin("a")))
    await bell.advance("3d")
    await held.ack()
    assert await reconcile(queue, gateway, from_ms=bell.now_ms() - 1000, to_ms=bell.now_ms()) == []


async def test_a_statement_and_the_companys_own_ledger(queue, begin):
    def records(*ids, amount=1999):
        return [Record(id=id, amount=amount, currency="usd") for id in ids]

    for id in "abc":
        await (await begin(id)).ack()
    await queue.cancel("d")
    ledger = records("a", "d") + records("b", amount=199_900)
    assert summary(await reconcile(queue, records("a", "b", "c", "not an id"), ledger=ledger, **ALWAYS)) == [
        ("b", "amount_differs", False),
        ("c", "missing_from_ledger", False),
        ("d", "ledger_without_event", False),
        ("not an id", "charge_without_event", False),
    ]


async def test_the_daemon_keeps_the_latest_unless_it_was_a_dry_run(queue):
    strays = [Record(id=f"{number} {'é' * 400}", amount=1, currency="usd") for number in range(250)]
    await reconcile(queue, strays, **ALWAYS, mend=False)
    assert await queue.reconciliation() is None
    await reconcile(queue, strays, **ALWAYS)
    latest = await queue.reconciliation()
    assert (latest.total, len(latest.findings), latest.findings[0].kind) == (250, 200, "charge_without_event")
    await reconcile(queue, [], **ALWAYS)
    latest = await queue.reconciliation()
    assert (latest.total, latest.by, latest.to_ms) == (0, "embedded", ALWAYS["to_ms"])


async def test_a_refund_that_fails_weeks_later_or_goes_dead_is_found(bell, queue, sandbox, gateway, begin):
    reference = (await gateway.send(payment_of(charge := await begin("a")))).reference
    await charge.ack({"reference": reference})
    for id in ("fails", "holds"):
        held = await begin(id, REFUND | {"refunds_event": "a"})
        await gateway.refund(replace(payment_of(held), refunds=reference))
        await held.ack()
    for id, order in (("dead", REFUND | {"refunds": reference}), ("declined", ORDER)):
        await (await begin(id, order)).fail("refused", cause="not_sent", permanent=True)
    await bell.advance("29d")
    sandbox.fail_refund(sandbox.books()[1]["id"])
    findings = await reconcile(queue, gateway, from_ms=bell.now_ms() - DAY_MS, to_ms=bell.now_ms())
    assert summary(findings) == [("dead", "dead_refund", False), ("fails", "failed_after_success", False)]


def line(amount, id="a", **fields):
    return Record(id=id, amount=amount, currency="usd", **fields)


@pytest.mark.parametrize(
    "names_it", [{"refunds_event": "a"}, {"refunds": "pi_1"}], ids=["by-id", "by-reference"]
)
async def test_money_that_went_back_is_a_finding_unless_duebell_refunded_it(queue, begin, names_it):
    async def found(*lines):
        return [(finding.id, finding.kind) for finding in await reconcile(queue, lines, **ALWAYS)]

    await (await begin("a")).ack({"reference": "pi_1"})
    went_back = [("a", "went_back")]
    for lines in ([line(1999, refunded=500)], [line(1999), line(-500)], [line(-1999)]):
        assert await found(*lines) == went_back
    await (await begin("back", REFUND | names_it)).ack()
    assert await found(line(1999, refunded=500)) == await found(line(1999), line(-500)) == []
    assert await found(line(1999, refunded=500), line(-500, "back")) == []
    assert await found(line(1999), line(-200), line(-500, "back")) == went_back
    assert await found(line(1999, refunded=501)) == await found(line(1999), line(-500), line(-1)) == went_back
    assert await found(line(1999)) == [("back", "done_without_charge")]
    assert await found(line(-500)) == [("a", "done_without_charge")]


async def test_a_timed_run_that_fails_is_told_once_and_the_next_covers_the_gap(
    bell, queue, sandbox, gateway, monkeypatch
):
    monkeypatch.setattr(stripe, "_READ_PAUSES_S", (0, 0))
    alerts, report = bell.queue("alerts"), partial(bell.engine.fail_reconciliation, "q")
    timer = TimedReconciliation(queue, gateway, 3_600_000, alerts, report)
    sandbox.forbid("transfers")
    sandbox.throttle_reads(1)
    assert await timer.run_once()
    await gateway.send(payment("stranger"))
    sandbox.forbid("payment_intents", "transfers", "refunds")
    for _ in range(2):
        await bell.advance("1d")
        assert not await timer.run_once()
    [notice] = await alerts.get_ready()
    error = (await queue.status()).reconciliation_error
    assert (notice.payload["reason"], notice.payload["detail"], "403" in error) == (
        "reconciliation_failed",
        error,
        True,
    )
    sandbox.forbid()
    assert await timer.run_once()
    assert [notice.payload["id"] for notice in await alerts.get_ready()] == ["stranger"]
    assert (await queue.status()).reconciliation_error is None


async def test_a_statement_must_show_a_done_payment_as_paid_unless_it_ends_before_that(bell, queue, begin):
    async def found(*lines, to_ms=ALWAYS["to_ms"], **options):
        return [finding.kind for finding in await reconcile(queue, lines, from_ms=0, to_ms=to_ms, **options)]

    await (await begin("a")).ack()
    assert await found(line(1999, status="pending")) == ["done_without_charge"]
    assert await found(line(1999, status="declined")) == ["failed_after_success"]
    assert await found(line(1999, status="declined"), to_ms=bell.now_ms() - 1) == []
    assert await found(line(1999), line(-5, status="declined")) == []
    assert await found(line(1999), ledger=[line(1999, status="declined")]) == ["missing_from_ledger"]


async def test_a_reversed_transfer_went_back_whichever_way_the_books_point(queue, begin):
    await (await begin("a", ORDER | {"kind": "transfer"})).ack()
    reversal = line(-1999, is_reversal=True)
    for lines in ([reversal], [line(1999), reversal], [line(-1999), reversal]):
        assert summary(await reconcile(queue, lines, **ALWAYS)) == [("a", "went_back", False)]
    assert await reconcile(queue, [line(-1999)], **ALWAYS) == []
