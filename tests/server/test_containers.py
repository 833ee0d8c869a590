"""What a container needs: variables for options, a liveness probe, and patience with the database."""

import json
import subprocess
from contextlib import suppress
from socket import AF_UNIX, socket

import pytest

from duebell.cli.backups import export, migrate, restore
from duebell.cli.load import load
from duebell.cli.serve import serve
from duebell.errors import ConfigError, InvalidRequest
from tests.support.daemon import DUEBELL, HANGS_ON_A_GET, PATIENCE_S, Daemon
from tests.support.postgres import Postgres
from tests.support.waiting import killed_at_the_end, wait_until


@pytest.fixture
def started(monkeypatch):
    """The data folder and the config with which `serve` would start the daemon."""
    calls = []
    monkeypatch.setattr("duebell.server.daemon.serve", lambda *arguments: calls.append(arguments[:2]))
    monkeypatch.setattr("duebell.cli.serve.log_to_stderr", lambda _: None)
    return lambda **options: serve(**options) or calls.pop()


def test_an_option_beats_a_variable_and_a_variable_beats_the_file(tmp_path, monkeypatch, started):
    (tmp_path / "file.toml").write_text('log_level = "error"\nallow_plain_http = true\nqueues.filed = {}')
    variables = {
        "CONFIG": tmp_path / "file.toml",
        "DATA": tmp_path / "data",
        "STORE": "postgresql:///a",
        "LISTEN": "127.0.0.1:1, [::1]:2",
        "LOG_LEVEL": "DEBUG",
        "ALLOW_PLAIN_HTTP": "false",
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"DUEBELL_{name}", str(value))
    data, config = started()
    assert (data, list(config.queues), config.store) == (tmp_path / "data", ["filed"], "postgresql:///a")
    assert config.listen == (("127.0.0.1", 1), ("::1", 2))
    assert (config.log_level, config.allow_plain_http) == ("debug", False)
    data, config = started(
        data=tmp_path,
        store="postgresql:///b",
        listen=["127.0.0.1:3"],
        log_level="info",
        allow_plain_http=True,
    )
    assert (data, config.store, config.listen) == (tmp_path, "postgresql:///b", (("127.0.0.1", 3),))
    assert (config.log_level, config.allow_plain_http) == ("info", True)


@pytest.mark.parametrize(
    ("name", "value"),
    [("STORE", ""), ("LISTEN", "7368"), ("LOG_LEVEL", "loud"), ("ALLOW_PLAIN_HTTP", "maybe")],
)
def test_a_bad_variable_is_named(monkeypatch, started, name, value):
    monkeypatch.setenv(f"DUEBELL_{name}", value)
    with pytest.raises(ConfigError, match=f"^DUEBELL_{name}: "):
        started()


def test_commands_on_a_stopped_store_find_it_by_the_same_variables(tmp_path, monkeypatch):
    (tmp_path / "file.toml").write_text("queues.charges.once = true")
    (events := tmp_path / "events.jsonl").write_text('{"id": "a", "due_ms": 0}')
    monkeypatch.setenv("DUEBELL_CONFIG", str(tmp_path / "file.toml"))
    monkeypatch.setenv("DUEBELL_DATA", str(tmp_path / "loaded"))
    load("charges", str(events))
    export(exported := tmp_path / "export.jsonl", data=tmp_path / "loaded")
    assert '"once":true' in exported.read_text()
    monkeypatch.setenv("DUEBELL_DATA", str(tmp_path / "restored"))
    restore(exported)
    assert (tmp_path / "restored" / "events.db").exists()

    monkeypatch.setenv("DUEBELL_STORE", "mysql:///a")
    with pytest.raises(ConfigError, match="begins with postgresql://"):
        migrate()
    for command in (lambda: load("charges", str(events)), lambda: restore(exported)):
        with pytest.raises(InvalidRequest, match="store is PostgreSQL"):
            command()
    restore(exported, data=tmp_path / "back")
    assert (tmp_path / "back" / "events.db").exists()


@pytest.mark.long
def test_livez_fails_when_the_scheduler_is_stuck(tmp_path):
    with Daemon(tmp_path, command=HANGS_ON_A_GET) as daemon:
        daemon.request("POST", "/v1/queues/q/pause")
        assert daemon.request("GET", "/livez", headers={"Authorization": ""}).status == 200
        hanging = daemon.open("GET", "/v1/queues/q/events/a")
        wait_until(lambda: daemon.request("GET", "/livez").status == 503)
        hanging.close()


@pytest.mark.long
def test_it_is_alive_while_the_database_is_away_at_the_start_and_later(tmp_path, short_folder, postgres):
    def probe(path):
        with suppress(OSError), socket(AF_UNIX) as channel:
            channel.connect(str(address))
            channel.sendall(f"GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n".encode())
            return channel.recv(1000)[9:12].decode()

    def start():
        return subprocess.Popen([*DUEBELL, "--json", "serve"], env=environment, stdout=subprocess.PIPE)

    address = short_folder / "s"
    with Postgres("fsync=off") as database:
        variables = {"DUEBELL_STORE": database.url(), "DUEBELL_LISTEN": f"unix:{address}"}
        environment = Daemon(tmp_path, environment=variables).environment
        database.stop()
        with killed_at_the_end(stopped := start()):
            wait_until(lambda: probe("/livez") == "200")
            stopped.terminate()
            assert (stopped.wait(PATIENCE_S), address.exists()) == (0, False)
        with killed_at_the_end(process := start()):
            wait_until(lambda: probe("/livez") == "200")
            assert [probe(path) for path in ("/healthz", "/readyz", "/v1/queues")] == ["503"] * 3
            database.start()
            assert json.loads(process.stdout.readline())["urls"] == [f"unix:{address}"]
            assert [probe(path) for path in ("/livez", "/readyz", "/v1/queues")] == ["200"] * 3
            database.stop()
            wait_until(lambda: probe("/healthz") == "503")
            assert probe("/livez") == "200"


@pytest.mark.long
def test_it_does_not_wait_for_a_database_that_the_server_lacks(tmp_path, postgres):
    with pytest.raises(RuntimeError, match="does not exist"):
        Daemon(tmp_path, options=["--store", postgres.url("misspelt")]).start()
