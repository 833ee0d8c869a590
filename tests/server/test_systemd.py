"""The daemon's side of systemd's protocols, and the installer. `make test-vm` has the real one."""

import configparser
import http.client
import json
import os
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from duebell.config import load_config
from tests.support.daemon import DUEBELL, HANGS_ON_A_GET, PATIENCE_S, ROOT, Daemon
from tests.support.waiting import killed_at_the_end, wait_until

AS_SYSTEMD_WOULD = """
import os, sys
copies = [os.dup(os.dup(int(number))) for number in sys.argv[1].split()]
for place, descriptor in enumerate(copies, 3):
    os.dup2(descriptor, place)
log = os.fstat(2)
os.environ.update(
    LISTEN_PID=str(os.getpid()), LISTEN_FDS=str(len(copies)), JOURNAL_STREAM=f"{log.st_dev}:{log.st_ino}"
)
os.execv(sys.argv[2], sys.argv[2:])
"""


@pytest.fixture
def systemd(short_folder):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.bind(str(short_folder / "notify"))
        channel.settimeout(PATIENCE_S)
        yield channel


def heard(systemd, start):
    while not (message := systemd.recv(9999).decode()).startswith(start):
        pass
    return message.splitlines()


def test_it_says_when_it_is_ready_what_it_holds_and_when_it_reloads_and_stops(short_folder, systemd):
    with Daemon(short_folder, environment={"NOTIFY_SOCKET": systemd.getsockname()}) as daemon:
        assert heard(systemd, "") == ["EXTEND_TIMEOUT_USEC=90000000", "STATUS=opening the store"]
        assert heard(systemd, "READY") == ["READY=1", "STATUS=0 scheduled, 0 leased, 0 dead"]
        daemon.cli("schedule", "q", "a", "--in", "1h")
        daemon.reload("what = 1")
        assert heard(systemd, "RELOADING=1")[1].startswith("MONOTONIC_USEC=")
        assert "1 scheduled, 0 leased, 0 dead; the new config was rejected" in heard(systemd, "READY=1")[1]
        assert (daemon.stop(), heard(systemd, "STOP")) == (0, ["STOPPING=1"])


@pytest.mark.long
def test_the_watchdog_is_fed_by_the_actor_and_starves_when_that_hangs(short_folder, systemd):
    environment = {"NOTIFY_SOCKET": systemd.getsockname(), "WATCHDOG_USEC": "1000"}
    with Daemon(short_folder, environment=environment, command=HANGS_ON_A_GET) as daemon:
        daemon.request("POST", "/v1/queues/q/resume")
        assert [heard(systemd, "WATCHDOG") for _ in range(2)] == [["WATCHDOG=1"]] * 2
        with closing(daemon.open("GET", "/v1/queues/q/events/a")):
            wait_until(lambda: daemon.request("GET", "/healthz").status == 503)
            systemd.setblocking(False)
            with pytest.raises(BlockingIOError):
                heard(systemd, "nothing starts with this")
            systemd.settimeout(1.5)
            with pytest.raises(TimeoutError):
                heard(systemd, "WATCHDOG")


def test_with_passed_sockets_callers_wait_through_a_restart_and_priorities_reach_the_journal(short_folder):
    def start():
        numbers = [tcp.fileno(), unix.fileno()]
        command = [sys.executable, "-c", AS_SYSTEMD_WOULD, " ".join(map(str, numbers)), *DUEBELL, "serve"]
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "pass_fds": numbers}
        return killed_at_the_end(subprocess.Popen([*command, "--data", short_folder / "data"], **options))

    path = short_folder / "sock"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(str(path), family=socket.AF_UNIX) as unix,
    ):
        for _ in range(2):
            with closing(http.client.HTTPConnection(*tcp.getsockname(), timeout=PATIENCE_S)) as waiting:
                waiting.request("GET", "/v1/queues")
                with start() as process:
                    assert waiting.getresponse().status == 401
                    line = process.stderr.readline()
                    process.terminate()
                    assert (process.wait(), path.is_socket()) == (0, True)
        urls = [f"http://127.0.0.1:{tcp.getsockname()[1]}", f"unix:{path}"]
    assert (line[:3], json.loads(line[3:])["urls"]) == (b"<6>", urls)


def test_a_secret_can_be_a_credential(tmp_path):
    (tmp_path / "APP_TOKEN").write_text("sesame\n")
    config = 'tokens.app = { secret_env = "APP_TOKEN", scopes = ["read"] }'
    with Daemon(tmp_path, config=config, environment={"CREDENTIALS_DIRECTORY": str(tmp_path)}) as daemon:
        assert daemon.request("GET", "/v1/queues", headers={"Authorization": "Bearer sesame"}).status == 200


def dry_run(home, *options):
    environment = os.environ | {"HOME": str(home), "XDG_CONFIG_HOME": ""}
    command = [*DUEBELL, "systemd", "install", "--dry-run", "--json", *options]
    plan = json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)
    return {Path(path).name: text for path, text in plan["files"].items()}, plan["commands"]


def test_the_installer_writes_the_checkouts_units_for_the_program_that_runs_it(tmp_path):
    files, commands = dry_run(tmp_path)
    script = str(Path(sys.executable).with_name("duebell"))
    shipped = (ROOT / "systemd/duebell.service").read_text()
    assert files["duebell.service"].replace('"', "") == shipped.replace("/opt/duebell/bin/duebell", script)
    assert (commands[0][0], commands[-1]) == ("systemd-sysusers", ["systemctl", "restart", "duebell.service"])
    (unit := configparser.ConfigParser(strict=False)).read_string(shipped)
    assert load_config(ROOT / "config/duebell.toml").data == Path(
        "/var/lib", unit["Service"]["StateDirectory"]
    )


def test_a_users_units_need_no_privileges_and_a_config_that_is_there_is_kept(tmp_path):
    files, commands = dry_run(home := tmp_path / "50% home", "--user")
    units = files["duebell.service"] + files["duebell.socket"]
    assert not any(
        word in units for word in ("User=", "Protect", "127.0.0.1", "multi-user", "/etc/duebell/duebell")
    )
    assert f'--config "{tmp_path}/50%% home/.config/duebell/duebell.toml"' in units
    assert ({command[1] for command in commands}, "/var/lib" in files["duebell.toml"]) == ({"--user"}, False)
    assert not home.exists()
    (home / ".config/duebell").mkdir(parents=True)
    (home / ".config/duebell/duebell.toml").touch()
    assert "duebell.toml" not in dry_run(home, "--user")[0]
