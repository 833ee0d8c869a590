"""What the client does when the daemon is away, or is not the daemon."""

import ssl

import anyio
import pytest
import trustme
from anyio.abc import SocketAttribute
from anyio.streams.tls import TLSListener

import duebell
from tests.support.daemon import Daemon
from tests.support.engine import background_tasks, eventually, ids, next_batch, on_both_backends


@on_both_backends
async def test_calls_subscriptions_and_leases_carry_on_across_a_kill(daemon):
    async with daemon.connect() as bell, bell.queue("q").subscribe() as batches:
        await bell.queue("q").schedule("before", due_ms=0)
        [held] = await next_batch(batches)
        daemon.kill()
        daemon.start()
        assert await bell.queue("q").schedule("after", due_ms=0) == "created"
        assert await held.ack() == "ok"
        assert ids(await next_batch(batches)) == ["after"]


async def test_a_call_waits_for_a_daemon_that_is_restarting(daemon):
    daemon.kill()
    async with daemon.connect(reconnect_for=60) as bell, anyio.create_task_group() as tasks:
        tasks.start_soon(anyio.to_thread.run_sync, daemon.start)
        assert await bell.queue("q").schedule("a", due_ms=0) == "created"


@pytest.mark.long
@pytest.mark.parametrize(("dry_run", "expected"), [(False, duebell.Unavailable), (True, duebell.NotStarted)])
async def test_a_call_that_has_changed_its_first_page_does_not_say_that_it_did_nothing(
    daemon, monkeypatch, dry_run, expected
):
    async with daemon.connect(reconnect_for=0) as bell:
        queue = bell.queue("q")
        await queue.schedule_many({"id": number, "delay": "1d"} for number in range(10_000))
        await queue.schedule("on-the-second-page", delay="2d")
        backend = queue._calls.backend
        call = backend.call

        async def call_and_kill(*arguments):
            answer = await call(*arguments)
            daemon.kill()
            await backend._idle.pop()[0].close()  # So that the next page is refused before it is sent.
            return answer

        monkeypatch.setattr(backend, "call", call_and_kill)
        with pytest.raises(duebell.Unavailable, match="nothing is listening") as raised:
            await queue.cancel_many(all=True, dry_run=dry_run)
    assert raised.type is expected


async def test_an_absent_daemon_and_a_wrong_token_are_named(daemon):
    async with duebell.connect(daemon.url, token="wrong") as bell:
        for call in (bell.queues, lambda: bell.queue("q").consume(print)):
            with pytest.raises(duebell.Unauthorized, match="does not accept this token"):
                await call()
    daemon.kill()
    async with daemon.connect(reconnect_for=0) as bell:
        with pytest.raises(duebell.Unavailable, match=f"{daemon.url}: nothing is listening"):
            await bell.queues()


@pytest.mark.parametrize(
    "url", ["ftp://a", "http://", "http://a:x", "http://u:secret@a", "unix:", "http://a\r\nb"]
)
async def test_a_bad_url_is_refused_without_repeating_it(url):
    with pytest.raises(duebell.InvalidRequest, match=r"^url: expected http://HOST:PORT, .*unix:PATH$"):
        await duebell.connect(url).__aenter__()


async def test_the_local_daemon_is_found_and_a_dead_one_is_not(tmp_path, monkeypatch):
    state = {"XDG_STATE_HOME": str(tmp_path / "state")}
    monkeypatch.setenv(*next(iter(state.items())))
    with (
        Daemon(tmp_path / "a", environment=state) as first,
        Daemon(tmp_path / "b", environment=state) as second,
    ):
        async with duebell.connect() as bell:
            with pytest.raises(duebell.InvalidRequest, match="several daemons"):
                await bell.queues()
            first.kill()
            await bell.queue("q").schedule("a", due_ms=0)
        assert second.request("GET", "/v1/queues/q/events/a").status == 200


@pytest.fixture
async def impostor():
    """Reads one request on each connection, sends the next of `replies`, and hangs up."""

    async def handle(stream):
        async with stream:
            handle.requests.append(await stream.receive())
            if handle.replies:
                await stream.send(handle.replies.pop(0))

    handle.requests, handle.replies = [], []
    async with (
        await anyio.create_tcp_listener(local_host="127.0.0.1") as listener,
        background_tasks() as tasks,
    ):
        tasks.start_soon(listener.serve, handle)
        handle.url = f"http://127.0.0.1:{listener.extra(SocketAttribute.local_port)}"
        yield handle


def reply(status, body):
    return b"HTTP/1.1 %d X\r\nconnection: close\r\ncontent-length: %d\r\n\r\n%b" % (status, len(body), body)


