import pytest

from tests.support.groups import QUEUES


@pytest.fixture
def config():
    return QUEUES
