import pytest

from duebell.payments import Sandbox, StripeGateway, dispatch, dispatcher
from tests.support.engine import background_tasks, eventually


@pytest.fixture
def config():
    settings = {"once": True, "payments": True, "max_attempts": 3, "backoff": {"jitter": 0}}
    return {"queues": {"q": settings, "refunding": {**settings, "after_late_cancel": "refund"}}}


@pytest.fixture
def sandbox():
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def gateway(sandbox, monkeypatch):
    monkeypatch.setattr(dispatcher, "_DOUBTS_PAUSE_S", 0.01)
    with StripeGateway(sandbox.api_key, base_url=sandbox.url) as gateway:
        yield gateway


@pytest.fixture
def run(bell, gateway):
    async def run(queue, until, *, id="a", step="1s", through=gateway):
        """Dispatch, moving the clock on, until the event is as `until` says."""

        async def reached():
            await bell.advance(step)
            event = await queue.get(id)
            return event and (until(event) if callable(until) else event.state == until) and event

        async with background_tasks() as tasks:
            tasks.start_soon(lambda: dispatch(through, queue, rate_limit="1000/s"))
            return await eventually(reached)

    return run