async def test_get_ready_and_schedule_are_never_repeated_but_a_read_is(impostor):
    async with duebell.connect(impostor.url, reconnect_for=60) as bell:
        for call in (bell.queue("q").get_ready, lambda: bell.queue("q").schedule("a", due_ms=0)):
            with pytest.raises(duebell.Unavailable, match="no answer"):
                await call()
        assert len(impostor.requests) == 2
        impostor.replies += [reply(502, b"<html>"), reply(200, b'{"queues": []}')]
        assert await bell.queues() == []


@pytest.mark.parametrize("method", ["get", "get_deadline", "get_recurring", "payment", "reconciliation"])
async def test_a_missing_route_is_not_taken_for_a_missing_event(impostor, method):
    problem = b'{"type": "urn:duebell:no-such-route", "title": "", "status": 404, "detail": "no route"}'
    impostor.replies.append(reply(404, problem))
    async with duebell.connect(impostor.url) as bell:
        with pytest.raises(duebell.DuebellError, match="no route: the daemon is older than this client"):
            await getattr(bell.queue("q"), method)(*[] if method == "reconciliation" else ["a"])


async def test_a_proxy_that_refuses_a_large_body_is_named(impostor):
    impostor.replies.append(reply(413, b"<html>"))
    async with duebell.connect(impostor.url) as bell:
        with pytest.raises(duebell.DuebellError, match=r"a proxy at .* 16 MiB"):
            await bell.queue("q").schedule("a", due_ms=0)


async def test_get_ready_returns_what_it_has_when_a_later_page_is_lost(impostor, daemon):
    daemon.request("POST", "/v1/queues/q/events", {"events": [{"id": id, "due_ms": 0} for id in "ab"]})
    impostor.replies.append(reply(200, daemon.request("POST", "/v1/queues/q/ready", {"limit": 1}).body))
    async with duebell.connect(impostor.url) as bell:
        assert ids(await bell.queue("q").get_ready()) == ["a"]
    await eventually(lambda: len(impostor.requests) == 2)


@pytest.mark.parametrize(
    "answer", [reply(200, b"<html>"), reply(404, b"<html>"), b"-ERR unknown command\r\n"]
)
async def test_another_kind_of_server_gives_an_error_and_not_an_empty_answer(impostor, answer):
    impostor.replies.append(answer)
    async with duebell.connect(impostor.url, reconnect_for=0) as bell:
        with pytest.raises(duebell.DuebellError):
            await bell.queue("q").get("a")


NO_QUEUES = b'{"queues": []}'
UNTIL_CLOSED = b"HTTP/1.0 200 OK\r\n\r\n"
INTERIM = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n"


@pytest.mark.parametrize(
    "answer", [INTERIM + reply(200, NO_QUEUES), UNTIL_CLOSED + NO_QUEUES, INTERIM + UNTIL_CLOSED + NO_QUEUES]
)
async def test_interim_responses_are_skipped_and_a_body_may_end_by_closing(impostor, answer):
    impostor.replies += [answer, answer]
    async with duebell.connect(impostor.url, reconnect_for=0) as bell:
        assert [await bell.queues(), await bell.queues()] == [[], []]


@pytest.mark.parametrize(
    "answer",
    [
        INTERIM,
        UNTIL_CLOSED,
        UNTIL_CLOSED + NO_QUEUES[:-1],
        reply(200, NO_QUEUES + b" ")[:-1],
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\ne\r\n%b\r\n" % NO_QUEUES,
        b"HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\n",
    ],
)
async def test_an_answer_that_is_cut_short_counts_as_none(impostor, answer):
    impostor.replies.append(answer)
    async with duebell.connect(impostor.url, reconnect_for=0) as bell:
        with pytest.raises(duebell.Unavailable, match="no answer"):
            await bell.queues()


async def test_the_authorities_are_loaded_once_and_again_when_they_no_longer_fit(tmp_path, monkeypatch):
    def renew():
        (authority := trustme.CA()).issue_cert("127.0.0.1").configure_cert(context)
        authority.cert_pem.write_to_path(trusted)

    async def handle(stream):
        async with stream:
            await stream.receive()
            await stream.send(UNTIL_CLOSED + NO_QUEUES)

    context, trusted = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), tmp_path / "ca.pem"
    monkeypatch.setenv("SSL_CERT_FILE", str(trusted))
    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as tcp, background_tasks() as tasks:
        tasks.start_soon(TLSListener(tcp, context, standard_compatible=False).serve, handle)
        url = f"https://127.0.0.1:{tcp.extra(SocketAttribute.local_port)}"
        async with duebell.connect(url, reconnect_for=0) as bell:
            renew()
            assert await bell.queues() == []
            trusted.unlink()
            assert await bell.queues() == []
            renew()
            assert await bell.queues() == []
