"""Cuts the power of a virtual machine whose daemon is under load, and then does so with fsync off."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from random import Random

import anyio

import duebell
from tests.faults.witness import CONFIG, Witness
from tests.vm.images import FOR_THE_GUEST, PIP, WORK, debian, make_disk, new_root, qemu, run, wheel_in

TOKEN = "only-for-this-machine"
INIT = f"""#!/usr/bin/python3
import fcntl, os, socket, struct, sys
card, handle = socket.if_nameindex()[-1][1].encode(), socket.socket()
address = struct.pack("16sH2x4s16x", card, socket.AF_INET, bytes([10, 0, 2, 15]))
fcntl.ioctl(handle, 0x8916, address)  # SIOCSIFADDR
fcntl.ioctl(handle, 0x8914, struct.pack("16sH22x", card, 1))  # SIOCSIFFLAGS: up
sys.path.insert(0, "/site")
os.environ["DUEBELL_TOKEN"] = "{TOKEN}"
from duebell_storage.embedded import files
if "no-fsync" in open("/proc/cmdline").read():
    files._JOURNAL_PRAGMAS += ("synchronous = OFF",)
sys.argv[1:] = "serve --config /duebell.toml --data /data --listen 0.0.0.0:7368 --allow-plain-http".split()
import duebell.cli
duebell.cli.main()
"""


def build_disk(base):
    root = new_root(base)
    run(*PIP, "install", *FOR_THE_GUEST, "--target", root / "site", wheel_in(root / "wheels"))
    (root / "duebell.toml").write_text(CONFIG)
    (root / "serve").write_text(INIT)
    (root / "serve").chmod(0o755)
    return make_disk(root)


@contextmanager
def booted(base, disk, flag):
    """The guest can reach nothing. One port of the host's loopback leads to it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    network = f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:7368"
    command = qemu(base, disk, network, f"init=/serve {flag}")
    with (
        (WORK / "console.log").open("wb") as console,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=console) as machine,
    ):
        try:
            give_up_at = time.monotonic() + 300
            while "is listening" not in (text := (WORK / "console.log").read_text(errors="replace")):
                if "Kernel panic" in text or time.monotonic() > give_up_at:
                    raise NoStart(
                        next((line for line in text.splitlines() if "duebell: " in line), text[-2000:])
                    )
                time.sleep(0.2)
            yield machine, duebell.connect(f"http://127.0.0.1:{port}", token=TOKEN, reconnect_for=0)
        finally:
            machine.kill()


class NoStart(Exception):
    pass


async def cut(base, image, times, flag=""):
    """True if nothing was lost."""
    random, witness = Random(0), Witness()
    run("cp", "--sparse=always", image, disk := WORK / "cut")
    try:
        for number in range(times):
            with booted(base, disk, flag) as (machine, connecting):
                await witness.load_until(connecting, random.randrange(1000, 4000), machine.kill)
            print(f"cut {number + 1}, after {witness.answered:,} answered writes", flush=True)
        with booted(base, disk, flag) as (_, connecting):
            lost = await witness.look_for_everything(connecting)
    except NoStart as error:
        print(f"The daemon did not start: {error}")
        assert witness.answered, "it never ran"
        return False
    finally:
        disk.unlink()
    print(f"{lost:,} of {witness.answered:,} answered writes were lost.")
    return not lost


def main():
    base = debian()
    image = build_disk(base)
    if not anyio.run(cut, base, image, int(sys.argv[1]) if sys.argv[1:] else 20):
        sys.exit("FAILED")
    print("With the journal's fsync off:")
    if anyio.run(cut, base, image, 2, "no-fsync"):
        sys.exit("FAILED: this test cannot tell whether anything is fsynced")
    print("PASSED")


main()
