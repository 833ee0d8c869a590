"""One seed's run: a few seconds of faults, then calm, in which everything must finish."""

import asyncio
from functools import cache
from random import Random

from duebell.config import load_config
from duebell.wire import operations, requests
from duebell_storage.records import FINISHED, State
from tests.simulation.auditor import Auditor
from tests.simulation.cast import KEY_WINDOW_S, Cast
from tests.simulation.machine import Loop, Machine, simulated_files

STORM_S = 3
CALM_S = 120


class BrokenPromise(Exception):
    def __init__(self, seed, cause, story):
        super().__init__(f"seed {seed}: {cause!r}\nTo replay it: make simulation ARGS='--replay {seed}'")
        self.story = story


def simulate(seed):
    """The run's story, and a count of its faults."""
    auditor, loop = Auditor(), Loop()
    with simulated_files():
        machine, fault = loop.run_until_complete(_run(Random(seed), auditor))
    loop.close()
    if fault is not None:
        raise BrokenPromise(seed, fault, auditor.story) from fault
    return auditor.story, machine.happened


@cache
def _config(heap_events, fold_bytes):
    return load_config(
        {
            "storage": {"heap_events": heap_events, "fold_bytes": fold_bytes},
            "defaults": {
                "max_attempts": 4,
                "backoff": {"initial": "50ms", "max": "500ms"},
                "retention": "1h",
            },
            "queues": {
                "work": {},
                "pay": {"once": True, "key_window": f"{KEY_WINDOW_S}s", "retention": "2s"},
            },
        }
    )


async def _run(random, auditor):
    config = _config(random.choice([1, 3, 20]), random.choice([3000, 12_000, 40_000]))
    machine = auditor.clock = Machine(random, config, auditor)
    supervisor = machine.spawn(machine.supervise())
    await asyncio.wait([machine.spawn(_play(machine)), machine.fault], return_when="FIRST_COMPLETED")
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


async def _play(machine):
    cast, stored = Cast(machine), machine.auditor.stored
    clients = [cast.client("work", "abcd"), cast.client("work", "WXYZ"), cast.client("pay", "pqrst")]
    clients = list(map(machine.spawn, [*clients, cast.amender()]))
    for work in (
        *(role(q) for q in ("work", "pay") for role in (cast.claimer, cast.subscriber)),
        cast.resolver(),
    ):
        machine.spawn(work)
    await asyncio.sleep(STORM_S)
    machine.chances = {}
    machine.auditor.note("calm")

    ended = (*FINISHED, State.TOMBSTONE)
    while not (
        all(c.done() for c in clients) and all(e.state in ended for q in stored.values() for e in q.values())
    ):
        assert machine.loop.now < STORM_S + CALM_S, "some events never finish"
        await asyncio.sleep(0.5)

    for (queue, id), revision in cast.wanted.items():
        event = stored[queue][id]
        state = (event.gate and event.gate.last_state) or event.state
        assert state in (State.DONE, State.DEAD), f"{id} was not cancelled, and is {state}"
        assert queue == "pay" or state is State.DEAD or (id, revision) in cast.handled, f"{id} never ran"
    done = {id for id, event in stored["pay"].items() if State.DONE in (event.state, event.gate.last_state)}
    assert done == cast.gateway.charged.keys(), "the gateway's books differ"
    listed = (await cast.insist(operations.LIST, "work", requests.List())).events
    assert {e.id: (e.state, e.revision) for e in listed} == {
        id: (e.state, e.revision) for id, e in stored["work"].items()
    }, "the daemon's memory differs from its disk"
