import pytest

from duebell.payments import Sandbox, StripeGateway, dispatcher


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
