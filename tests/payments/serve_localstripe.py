"""Serves localstripe on a socket that it inherits. Its own command listens on every interface."""

import os
import socket
import sys

from aiohttp import web
from localstripe.resources import Store
from localstripe.server import app


def refuse_writes(event, arguments):
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        raise PermissionError(f"localstripe may not write {arguments[0]}")


if __name__ == "__main__":
    Store.dump_to_disk = lambda _: None  # It would save every change to a fixed path, which others share.
    sys.addaudithook(refuse_writes)
    web.run_app(app, sock=socket.socket(fileno=int(sys.argv[1])), print=None)
