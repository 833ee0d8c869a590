"""What `notify_on` tells an application."""

import pytest

from duebell import ConfigError
from duebell.config import load_config
from tests.support.engine import START_MS, next_batch

pytestmark = pytest.mark.both_stores

HOUR_MS = 3_600_000
ALL = {"notify_queue": "told", "notify_on": ["done", "declined", "dead", "in_doubt", "done_despite_cancel"]}


@pytest.fixture
def config():
    once = {"once": True, "max_attempts": 3, "backoff": {"initial": "1h", "factor": 1, "jitter": 0}}
    queues = {"q": once | ALL, "plain": ALL, "usual": once | {"notify_queue": "told"}}
    return {"queues": queues | {"quiet": ALL | {"notify_on": []}}}


@pytest.fixture
def told(bell):
    async def told():
        return [event.payload for event in await bell.queue("told").get_ready()]

    return told


async def begun(queue):
    await queue.schedule("a", due_ms=0)
    [held] = await queue.claim()
    await held.begin()
    return held


def notice(reason, attempt, **fields):
    nothing = dict.fromkeys(("result", "error", "next_due_ms"))
    return {"queue": "q", "id": "a", "reason": reason, "attempt": attempt} | nothing | fields


async def test_each_decline_is_told_with_its_next_try_and_then_the_success(bell, queue, told):
    for error in ("no funds", "still none"):
        await (await begun(queue)).fail(error, cause="declined")
        await bell.advance("1h")
    await (await begun(queue)).ack({"reference": "pi_1"})
    assert await told() == [
        notice("declined", 1, error="no funds", next_due_ms=START_MS + HOUR_MS),
        notice("declined", 2, error="still none", next_due_ms=START_MS + 2 * HOUR_MS),
        notice("done", 3, result={"reference": "pi_1"}),
    ]


async def test_a_last_decline_is_dead_and_a_send_that_did_nothing_is_no_decline(bell, queue, told):
    await (await begun(queue)).fail("429", cause="not_sent")
    await bell.advance("1h")
    await (await begun(queue)).fail("stolen", cause="declined", permanent=True)
    assert await told() == [notice("dead", 2, error="stolen")]


async def test_what_a_lookup_finds_is_told_too(bell, queue, told):
    await (await begun(queue)).fail("silence")
    await queue.resolve("a", (await queue.get("a")).dispatch, "declined", error="no funds")
    assert await told() == [notice("declined", 1, error="no funds", next_due_ms=START_MS + HOUR_MS)]
    await bell.advance("1h")
    await (await begun(queue)).fail("silence")
    await queue.cancel("a")
    await queue.resolve("a", (await queue.get("a")).dispatch, "succeeded", result=7)
    assert await told() == [notice("done", 2, result=7), notice("done_despite_cancel", 2, result=7)]


async def test_a_notice_that_still_waits_has_the_latest_error(queue, told):
    for error in ("first", "second"):
        await (await begun(queue)).fail(error, cause="declined", permanent=True)
        await queue.retry(["a"])
    assert await told() == [notice("dead", 1, error="second")]


async def test_each_run_of_an_ordinary_id_is_told_with_its_whole_result(bell, told):
    queue, results = bell.queue("plain"), ["x" * 5000, {"n": 2**70}]
    for result in results:
        await queue.schedule("a", due_ms=0)
        await (await queue.claim())[0].ack(result)
        await bell.advance("1ms")
    assert await told() == [notice("done", 1, queue="plain", result=result) for result in results]


async def test_by_default_only_trouble_is_told_and_an_empty_list_tells_nothing(bell, told):
    await (await begun(bell.queue("usual"))).fail(cause="declined")
    await bell.advance("1h")
    await (await begun(bell.queue("usual"))).ack()
    await (await begun(bell.queue("quiet"))).fail(permanent=True)
    assert await told() == []


@pytest.mark.parametrize("way", ["claim", "subscribe"])
async def test_a_change_that_a_delivery_makes_is_told_too(bell, queue, way):
    await queue.set_recurring("r", every="24h")
    await bell.advance("24h")
    [held] = await queue.claim()
    await held.begin()
    await held.fail("silence")
    await queue.delete_recurring("r")
    await bell.advance("15m")
    await (await bell.queue("told").claim()).ack()
    await queue.resolve(held.id, (await queue.get(held.id)).dispatch, "resend")
    async with bell.queue("told").subscribe() as notices:
        if way == "claim":
            assert await queue.claim() == []
        else:
            async with queue.subscribe():
                await bell.settle()
        await bell.advance("15m")
        assert [notice.payload["reason"] for notice in await next_batch(notices)] == ["in_doubt"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"notify_on": ["done"]}, "notify_on: goes only with a notify_queue"),
        (ALL | {"notify_on": ["paid"]}, "'paid' is not one of done, declined, dead"),
        (ALL | {"notify_on": "done"}, "notify_on: expected `array`"),
    ],
)
def test_a_config_that_would_tell_nothing_is_refused(table, message):
    with pytest.raises(ConfigError, match=message):
        load_config({"queues": {"q": table}})
