from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, settings

from duebell.engine.clock import ManualClock
from duebell.tables import open_lines
from tests.support.daemon import Daemon
from tests.support.engine import START_MS, open_bell
from tests.support.guides import installed_wheel  # noqa: F401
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
    for name in ("CONFIG", "DATA", "STORE", "LISTEN", "LOG_LEVEL", "ALLOW_PLAIN_HTTP"):
        monkeypatch.delenv(f"DUEBELL_{name}", raising=False)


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


def pytest_generate_tests(metafunc):
    if "store" in metafunc.fixturenames and metafunc.definition.get_closest_marker("both_stores"):
        metafunc.parametrize("store", ["embedded", "postgres"], indirect=True)


def pytest_collection_modifyitems(items):
    """PostgreSQL runs only on asyncio, and has no heap or fold to make tiny."""

    def is_pointless(item):
        words = item.callspec.id.split("-") if hasattr(item, "callspec") else ()
        return "postgres" in words and (
            "trio" in words or "tiny" in words or item.get_closest_marker("embedded")
        )

    items[:] = [item for item in items if not is_pointless(item)]


@pytest.fixture
def store(request):
    """What to add to a config. A module that is marked `both_stores` runs on each."""
    is_postgres = getattr(request, "param", None) == "postgres"
    return {"store": request.getfixturevalue("postgres").emptied_database()} if is_postgres else {}


@pytest.fixture
async def bell(tmp_path, clock, config, store):
    async with open_bell(tmp_path / "data", clock, config | store) as bell:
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
def encoding_models(tmp_path):
    """chardet loads 22 MiB at its first use in a process, which a test of memory must not count."""
    (path := tmp_path / "first.csv").write_text("id\n")
    with open_lines(path):
        pass


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="session")
def postgres():
    if find_binaries() is None:
        pytest.skip("PostgreSQL's server is not installed: apt-get install postgresql")
    with Postgres("fsync=off") as server:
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
