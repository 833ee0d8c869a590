import pytest


@pytest.fixture(autouse=True)
def needs_the_binaries(postgres):
    """So that each test here is skipped, with the reason, where there are none."""
