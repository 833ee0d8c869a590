import pytest

import duebell
import duebell.testing
from tests.support.engine import START_MS


@pytest.fixture
def tasks():
    return duebell.Tasks(name="shop")


@pytest.fixture
def bell(tasks, config):
    with duebell.testing.open_sync(tasks=tasks, config=config, now_ms=START_MS) as bell:
        yield bell
