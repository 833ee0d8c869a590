"""The adapter behind the dispatcher, where a misread answer would charge twice."""

import pytest

from duebell.payments import dispatch
from tests.support.daemon import Daemon
from tests.support.engine import background_tasks, eventually
from tests.support.payments import ORDER, paid
from tests.support.waiting import wait_until


@pytest.fixture
def reach(bell, queue, gateway):
    async def reach(condition):
        """Dispatch, moving the clock on, until the event meets the condition."""

        async def reached():
            await bell.advance("1s")
            return condition(event := await queue.get("a")) and event

        async with background_tasks() as tasks:
            tasks.start_soon(lambda: dispatch(gateway, queue, rate_limit="1000/s"))
            return await eventually(reached)

    return reach


async def test_a_create_that_outlasts_its_caller_is_charged_once(queue, sandbox, gateway, reach):
    looks, look_up = [], gateway.look_up
    gateway.look_up = lambda *given: looks.append(given) or look_up(*given)
    sandbox.inject("slow_create")
    await queue.schedule("a", due_ms=0, payload=ORDER)
    waiting = await reach(
        lambda event: (
            event.state == "dead" or (event.state == "in_doubt" and len(looks) > 2 and sandbox.books())
        )
    )
    assert (waiting.state, paid(sandbox)) == ("in_doubt", [])
    await queue.retry(["a"])
    sandbox.advance("1h")
    done = await reach(lambda event: event.state == "done")
    assert [(intent["id"], intent["status"]) for intent in sandbox.books()] == [
        (done.result["reference"], "succeeded")
    ]


@pytest.mark.parametrize("fault_of_the_cancel", ["timeout_before_capture", "timeout_after_capture"])
async def test_a_card_that_needs_authentication_goes_dead_with_its_intent_cancelled(
    queue, sandbox, reach, fault_of_the_cancel
):
    sandbox.inject("authentication_required", fault_of_the_cancel)
    await queue.schedule("a", due_ms=0, payload=ORDER)
    await reach(lambda event: event.state == "dead")
    assert [intent["status"] for intent in sandbox.books()] == ["canceled"]


def test_stripes_message_and_request_id_are_kept_with_the_event_and_not_logged(tmp_path, sandbox):
    def event(id):
        return daemon.request("GET", f"/v1/queues/q/events/{id}").json

    gateway = f'kind = "stripe", api_key_env = "KEY", base_url = "{sandbox.url}"'
    config = f'queues.q = {{ once = true, reconcile_every = "1h", gateway = {{ {gateway} }} }}'
    sandbox.forbid("transfers")
    sandbox.inject("final_decline")
    options, environment = ("--log-level", "debug"), {"KEY": sandbox.api_key}
    with Daemon(tmp_path, config=config, environment=environment, options=options) as daemon:
        daemon.request("PUT", "/v1/queues/q/events/a", {"due_ms": 0, "payload": ORDER})
        wait_until(lambda: event("a")["state"] == "dead")
        daemon.request("PUT", "/v1/queues/q/events/b", {"due_ms": 0, "payload": ORDER | {"kind": "transfer"}})
        wait_until(lambda: "refuses the credentials" in daemon.log)
        error = event("a")["error"]
        assert daemon.stop() == 0
    assert ("request req_" in error, error.endswith("Your card was declined.")) == (True, True)
    assert [text for text in ("req_", "Your card", "may not use", "sk_test") if text in daemon.log] == []
