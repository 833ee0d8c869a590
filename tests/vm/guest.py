"""Runs as root inside the virtual machine, once on each boot. It has only the wheel and its dependencies."""

import base64
import hmac
import json
import os
import re
import subprocess
import sys
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DUEBELL = "/opt/duebell/bin/duebell"
CONFIG = Path("/etc/duebell/duebell.toml")
SCHEDULED, ARRIVED = Path("/scheduled"), Path("/arrived")
KEY = b"thirty-two bytes of a secret key"
WEBHOOK = (
    '[queues.hook]\nlease = "20s"\nwebhook = { url = "http://127.0.0.1:8000/", secret_env = "HOOK_SECRET" }\n'
)
OVERRIDE = "[Service]\nWatchdogSec=15s\nLoadCredential=HOOK_SECRET:/root/hook.secret\n"
SCHEDULE = """
import sys, duebell
with duebell.connect_sync(reconnect_for=0, timeout=120) as bell:
    bell.queue("hook").schedule_many({"id": f"{sys.argv[1]}-{n}", "delay": sys.argv[2]} for n in range(50))
"""
SHOP = Path("/srv/shop")
JOBS = """
import pathlib, time, duebell
tasks = duebell.Tasks()

@tasks.task()
def hold(name: str) -> int:
    attempt = duebell.current_delivery().attempt
    pathlib.Path(f"{name}.{attempt}").touch()
    while not pathlib.Path(f"{name}.go").exists():
        time.sleep(0.1)
    return attempt
"""


def say(text):
    print(f"guest: {text}")


def sh(command, *, check=True):
    result = subprocess.run(command, shell=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert (result.returncode == 0) == check, f"{command}: {result.returncode}\n{result.stdout}"
    return result.stdout.strip()


def shown(name, unit="duebell"):
    return sh(f"systemctl show {unit} --value -p {name}")


def wait_until(condition):
    give_up_at = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < give_up_at, "waited in vain"
        time.sleep(0.5)


def schedule(name, delay):
    """As the app's user, and with no second try."""
    sh(f"runuser -u app -- /opt/duebell/bin/python /schedule.py {name} {delay}")
    with SCHEDULED.open("a") as file:
        file.writelines(f"{name}-{n}\n" for n in range(50))


def all_arrive(after):
    wait_until(lambda: set(SCHEDULED.read_text().split()) == set(ARRIVED.read_text().split()))
    say(f"ok: all {len(SCHEDULED.read_text().split())} events arrived, signed and not early, after {after}")


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        signed = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}.".encode() + body
        if (
            self.headers["webhook-signature"]
            == f"v1,{base64.b64encode(hmac.digest(KEY, signed, 'sha256')).decode()}"
        ):
            with ARRIVED.open("a") as file:
                events = json.loads(body)["events"]
                file.writelines(f"{e['id']}\n" for e in events if e["due_ms"] <= time.time() * 1000)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def install():
    sh("python3 -m venv /opt/duebell && /opt/duebell/bin/pip install --no-index -f /wheels duebell")
    sh(f"{DUEBELL} systemd install --dry-run && test ! -e /etc/duebell")
    sh(f"{DUEBELL} systemd install")
    assert (shown("ActiveState"), shown("UnitFileState")) == ("active", "enabled")
    say(f"ok: installed from the wheel, on {sh('systemctl --version').splitlines()[0]}")
    assert sh("systemd-analyze verify duebell.service duebell.socket") == ""
    verdict = sh("systemd-analyze security --offline=true --threshold=20 duebell.service").splitlines()[-1]
    say(f"ok: the units verify; exposure {re.search(r'[0-9]+[.][0-9]', verdict)[0]}")

    sh("useradd app && useradd stranger && usermod --append --groups duebell app")
    assert "Permission denied" in sh(f"runuser -u stranger -- {DUEBELL} status", check=False)
    assert "Permission denied" in sh("runuser -u app -- ls /var/lib/duebell", check=False)
    sh(f"DUEBELL_URL=http://127.0.0.1:7368 DUEBELL_TOKEN=$(cat /var/lib/duebell/token) {DUEBELL} status")
    say("ok: the socket is for the group, TCP for the token, and the data for the service")

    Path("/schedule.py").write_text(SCHEDULE)
    Path("/root/hook.secret").write_text(f"whsec_{base64.b64encode(KEY).decode()}\n")
    sh("mkdir /etc/systemd/system/duebell.service.d")
    Path("/etc/systemd/system/duebell.service.d/override.conf").write_text(OVERRIDE)
    CONFIG.write_text(CONFIG.read_text() + WEBHOOK)
    sh(f"{DUEBELL} systemd install")
    schedule("first", "1s")
    all_arrive("installing again, with a credential")


