"""A TCP proxy on loopback that can fall silent, as a network does."""

import socket
import threading
from contextlib import suppress


class Proxy:
    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._open = threading.Event()
        self._sockets, self._threads = [self._listener], []

    def __enter__(self):
        self.mend()
        self._spawn(self._accept)
        return self

    def __exit__(self, *_):
        self.mend()
        self.refuse()
        for thread in self._threads:
            thread.join()
        for each in self._sockets:
            each.close()

    def refuse(self):
        """For good: hang up on everyone, and stop listening."""
        for each in self._sockets:
            self._shut(each)
            self._threads[0].join()  # Once the listener is shut, no more are added.

    def cut(self):
        """Nothing passes until `mend`, not even a hang-up."""
        self._open.clear()

    def mend(self):
        self._open.set()

    def _spawn(self, function, *arguments):
        self._threads.append(thread := threading.Thread(target=function, args=arguments))
        thread.start()

    def _accept(self):
        with suppress(OSError):
            while True:
                self._sockets += (pair := [self._listener.accept()[0], socket.socket()])
                for each in pair:
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if pair[1].connect_ex(self._target):
                    self._shut(pair[0])
                    continue
                self._spawn(self._pump, *pair)
                self._spawn(self._pump, *reversed(pair))

    def _pump(self, source, target):
        with suppress(OSError):
            while (data := source.recv(2**16)) and self._open.wait():
                target.sendall(data)
        self._open.wait()
        self._shut(target)

    @staticmethod
    def _shut(each):
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
