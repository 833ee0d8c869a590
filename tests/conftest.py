from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, settings

from duebell.engine.clock import ManualClock
from tests.support.daemon import Daemon
from tests.support.engine import START_MS, open_bell
from tests.support.postgres import Postgres, find_binaries
from tests.support.receiver import Receiver

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_environment(monkeypatch, tmp_path_factory):
    """No test may find a daemon that it did not start."""
    state = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    monkeypatch.setattr("duebell.discovery.SYSTEM_SOCKET", state / "none.sock")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    for name in ("DUEBELL_URL", "DUEBELL_TOKEN", "NOTIFY_SOCKET", "XDG_RUNTIME_DIR", "CREDENTIALS_DIRECTORY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def clock():
    return ManualClock(START_MS)


@pytest.fixture
def config():
    """Set it for a test with `@configured(...)`."""
    return {}


@pytest.fixture
async def bell(tmp_path, clock, config):
    async with open_bell(tmp_path / "data", clock, config) as bell:
        yield bell


@pytest.fixture
def queue(bell):
    return bell.queue("q")


@pytest.fixture
def short_folder():
    """A socket's path may be only about 100 bytes long."""
    with TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="session")
def postgres():
    if find_binaries() is None:
        pytest.skip("PostgreSQL's server is not installed: apt-get install postgresql")
    with Postgres() as server:
        yield server


@pytest.fixture
def daemon(tmp_path):
    """A real process, for this test alone."""
    with Daemon(tmp_path) as daemon:
        yield daemon


@pytest.fixture(scope="session")
def shared_daemon(tmp_path_factory):
    """For tests that leave it running. Each uses `queue_name`."""
    with Daemon(tmp_path_factory.mktemp("shared")) as daemon:
        yield daemon


@pytest.fixture
def queue_name(tmp_path):
    return f"q-{tmp_path.name}"
