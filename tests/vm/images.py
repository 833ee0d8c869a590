"""Debian 12 on a disk image, and QEMU's command for it."""

import os
import shutil
import subprocess
import sys

from tests.support.daemon import ROOT

WORK = ROOT / ".vm"
PACKAGES = "systemd,systemd-sysv,udev,dbus,libpam-systemd,procps,python3,python3-venv,linux-image-cloud-amd64"
PIP = (sys.executable, "-m", "pip", "--quiet")
FOR_THE_GUEST = (
    "--python-version",
    "3.11",
    "--only-binary",
    ":all:",
    "--constraint",
    ROOT / "constraints.txt",
)


def run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def debian():
    """Kept between runs."""
    if os.geteuid() or not all(map(shutil.which, ("debootstrap", "mke2fs", "qemu-system-x86_64"))):
        sys.exit("This needs root, and: apt-get install debootstrap e2fsprogs qemu-system-x86")
    WORK.mkdir(exist_ok=True)
    base = WORK / "debian"
    if not base.exists():
        print("Fetching Debian 12", flush=True)
        shutil.rmtree(draft := WORK / "draft", ignore_errors=True)
        run("debootstrap", "--variant=minbase", f"--include={PACKAGES}", "bookworm", draft)
        draft.rename(base)
    return base


def new_root(base):
    print("Building the wheel and the disk", flush=True)
    shutil.rmtree(root := WORK / "root", ignore_errors=True)
    run("cp", "--archive", "--link", base, root)
    return root


def wheel_in(folder):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("duebell-*.whl"))


def make_disk(root):
    (disk := WORK / "disk").unlink(missing_ok=True)
    run("mke2fs", "-q", "-t", "ext4", "-d", root, disk, "3G")
    shutil.rmtree(root)
    return disk


def qemu(base, disk, network, kernel_options):
    [kernel], [initrd] = (base.glob(f"boot/{name}-*") for name in ("vmlinuz", "initrd.img"))
    return [
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "2G", "-nographic"),
        *(
            "-nic",
            network,
            "-kernel",
            kernel,
            "-initrd",
            initrd,
            "-drive",
            f"file={disk},format=raw,if=virtio",
        ),
        *("-append", f"root=/dev/vda rw console=ttyS0 quiet {kernel_options}"),
    ]
