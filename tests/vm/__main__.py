"""Boots Debian in a virtual machine with no network, and runs guest.py in it under a real systemd."""

import shutil
import subprocess
import sys
import threading
from pathlib import Path

from tests.vm.images import FOR_THE_GUEST, PIP, WORK, debian, make_disk, new_root, qemu, run, wheel_in

LONGEST_S = 1500
UNIT = """
[Unit]
After=multi-user.target
[Service]
Type=oneshot
ExecStart=/usr/bin/python3 -u /guest.py
ExecStopPost=sh -c 'test -e /run/rebooting || systemctl --no-block poweroff'
StandardOutput=file:/dev/ttyS0
StandardError=inherit
"""


def build_disk(base):
    root = new_root(base)
    run(*PIP, "download", *FOR_THE_GUEST, "--dest", root / "wheels", wheel_in(root / "wheels"))
    shutil.copy(Path(__file__).with_name("guest.py"), root)
    units = root / "etc/systemd/system"
    (units / "guest.service").write_text(UNIT)
    (units / "serial-getty@ttyS0.service").symlink_to("/dev/null")
    return make_disk(root)


def boot(base, disk):
    """True if the guest says that it passed. The whole console goes to a file."""
    command = qemu(base, disk, "none", "systemd.show_status=no systemd.wants=guest.service")
    passed = False
    with (
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as machine,
        (WORK / "console.log").open("wb", buffering=0) as console,
    ):
        (timer := threading.Timer(LONGEST_S, machine.kill)).start()
        try:
            for line in machine.stdout:
                console.write(line)
                _, is_ours, text = line.decode(errors="replace").rstrip().partition("guest: ")
                if is_ours:
                    print(text, flush=True)
                    passed |= text == "PASSED"
        finally:
            timer.cancel()
            machine.kill()
    return passed


def main():
    base = debian()
    if not boot(base, build_disk(base)):
        sys.exit(f"FAILED: see {WORK / 'console.log'}")


main()