def harm():
    schedule("before-kill", "5s")
    sh(f"kill -9 {shown('MainPID')}")
    schedule("during-restart", "0s")
    all_arrive("kill -9, with a caller waiting through the restart")

    schedule("before-freeze", "5s")
    sh(f"kill -STOP {(frozen := shown('MainPID'))}")
    wait_until(lambda: shown("MainPID") not in (frozen, "0"))
    assert "Watchdog timeout" in sh("journalctl -u duebell")
    all_arrive("a freeze that the watchdog ended")


def reload():
    wait_until(lambda: shown("ActiveState") == "active")
    pid, good = shown("MainPID"), CONFIG.read_text()
    schedule("before-reload", "5s")
    CONFIG.write_text(good + "leese = 1\n")
    sh("systemctl reload duebell", check=False)
    sh(f"kill -HUP {pid}")
    wait_until(lambda: "did you mean lease" in shown("StatusText"))
    assert "rejected the new config" in sh("journalctl -u duebell -p err")
    assert "serving" not in sh("journalctl -u duebell -p warning")
    CONFIG.write_text(good + "[queues.added]\n")
    sh("systemctl reload duebell")
    wait_until(lambda: "added" in sh(f"{DUEBELL} status") and "rejected" not in shown("StatusText"))
    assert shown("MainPID") == pid
    all_arrive("a bad reload and a good one")


def restore():
    schedule("before-backup", "20s")
    wait_until(lambda: shown("StatusText").startswith("50 scheduled"))
    sh(f"{DUEBELL} backup /root/duebell.backup && {DUEBELL} check --backup /root/duebell.backup")
    sh("systemctl stop duebell.socket duebell.service && mv /var/lib/duebell /var/lib/duebell.old")
    sh(f"{DUEBELL} restore /root/duebell.backup --config {CONFIG} && systemctl start duebell")
    all_arrive("a backup and a restore")


def as_shop(code):
    return sh(f"cd {SHOP} && runuser -u shop -- .venv/bin/python -c 'from jobs import hold; {code}'")


def start_job(name):
    as_shop(f'hold.using(id="{name}").enqueue("{name}")')
    wait_until((SHOP / f"{name}.1").exists)


def finish_job(name):
    """Returns the number of the attempt that finished."""
    (SHOP / f"{name}.go").touch()
    return int(as_shop(f'print(hold.job("{name}").result(timeout="3m"))'))


def worker():
    sh(f"useradd --groups duebell shop && install -d -o shop {SHOP} && ln -s /opt/duebell {SHOP}/.venv")
    (SHOP / "jobs.py").write_text(JOBS)
    sh("cp /opt/duebell/lib/*/site-packages/duebell/shipped/systemd/*-worker@.service /etc/systemd/system")
    sh("echo 'WORKER=jobs:tasks --processes 2' > /etc/duebell/shop.env")
    sh(f"systemctl enable --now {(unit := 'duebell-worker@shop')}")
    assert sh(f"systemd-analyze verify {unit}.service") == ""

    start_job("deploy")
    sh(f"systemctl restart --no-block {unit}")
    wait_until(lambda: shown("SubState", unit) == "stop-sigterm")
    assert finish_job("deploy") == 1
    assert "Failed with result" not in sh(f"journalctl -u {unit}")
    say("ok: a restart of the worker lets its running task finish")

    start_job("crash")
    sh(f"kill -9 {shown('MainPID', unit)}")
    wait_until((SHOP / "crash.2").exists)
    assert finish_job("crash") == 2
    say("ok: after kill -9 the worker starts again, and runs the task again")


def as_a_user():
    sh("useradd --create-home dev && loginctl enable-linger dev")
    wait_until(Path(runtime := f"/run/user/{sh('id -u dev')}", "systemd/private").exists)
    dev = f"runuser -u dev -- env XDG_RUNTIME_DIR={runtime} {DUEBELL}"
    sh(f"{dev} systemd install --user && {dev} schedule mine a --in 0s")
    assert json.loads(sh(f"{dev} ready mine --json"))["id"] == "a"
    sh("loginctl disable-linger dev")
    say("ok: a user's own service runs beside it")


def main():
    threading.Thread(
        target=ThreadingHTTPServer(("127.0.0.1", 8000), Receiver).serve_forever, daemon=True
    ).start()
    if ARRIVED.exists():
        wait_until(lambda: shown("ActiveState") == "active")
        all_arrive("a reboot")
        start_job("reboot")
        assert finish_job("reboot") == 1
        say("ok: the worker starts at boot")
        say("PASSED")
        return
    ARRIVED.touch()
    for step in (install, harm, reload, restore, worker, as_a_user):
        step()
    schedule("before-reboot", "30s")
    sh("touch /run/rebooting && systemctl --no-block reboot")


try:
    main()
except Exception:
    say("\nguest: ".join(traceback.format_exc().splitlines()))
    os.system("journalctl --no-pager -n 80")
    sys.exit(1)
