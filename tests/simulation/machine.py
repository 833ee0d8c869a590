"""The real engine and embedded store, on simulated time and a simulated disk, behind a faulty network.

Nothing here uses a thread, a real clock or an unseeded choice, so a seed always gives the same run.
"""

import asyncio
import selectors
import sqlite3
from collections import Counter
from contextlib import ExitStack, asynccontextmanager, contextmanager, nullcontext, suppress
from functools import cache
from itertools import count, pairwise
from unittest.mock import patch

import msgspec

from duebell.engine import open_engine
from duebell.engine.core import actor, faults, turn
from duebell.engine.features.deadlines import batches
from duebell.engine.features.once.restoring import doubt_everything
from duebell.engine.features.recurring import series
from duebell.errors import Unavailable
from duebell.wire.operations import CLAIM
from duebell_storage.embedded import journal, schema, store
from duebell_storage.embedded.table import Table
from duebell_storage.protocol import Snapshot, StoreError

START_MS = 2_000_000_000_000
LONGEST_DELAY_S = 0.25
LONGEST_STALL_S = 0.4
_LONGEST_TURN_MS = 50
"""This leaves out its stalls."""
FAULTS = ("crash", "failed write", "stall", "clock step", "lost message", "repeated message", "late message")


class Loop(asyncio.SelectorEventLoop):
    """Time leaps to the next timer."""

    def __init__(self):
        self.now = 0.0
        selector = selectors.SelectSelector()
        selector.select = self._leap
        super().__init__(selector)

    def time(self):
        return self.now

    def _leap(self, timeout):
        assert timeout is not None, "every task waits for ever"
        self.now += timeout
        return []


class Lost(Exception):
    """The caller got no answer, or a 503."""


