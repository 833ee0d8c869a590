"""A lone blocking caller uses its own socket, which must fail and recover as the async client's does."""

import signal
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

import duebell
from tests.support.daemon import Daemon
from tests.support.waiting import PATIENCE_S

CANCELLED = b'HTTP/1.0 200 OK\r\n\r\n{"outcome": "cancelled", "state": "cancelled"}'


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE_S)
        yield listener


def address(listener):
    return f"127.0.0.1:{listener.getsockname()[1]}"


def test_it_starts_no_thread_and_cannot_be_used_once_closed(shared_daemon, queue_name):
    before = set(threading.enumerate())
    with shared_daemon.connect_sync(timeout=float("inf")) as bell:
        queue = bell.queue(queue_name)
        assert (queue.schedule("a", delay="1h"), queue.get("a").state) == ("created", "scheduled")
        assert set(threading.enumerate()) <= before
    with pytest.raises(duebell.Unavailable, match="closed"):
        queue.get("a")


@pytest.mark.long
def test_it_reconnects_to_a_unix_socket_after_a_kill(tmp_path):
    with Daemon(tmp_path, listen=f"unix:{tmp_path}/s") as daemon, daemon.connect_sync() as bell:
        bell.queue("q").schedule("a", delay="1h")
        daemon.kill()
        daemon.start()
        assert bell.queue("q").cancel("a") == "cancelled"


def test_after_a_timeout_the_whole_client_moves_to_the_next_daemon(listener, shared_daemon, queue_name):
    urls = [address(listener), shared_daemon.url]
    with duebell.connect_sync(urls, token=shared_daemon.token, timeout=1) as bell:
        with pytest.raises(duebell.Unavailable, match="timed out"):
            bell.queue(queue_name).schedule("a", due_ms=0)
        assert bell.queue(queue_name).claim() == []  # It is never repeated, and goes through the event loop.


def test_it_checks_a_certificate(listener, tmp_path, monkeypatch):
    def answer():
        with listener.accept()[0] as plain, context.wrap_socket(plain, server_side=True) as channel:
            channel.recv(9999)
            channel.sendall(CANCELLED)

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    (authority := trustme.CA()).issue_cert("127.0.0.1").configure_cert(context)
    with ThreadPoolExecutor(1) as server, duebell.connect_sync(f"https://{address(listener)}") as bell:
        for _ in range(4):  # Each call tries once more with the authorities loaded again.
            server.submit(answer)
        with pytest.raises(duebell.DuebellError, match="cannot trust the certificate"):
            bell.queue("q").cancel("a")
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert bell.queue("q").cancel("a") == "cancelled"


@pytest.mark.parametrize("kind", [KeyboardInterrupt, TimeoutError])
def test_a_signal_handlers_exception_comes_out_and_the_next_call_gets_its_own_answer(listener, kind):
    def interrupt(*_):
        raise kind

    def answer():
        with listener.accept()[0] as first:
            first.recv(9999)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            with listener.accept()[0] as second:
                second.recv(9999)
                second.sendall(CANCELLED)

    before = signal.signal(signal.SIGUSR1, interrupt)
    with ThreadPoolExecutor(1) as server, duebell.connect_sync(address(listener)) as bell:
        server.submit(answer)
        with pytest.raises(kind):
            bell.queue("q").cancel("a")
        assert bell.queue("q").cancel("b") == "cancelled"
    signal.signal(signal.SIGUSR1, before)
