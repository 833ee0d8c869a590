"""An embedded engine on a clock that the test owns."""

from contextlib import asynccontextmanager
from itertools import count
from random import Random

import anyio
import pytest

from duebell.client.background import background
from duebell.config import load_config
from duebell.engine import open_engine
from duebell.testing import ManualBell
from duebell_storage.tasks import task_group

START_MS = 2_000_000_000_000
PATIENCE_S = 30
_SEEDS = count()

TINY = {"storage": {"heap_events": 4, "fold_bytes": 3000}}
"""So small that a few events cross the horizon and start a fold."""

on_both_backends = pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])


def configured(base=None, **defaults):
    return pytest.mark.parametrize("config", [{**(base or {}), "defaults": defaults}], ids=["configured"])


class InspectableBell(ManualBell):
    expects_faults = False

    def __init__(self, engine, clock, tasks):
        super().__init__(engine, clock, tasks)
        self.engine = engine
        self.store = engine._store

    async def settle(self):
        await self.advance("0s")

    def leave_as_a_crash_would(self):
        """Closing will then leave the journal unfolded."""
        if not self.store.shared:
            self.store.close = self.store._close_files


@asynccontextmanager
async def background_tasks():
    """Tasks that are cancelled when the block ends."""
    async with task_group() as tasks:
        yield tasks
        tasks.cancel_scope.cancel()


@asynccontextmanager
async def open_bell(folder, clock, config=None):
    random = Random(next(_SEEDS))  # A restart must not repeat keys and leases.
    async with (
        open_engine(folder, load_config(config), clock=clock, random=random) as engine,
        background() as own_tasks,
        background_tasks() as tasks,
    ):
        bell = InspectableBell(engine, clock, own_tasks)
        bell.spawn = tasks.start_soon
        yield bell
        # The engine outlives a fault, so one in a chore or a delivery would otherwise go unnoticed.
        assert bell.expects_faults or not engine.meters.faults, "the engine met a fault: see the log"


async def eventually(condition):
    """For what has no signal to wait on. `condition` is a plain or an async function."""
    with anyio.fail_after(PATIENCE_S):
        while True:
            value = condition()
            if value := (await value if hasattr(value, "__await__") else value):
                return value
            await anyio.sleep(0.01)


async def next_batch(batches):
    with anyio.fail_after(PATIENCE_S):
        return await anext(batches)


def ids(events):
    return [event.id for event in events]


def numbered(total, **fields):
    return [{"id": f"e{number:06}", "due_ms": 0, **fields} for number in range(total)]