class Machine:
    """It is also the engine's clock."""

    def __init__(self, random, config, auditor, *, will_restore):
        self.random, self.config, self.auditor = random, config, auditor
        self.loop = asyncio.get_running_loop()
        self.happened = Counter()
        self.life = None
        self.tasks = set()
        self.fault = self.loop.create_future()
        self.files = _emptied_files()
        self.mark = Mark()
        # Each run has some faults and lacks others, since one kind can hide another.
        self.chances = {fault: random.choice([0, 0.004, 0.02]) for fault in FAULTS}
        self.chances |= {fault: 5 * self.chances[fault] for fault in FAULTS if "message" in fault}
        self._left = {"stall": 2, "clock step": 3}
        self._skews = [(0, 0)]
        """When the clock stepped, in elapsed time, and how wrong it was from then on."""
        self._will_restart = will_restore or self.chances["crash"]
        self._repeats = []
        self._to_restore = None

    def elapsed_ms(self):
        return int(self.loop.now * 1000 + 0.001)

    def now_ms(self):
        return START_MS + self._skews[-1][1] + self.elapsed_ms()

    def highest_ms(self):
        """The latest time that the clock has ever shown."""
        return max(START_MS + skew_ms + end_ms for _, end_ms, skew_ms in self._stretches())

    def lowest_ms(self, *, since_ms):
        """The earliest time that the daemon can have gone by, for a call sent at this elapsed time."""
        # A turn reads the clock as it begins, which may be before the call arrives.
        since_ms -= _LONGEST_TURN_MS + round(1000 * LONGEST_STALL_S) * self.happened["stall"]
        return min(
            START_MS + skew_ms + max(start_ms, since_ms)
            for start_ms, end_ms, skew_ms in self._stretches()
            if end_ms >= since_ms
        )

    def _stretches(self):
        for (start_ms, skew_ms), (end_ms, _) in pairwise([*self._skews, (self.elapsed_ms(), None)]):
            yield start_ms, end_ms, skew_ms

    def spawn(self, work):
        """An exception in any task ends the run."""

        def ended(task):
            self.tasks.discard(task)
            if not task.cancelled() and task.exception() and not self.fault.done():
                self.fault.set_result(task.exception())

        self.tasks.add(task := self.loop.create_task(work))
        task.add_done_callback(ended)
        return task

    def strikes(self, fault, where=""):
        if self.random.random() >= self.chances.get(fault, 0) or self._left.get(fault) == 0:
            return False
        if fault in self._left:
            self._left[fault] -= 1
        self.happened[f"{fault} {where}".strip()] += 1
        self.auditor.note(fault, where)
        return True

    def step_the_clock(self):
        # Across a restart or a restore a step cannot be seen, so it must fit the key window's margin.
        most_ms = 200 if self._will_restart else 10_000
        self._skews.append((self.elapsed_ms(), self._skews[-1][1] + self.random.randint(-most_ms, most_ms)))

    async def supervise(self):
        """Like systemd, until `life.end()` is called with no faults left."""
        for _ in count():
            if self._to_restore is not None:
                await self._replace_the_store(self._to_restore)
                self._to_restore = None
            life = self.life = Life(self)
            with suppress(Unavailable):
                async with open_engine(life, self.config, clock=self, random=self.random) as engine:
                    life.engine = engine
                    await life.ended.wait()
            if life.is_last:
                return
            await asyncio.sleep(self.random.choice([0.001, 0.05, 0.5, 6 if self.chances else 0]))

    async def backup(self):
        if (life := self.life).is_dead or life.engine is None:
            raise Lost
        with suppress(Unavailable):
            async with life.engine.backup() as snapshot:
                data = b"".join([chunk async for chunk in snapshot.chunks])
            if not life.is_dead:
                self.auditor.note("backup")
                return data
        raise Lost

    async def restore(self, backup):
        """Stop the daemon, and have it start again on this backup."""
        self._to_restore = backup
        self.life.ended.set()
        while self._to_restore is not None:
            await asyncio.sleep(0.05)

    async def _replace_the_store(self, backup):
        """As `duebell restore` does. That works on a draft, so a fault in it would only mean a second try."""
        table, log = self.files["table"], self.files["journal"]
        for name, rows in msgspec.msgpack.decode(backup).items():
            table.execute(f"DELETE FROM {name}")
            for row in rows:
                table.execute(f"INSERT INTO {name} VALUES ({', '.join('?' * len(row))})", row)
        [(folded,)] = table.execute("SELECT folded FROM store")
        log.execute("DELETE FROM entries")
        for sql, executions in journal.continue_from(folded):
            log.executemany(sql, executions)
        self.mark = Mark()
        self.auditor.restored(folded)
        self.happened["restore"] += 1
        async with store.open_store(Life(self, has_faults=False), self.config.storage) as draft:
            await doubt_everything(draft, draft.last_reading)

    async def travel(self):
        if self.strikes("lost message"):
            raise Lost
        await asyncio.sleep(
            self.random.uniform(0, LONGEST_DELAY_S) if self.strikes("late message") else 0.001
        )

    async def call(self, operation, queue, request):
        async def send():
            await self.travel()
            if (life := self.life).is_dead or life.engine is None:
                raise Lost
            try:
                answer = await life.engine.call(operation, queue, request, "the simulation")
            except Unavailable:
                raise Lost from None
            if life.is_dead:
                raise Lost
            self.auditor.answered(operation, queue, request, answer)
            return answer

        async def repeat():
            await asyncio.sleep(self.random.uniform(0, LONGEST_DELAY_S))
            with suppress(Lost):
                await send()

        if self.strikes("repeated message"):
            self._repeats.append((request, self.spawn(repeat())))
        answer = await send()
        await self.travel()
        return answer

    async def wait_for_repeats(self, request):
        if copies := [task for repeated, task in self._repeats if repeated is request]:
            await asyncio.wait(copies)

    async def batches(self, queue, request, most):
        """A stream, from which its reader hangs up after `most`."""
        if (life := self.life).is_dead or life.engine is None:
            return
        with suppress(Unavailable, Lost):
            async with life.engine.stream(queue, request) as subscriber:
                for _ in range(most):
                    if (batch := await life.engine.next_batch(subscriber)) is None or life.is_dead:
                        return
                    self.auditor.answered(CLAIM, queue, request, batch)
                    await self.travel()
                    yield batch


class Life:
    """One run of the daemon's process. Once it is dead, nothing that it does reaches the disk or a caller."""

    def __init__(self, machine, *, has_faults=True):
        self.machine, self._has_faults = machine, has_faults
        self.engine = None
        self.is_dead = self.is_last = False
        self.ended = asyncio.Event()

    def strikes(self, fault, where=""):
        return self._has_faults and self.machine.strikes(fault, where)

    async def pause(self, where):
        machine = self.machine
        if not self.is_dead:
            if self.strikes("clock step"):
                machine.step_the_clock()
            is_stalled = self.strikes("stall")
            longest_s = LONGEST_STALL_S if is_stalled else 0.03 if "fold" in where else 0.001
            await asyncio.sleep(machine.random.uniform(0, longest_s))
        if not self.is_dead and self.strikes("crash", where):
            self.is_dead = True
            self.ended.set()
        if self.is_dead:
            raise StoreError("the process is dead")

    @asynccontextmanager
    async def open_files(self, _):
        log, table = (Disk(self, name) for name in ("journal", "table"))
        opened = TableInMemory(writer=table, reader=table, descriptor=-1)
        try:
            yield journal.Journal(log, self.machine.mark), opened
        finally:
            await opened.close()


class TableInMemory(Table):
    def size_bytes(self):
        return 0

    @asynccontextmanager
    async def frozen(self):
        """There is no file to copy, so a backup holds the rows of each table."""
        if self.closed:
            raise StoreError("the store was closed during the backup")
        data = self.writer.dump()

        async def chunks():
            yield data

        yield Snapshot(len(data), chunks())


class Mark:
    path, number = "the mark", 0

    def set(self, number):
        self.number = number


class Disk:
    """Stands in for a connection. Each transaction is atomic, as SQLite promises."""

    _WRITES = (("INSERT", "commit"), ("DELETE", "trim"), ("PRAGMA", "checkpoint"))

    def __init__(self, life, name):
        self.path, self._life, self._file = name, life, life.machine.files[name]

    async def run(self, sql, parameters=()):
        step = next((step for word, step in self._WRITES if sql.startswith(word)), "read")

        def work():
            rows = self._file.execute(sql, parameters).fetchall()
            if step == "commit":
                self._life.machine.auditor.committed(*parameters[:2])
            return rows

        return await self._do(step, work)

    async def transact(self, statements):
        def work():
            for sql, executions in statements:
                self._file.executemany(sql, executions)
            self._life.machine.auditor.folded(self._file)

        await self._do("fold", work)

    def dump(self):
        file = self._file
        rows = {name: file.execute(f"SELECT * FROM {name}").fetchall() for name in _tables_of(file)}
        return msgspec.msgpack.encode(rows)

    async def _do(self, step, work):
        life = self._life
        await life.pause(f"before {step}")
        if life.strikes("failed write", f"before {step}"):
            raise StoreError("it failed")
        result = work()
        await life.pause(f"after {step}")
        if step != "read" and life.strikes("failed write", f"after {step}"):
            raise StoreError("it failed, and has landed")
        return result


@contextmanager
def simulated_files():
    """An engine's folder is then a `Life`."""
    with patch.object(store, "locked", nullcontext), patch.object(store, "open_files", Life.open_files):
        yield


@contextmanager
def watched_engine(machine):
    """The engine outlives an exception, even an assertion of the auditor's, so the run must be told of it.

    In half of the runs, even a small call takes several turns.
    """

    def report(_, error, **__):
        if not machine.fault.done():
            machine.fault.set_result(error)

    with ExitStack() as stack:
        for module in (actor, faults):
            stack.enter_context(patch.object(module, "log_fault", report))
        if machine.random.random() < 0.5:
            stack.enter_context(patch.object(turn, "ALLOWANCE_ROWS", 60))
            stack.enter_context(patch.multiple(batches, _MOST_ROWS_AT_ONCE=5, _DEADLINES_PER_PART=1))
            stack.enter_context(patch.object(series, "_STORED_PER_STEP", 2))
        yield


@cache
def _files():
    files = {name: sqlite3.connect(":memory:", isolation_level=None) for name in ("journal", "table")}
    files["journal"].executescript(";".join(journal.TABLES))
    files["table"].executescript(";".join(schema.TABLES))
    return files


def _tables_of(file):
    return [name for (name,) in file.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]


def _emptied_files():
    """They are kept from run to run, since compiling their statements takes longer than a run."""
    for file in _files().values():
        for name in _tables_of(file):
            file.execute(f"DELETE FROM {name}")
        file.execute("INSERT INTO store (id) VALUES ('simulated')")
    return _files()
