"""A real webhook receiver on loopback. Signatures are checked by the `standardwebhooks` package."""

import base64
import json
import threading
import time
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from standardwebhooks import Webhook, WebhookVerificationError

SECRET = "whsec_" + base64.b64encode(b"a secret of thirty-two bytes, ok").decode()


class Post(NamedTuple):
    at: float
    path: str
    headers: dict
    body: bytes

    @property
    def events(self):
        return json.loads(self.body)["events"]

    def is_signed_with(self, secret):
        with suppress(WebhookVerificationError):
            return bool(Webhook(secret).verify(self.body, self.headers))
        return False


class Receiver:
    """A reply is (status, headers, body), or a function of the post that gives one; None hangs up.

    It speaks HTTP/1.0, so a body ends where the connection does.
    """

    def __init__(self, tls=None):
        self.posts = []
        self.script = deque()
        self.usual = (204, {}, b"")
        self.hangs_up_over_bytes = float("inf")
        """A larger request is answered with 413 and left unread, which resets the connection."""
        self.released = threading.Event()
        self._tls = tls
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.receiver, self._server.request_queue_size = self, 128
        self._server.server_bind()
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.02])
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}/due"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.released.set()
        if self._thread.is_alive():
            self._server.shutdown()
        self._server.server_close()

    def listen(self):
        """Until this is called, connections are refused."""
        self._server.server_activate()
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        self._thread.start()
        return self

    def hang(self, _):
        self.released.wait()
        return 204, {}, b""

    @property
    def ids(self):
        return [event["id"] for post in list(self.posts) for event in post.events]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver, size = self.server.receiver, int(self.headers["content-length"])
        if size > receiver.hangs_up_over_bytes:
            self.send_error(413)
            return
        body = self.rfile.read(size)
        receiver.posts.append(post := Post(time.monotonic(), self.path, dict(self.headers), body))
        reply = receiver.script.popleft() if receiver.script else receiver.usual
        if (reply := reply(post) if callable(reply) else reply) is None:
            return
        status, headers, body = reply
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass
