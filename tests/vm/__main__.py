"""Boots Debian in a virtual machine with no network, and runs guest.py in it under a real systemd."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

from tests.support.daemon import ROOT

WORK = ROOT / ".vm"
PACKAGES = "systemd,systemd-sysv,udev,dbus,libpam-systemd,procps,python3,python3-venv,linux-image-cloud-amd64"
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


def run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def debian():
    """Kept between runs."""
    base = WORK / "debian"
    if not base.exists():
        print("Fetching Debian 12", flush=True)
        shutil.rmtree(draft := WORK / "draft", ignore_errors=True)
        run("debootstrap", "--variant=minbase", f"--include={PACKAGES}", "bookworm", draft)
        draft.rename(base)
    return base


def build_disk(base):
    print("Building the wheel and the disk", flush=True)
    shutil.rmtree(root := WORK / "root", ignore_errors=True)
    run("cp", "--archive", "--link", base, root)
    pip, wheels = [sys.executable, "-m", "pip", "--quiet"], root / "wheels"
    run(*pip, "wheel", "--no-deps", "--wheel-dir", wheels, ROOT)
    for_the_guest = [
        "--python-version",
        "3.11",
        "--only-binary",
        ":all:",
        "--constraint",
        ROOT / "constraints.txt",
    ]
    run(*pip, "download", *for_the_guest, "--dest", wheels, *wheels.glob("duebell-*.whl"))
    shutil.copy(Path(__file__).with_name("guest.py"), root)
    units = root / "etc/systemd/system"
    (units / "guest.service").write_text(UNIT)
    (units / "serial-getty@ttyS0.service").symlink_to("/dev/null")
    (disk := WORK / "disk").unlink(missing_ok=True)
    run("mke2fs", "-q", "-t", "ext4", "-d", root, disk, "3G")
    shutil.rmtree(root)
    return disk


def boot(base, disk):
    """True if the guest says that it passed. The whole console goes to a file."""
    [kernel], [initrd] = (base.glob(f"boot/{name}-*") for name in ("vmlinuz", "initrd.img"))
    command = ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "2G", "-nic", "none"]
    command += [
        "-nographic",
        "-kernel",
        kernel,
        "-initrd",
        initrd,
        "-drive",
        f"file={disk},format=raw,if=virtio",
    ]
    command += [
        "-append",
        "root=/dev/vda rw console=ttyS0 quiet systemd.show_status=no systemd.wants=guest.service",
    ]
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
    tools = ("debootstrap", "mke2fs", "qemu-system-x86_64")
    if os.geteuid() or not all(map(shutil.which, tools)):
        sys.exit("This needs root, and: apt-get install debootstrap e2fsprogs qemu-system-x86")
    WORK.mkdir(exist_ok=True)
    base = debian()
    if not boot(base, build_disk(base)):
        sys.exit(f"FAILED: see {WORK / 'console.log'}")


main()
