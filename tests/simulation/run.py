"""One seed's run: a few seconds of faults, then calm, in which everything must finish."""

import asyncio
from contextlib import suppress
from functools import cache
from random import Random
from typing import NamedTuple, get_args

from duebell.config import load_config
from duebell.rules.policy import Reason
from duebell.wire import operations, requests
from duebell_storage.records import FINISHED, State
from tests.simulation import deadlines, groups, notices, restores
from tests.simulation.auditor import Auditor, is_hidden
from tests.simulation.cast import KEY_WINDOW_S, Cast
from tests.simulation.machine import Loop, Machine, simulated_files, watched_engine
from tests.simulation.series import Series

STORM_S = 3
LONGEST_STORM_S = 40
"""With a restore, faults go on until it is over, and they may slow it down a great deal."""
CALM_S = 120


class Parts(NamedTuple):
    """What takes part in a run. Each seed leaves some out, which keeps runs short and stories readable."""

    events: bool
    payments: bool
    deadlines: bool
    ordinary_series: bool
    once_series: bool
    notices: bool
    restore: bool
    groups: bool


_CHANCES = Parts(
    events=0.45,
    payments=0.65,
    deadlines=0.3,
    ordinary_series=0.2,
    once_series=0.25,
    notices=0.35,
    restore=0.25,
    groups=0.35,
)


class BrokenPromise(Exception):
    def __init__(self, seed, cause, story):
        super().__init__(f"seed {seed}: {cause!r}\nTo replay it: make simulation ARGS='--replay {seed}'")
        self.story = story


def simulate(seed):
    """The run's story, and a count of its faults and of what it checked."""
    auditor, loop = Auditor(), Loop()
    with simulated_files():
        machine, fault = loop.run_until_complete(_run(Random(seed), auditor))
    loop.close()
    if fault is not None:
        raise BrokenPromise(seed, fault, auditor.story) from fault
    return auditor.story, machine.happened


@cache
def _config(heap_events, fold_bytes, has_notices, has_ledger, kind_of_groups):
    common = {"notify_queue": notices.QUEUE, "notify_on": list(get_args(Reason))} if has_notices else {}
    common |= {"groups": groups.KINDS[kind_of_groups]} if kind_of_groups else {}
    once = {"once": True, "payments": has_ledger, "key_window": f"{KEY_WINDOW_S}s", "retention": "2s"}
    return load_config(
        {
            "storage": {"heap_events": heap_events, "fold_bytes": fold_bytes},
            "defaults": {
                "max_attempts": 4,
                "backoff": {"initial": "50ms", "max": "500ms"},
                "retention": "1s",
            },
            "queues": {
                "work": common | {"retention": "1h"},
                deadlines.QUEUE: common | {"retention": "1h"},
                "pay": common | once | ({"notify_after": "50ms"} if has_notices else {}),
            },
        }
    )


async def _run(random, auditor):
    parts = Parts(*(random.random() < chance for chance in _CHANCES))
    if not (parts.payments or parts.deadlines or parts.ordinary_series or parts.once_series):
        parts = parts._replace(events=True)
    sizes = random.choice([1, 3, 20]), random.choice([3000, 12_000, 40_000])
    kind_of_groups = random.choice(list(groups.KINDS)) if parts.groups else None
    config = _config(*sizes, parts.notices, random.random() < 0.6, kind_of_groups)
    machine = auditor.clock = Machine(random, config, auditor, will_restore=parts.restore)
    auditor.note("parts", *(name for name in parts._fields if getattr(parts, name)))
    if parts.groups:
        auditor.note("groups", kind_of_groups)
        machine.happened[f"groups with {kind_of_groups}"] += 1
        for queue in ("work", "pay", deadlines.QUEUE):
            auditor.groups[queue] = groups.Groups(auditor, queue, config.policy(queue).groups)
    with watched_engine(machine):
        return await _play(machine, parts)


async def _play(machine, parts):
    supervisor = machine.spawn(machine.supervise())
    play = machine.spawn(Play(machine, parts).run())
    await asyncio.wait([play, machine.fault], return_when="FIRST_COMPLETED")
    machine.chances = {}
    for task in sorted(machine.tasks - {supervisor}, key=lambda task: task.get_name()):
        task.cancel()
    while not supervisor.done():
        machine.life.is_last, machine.life.is_dead = True, machine.life.is_dead or machine.fault.done()
        machine.life.ended.set()
        await asyncio.wait([supervisor], timeout=1)
    while machine.tasks:
        await asyncio.wait(machine.tasks)
    return machine, machine.fault.result() if machine.fault.done() else None


class Play:
    def __init__(self, machine, parts):
        self.machine, self.parts = machine, parts
        cast = self.cast = Cast(machine, (None, *groups.NAMES) if parts.groups else (None,))
        self.deadlines = [deadlines.Deadlines(cast)] if parts.deadlines else []
        wanted = {"work": parts.ordinary_series, "pay": parts.once_series}
        self.series = [Series(cast, queue) for queue, is_wanted in wanted.items() if is_wanted]
        self.notices = [notices.Notices(cast)] if parts.notices else []
        machine.auditor.watchers = [*self.deadlines, *self.series, *self.notices]
        self.has_once_queue = parts.payments or parts.once_series
        self._storm_is_over = asyncio.Event()

    async def run(self):
        machine = self.machine
        machine.spawn(self._end_the_storm())
        clients, workers = self._start_clients(), self._start_workers()
        if self.has_once_queue:
            workers.append(machine.spawn(self.cast.resolver()))
        if self.parts.restore:
            clients = await self._go_back_in_time(clients, workers)
        await asyncio.sleep(1 if self.parts.restore else STORM_S)
        self._storm_is_over.set()

        await asyncio.wait(clients)
        for series in self.series:
            await series.end()
        while not self._has_finished():
            await asyncio.sleep(0.5)
        for model in self.deadlines:
            await model.check_the_end()
        await self._check_the_books()

    async def _end_the_storm(self):
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_STORM_S):
                await self._storm_is_over.wait()
        self.machine.chances = {}
        self.machine.auditor.note("calm")
        await asyncio.sleep(CALM_S)
        raise AssertionError("some events or calls never finish")

    def _start_clients(self):
        cast = self.cast
        clients = [model.client() for model in (*self.deadlines, *self.series)]
        if self.parts.events:
            clients += [cast.client("work", "abcd"), cast.client("work", "WXYZ")]
        if self.parts.payments:
            clients += [cast.client("pay", "pqrst"), cast.amender()]
        if self.parts.groups:
            clients += [groups.operator(cast, queue) for queue in ("work", "pay")]
        return list(map(self.machine.spawn, clients))

    def _start_workers(self):
        cast, parts = self.cast, self.parts
        is_used = {
            "work": parts.events or parts.ordinary_series,
            "pay": self.has_once_queue,
            deadlines.QUEUE: parts.deadlines,
        }
        workers = [role(q) for q in is_used if is_used[q] for role in (cast.claimer, cast.subscriber)]
        workers += [model.reader() for model in (*self.deadlines, *self.notices)]
        return list(map(self.machine.spawn, workers))

    async def _go_back_in_time(self, clients, workers):
        """Returns the clients that go on afterwards. They do not wait for the once queue to be resumed."""
        cast = self.cast
        backup = await restores.take_backup(cast)
        await asyncio.wait(clients)
        await asyncio.sleep(cast.random.choice([0, 0.3, 1]))
        for worker in workers:
            worker.cancel()
        await restores.restore(cast, backup, [*self.deadlines, *self.series])
        self._start_workers()
        clients = self._start_clients()
        await asyncio.sleep(cast.random.choice([0, 0.1, 0.6]))
        # The backup may have caught the ordinary queue in a pause.
        for queue in ("pay", "work"):
            await cast.insist(operations.RESUME, queue, requests.Nothing())
        return clients

    def _has_finished(self):
        stored, ended = self.machine.auditor.stored, (*FINISHED, State.TOMBSTONE)
        return all(
            e.state in ended for queue in stored if not is_hidden(queue) for e in stored[queue].values()
        )

    async def _check_the_books(self):
        cast, stored, gateway = self.cast, self.machine.auditor.stored, self.cast.gateway
        for (queue, id), revision in cast.wanted.items():
            event = stored[queue][id]
            state = (event.gate and event.gate.last_state) or event.state
            assert state in (State.DONE, State.DEAD), f"{id} was not cancelled, and is {state}"
            assert queue == "pay" or state is State.DEAD or (id, revision) in cast.handled, f"{id} never ran"
        done = {
            id for id, event in stored["pay"].items() if State.DONE in (event.state, event.gate.last_state)
        }
        # An occurrence that a restore has lost is not always made again. Only a reconciliation finds it.
        forgotten = {id for id in gateway.charged_before_restore if "." in id and id not in stored["pay"]}
        assert done == gateway.charged.keys() - forgotten, "the gateway's books differ"
        listed = (await cast.insist(operations.LIST, "work", requests.List(limit=requests.MAX_ITEMS))).events
        assert {e.id: (e.state, e.revision) for e in listed} == {
            id: (e.state, e.revision) for id, e in stored["work"].items()
        }, "the daemon's memory differs from its disk"
