"""Telling systemd how the daemon is, for `Type=notify`."""

import os
import socket

from duebell.logs import log


def notify(*assignments: str) -> None:
    """Does nothing unless systemd started this process."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):
        address = "\0" + address[1:]
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.settimeout(1)
            channel.sendto("\n".join(assignments).encode(), address)
    except OSError as error:
        log.warning("cannot reach systemd", cause=str(error))
