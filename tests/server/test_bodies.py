"""Request bodies: slow ones hold up nobody, and all of them stay within their memory."""

import http.client
import json
import os
import shutil
import sys
from contextlib import AsyncExitStack, ExitStack, closing, suppress
from itertools import pairwise
from pathlib import Path

import anyio
import pytest
from starlette.requests import ClientDisconnect, Request

from duebell.errors import NotStarted
from duebell.server import bodies
from duebell.server.bodies import Allowance, read_body
from tests.support.daemon import Daemon
from tests.support.engine import background_tasks
from tests.support.waiting import PATIENCE_S, wait_until

MIB = 2**20
_PATIENT = """
import duebell.cli, duebell.server.bodies
duebell.server.bodies._SILENCE_S = duebell.server.bodies._UPLOAD_S = 3600
duebell.cli.main()
"""


@pytest.fixture(scope="module")
def patient_daemon(tmp_path_factory):
    """It cuts off no upload, so a call that waited behind one would never be answered."""
    with Daemon(tmp_path_factory.mktemp("patient"), command=[sys.executable, "-c", _PATIENT]) as daemon:
        yield daemon


def unnamed_files(pid, folder):
    links = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            links.append(str(descriptor.readlink()))
    return [link for link in links if link.startswith(f"{folder}/") and link.endswith("(deleted)")]


@pytest.mark.parametrize("is_chunked", [False, True], ids=["with a length", "chunked"])
def test_unfinished_uploads_hold_up_no_other_call_and_leave_no_file(patient_daemon, queue_name, is_chunked):
    daemon, path = patient_daemon, f"/v1/queues/{queue_name}/events"

    def send(connection, data):
        connection.send(b"%x\r\n%b\r\n" % (len(data), data) if is_chunked else data)

    def event(id):
        return json.dumps({"events": [{"id": id, "due_ms": 0}]}).encode()

    with ExitStack() as stack:
        uploads = []
        for _ in range(4):
            upload = stack.enter_context(
                closing(http.client.HTTPConnection(daemon.listen, timeout=PATIENCE_S))
            )
            upload.putrequest("POST", path)
            upload.putheader("Authorization", f"Bearer {daemon.token}")
            upload.putheader(
                *(("Transfer-Encoding", "chunked") if is_chunked else ("Content-Length", 4 * MIB))
            )
            upload.endheaders()
            send(upload, b" " * MIB)
            uploads.append(upload)
        wait_until(lambda: len(unnamed_files(daemon.process.pid, daemon.data)) == len(uploads))
        assert daemon.request("PUT", f"{path}/small", {"due_ms": 0, "payload": "x" * 10_000}).status == 200
        assert daemon.request("POST", path, event("large").ljust(16 * MIB)).status == 200
        uploads.pop().close()
        for number, upload in enumerate(uploads):
            send(upload, event(f"slow{number}").rjust(3 * MIB))
            send(upload, b"")
        for number, upload in enumerate(uploads):
            with upload.getresponse() as response:
                assert json.load(response) == {"results": [{"id": f"slow{number}", "outcome": "created"}]}
    wait_until(lambda: not unnamed_files(daemon.process.pid, daemon.data))


class Caller:
    """Sends a body as the test says, and keeps its share until `finish`."""

    def __init__(self, tasks, allowance, *chunks, is_whole=True):
        self.outcome = None
        self.messages, self._inbox = list(chunks), anyio.Event()
        self._is_whole, self._has_hung_up, self._finished = is_whole, False, anyio.Event()
        tasks.start_soon(self._call, allowance)

    def send_last(self, chunk):
        self.messages.append(chunk)
        self._is_whole = True
        self._inbox.set()

    def hang_up(self):
        self._has_hung_up = True

    def finish(self):
        self._finished.set()

    async def _receive(self):
        if self._has_hung_up:
            return {"type": "http.disconnect"}
        while not self.messages:
            self._inbox = anyio.Event()
            await self._inbox.wait()
        chunk = self.messages.pop(0)
        return {
            "type": "http.request",
            "body": chunk,
            "more_body": bool(self.messages) or not self._is_whole,
        }

    async def _call(self, allowance):
        request = Request({"type": "http", "headers": []}, self._receive)
        try:
            async with AsyncExitStack() as stack:
                self.outcome = await read_body(request, allowance, stack)
                await self._finished.wait()
        except (NotStarted, ClientDisconnect) as error:
            self.outcome = type(error)


@pytest.fixture
def allowance(tmp_path, monkeypatch):
    monkeypatch.setattr(bodies, "_SILENCE_S", PATIENCE_S)
    return Allowance(tmp_path)


async def settle():
    await anyio.wait_all_tasks_blocked()


async def test_large_bodies_take_turns_and_a_small_one_passes_them(allowance):
    large, small = b"l" * 4 * MIB, b"s" * 300_000
    async with background_tasks() as tasks:
        first, gone, last, passing = (Caller(tasks, allowance, body) for body in (large, large, large, small))
        await settle()
        assert [caller.outcome for caller in (first, gone, last, passing)] == [large, None, None, small]
        gone.hang_up()
        first.finish()
        await settle()
        assert (gone.outcome, last.outcome) == (ClientDisconnect, large)


async def test_hundreds_of_stalled_uploads_keep_little_in_memory_and_hold_up_nobody(allowance, tmp_path):
    start = os.urandom(50_000)
    async with background_tasks() as tasks:
        stalled = [Caller(tasks, allowance, start, is_whole=False) for _ in range(300)]
        prompt = Caller(tasks, allowance, start, b"prompt")
        await settle()
        assert prompt.outcome == start + b"prompt"
        assert len(unnamed_files("self", tmp_path)) >= len(stalled) - bodies._BUFFERS_BYTES // len(start)
        assert not list(tmp_path.iterdir())
        for first in range(0, len(stalled), 100):
            for caller in stalled[first : first + 100]:
                caller.send_last(b"end")
                caller.finish()
            await settle()
        assert {caller.outcome for caller in stalled} == {start + b"end"}
    assert (allowance.buffered_bytes, allowance.uploads, unnamed_files("self", tmp_path)) == (0, 0, [])


async def test_large_uploads_do_not_all_write_in_one_pass_of_the_event_loop(allowance):
    chunk = b"x" * 600_000
    async with background_tasks() as tasks:
        callers = [Caller(tasks, allowance, chunk, b"y", b"z") for _ in range(10)]
        await anyio.lowlevel.checkpoint()
        unread = [sum(len(caller.messages) for caller in callers)]
        while unread[-1]:
            await anyio.lowlevel.checkpoint()
            unread.append(sum(len(caller.messages) for caller in callers))
        assert {before - after for before, after in pairwise(unread)} <= {0, 1}
        assert unread[0] >= len(callers)


async def test_too_many_waiting_large_bodies_are_refused_and_a_small_one_is_not(allowance, monkeypatch):
    monkeypatch.setattr(bodies, "_MOST_WAITING", 1)
    large, small = b"l" * 4 * MIB, b"s" * 10_000
    async with background_tasks() as tasks:
        callers = [Caller(tasks, allowance, body) for body in (large, large, large, large, small)]
        await settle()
        assert [caller.outcome for caller in callers] == [large, None, None, NotStarted, small]


async def test_bodies_take_turns_in_memory_when_the_disk_fills(allowance, monkeypatch, tmp_path):
    start, end = os.urandom(MIB), os.urandom(MIB)
    async with background_tasks() as tasks:
        begun = Caller(tasks, allowance, start, is_whole=False)
        await settle()
        full = shutil.disk_usage(tmp_path)._replace(free=0)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
        first, second = Caller(tasks, allowance, start, is_whole=False), Caller(tasks, allowance, start, end)
        begun.send_last(end)
        await settle()
        assert (second.outcome, begun.outcome, len(unnamed_files("self", tmp_path))) == (None, None, 1)
        first.send_last(end)
        await settle()
        assert [caller.outcome for caller in (first, second, begun)] == [start + end] * 3


async def test_a_daemon_without_a_data_folder_takes_large_bodies(allowance, tmp_path):
    allowance.folder = tmp_path / "missing"
    async with background_tasks() as tasks:
        stalled = Caller(tasks, allowance, b"s" * MIB, is_whole=False)
        prompt = Caller(tasks, allowance, b"p" * MIB)
        await settle()
        assert (stalled.outcome, prompt.outcome) == (None, b"p" * MIB)


async def test_an_upload_that_runs_out_of_time_is_refused(allowance, monkeypatch):
    monkeypatch.setattr(bodies, "_UPLOAD_S", -1)
    async with background_tasks() as tasks:
        caller = Caller(tasks, allowance, b"x" * 10_000, b"x")
        await settle()
        assert (caller.outcome, allowance.buffered_bytes) == (NotStarted, 0)
