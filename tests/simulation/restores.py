"""An operator who takes a backup, and later restores it by the steps of docs/backups.md."""

import asyncio
from contextlib import suppress
from itertools import count

from duebell.wire import operations, requests
from tests.simulation.cast import LONGEST_SEND_S
from tests.simulation.machine import LONGEST_DELAY_S, Lost

_MOST_BACKUP_ATTEMPTS = 30


async def take_backup(cast):
    await asyncio.sleep(cast.random.choice([0, 0.02, 0.1, 0.4, 1]))
    for attempt in count():
        if attempt == _MOST_BACKUP_ATTEMPTS:  # With many crashes, the daemon may never live long enough.
            cast.machine.chances = {}
        # The backup holds all that was answered before it began.
        cast.since_backup.clear()
        with suppress(Lost):
            return await cast.machine.backup()
        await asyncio.sleep(0.2)
    return None


async def restore(cast, backup, models):
    """The clients and workers have stopped. This ends with the once queue still paused."""
    machine = cast.machine
    await asyncio.sleep(LONGEST_SEND_S + 2 * LONGEST_DELAY_S)
    for model in models:
        model.before_restore()
    cast.gateway.charged_before_restore = set(cast.gateway.charged)
    await machine.restore(backup)
    machine.spawn(cast.resolver())
    for operation, queue, request in list(cast.since_backup):
        if operation is operations.AMEND:
            await _amend_again(cast, request)
        else:
            await cast.insist(operation, queue, request)
            await machine.wait_for_repeats(request)
    for model in models:
        model.after_repeats()


async def _amend_again(cast, amend):
    """The event has a new key by now, and must first be looked up if it was in doubt in the backup."""
    while True:
        page = await cast.insist(operations.LIST, "pay", requests.List(limit=requests.MAX_ITEMS))
        event = next((event for event in page.events if event.id == amend.id), None)
        if event is None:
            return
        if not (event.restored and event.first_sent_ms is not None):
            break
        await asyncio.sleep(0.5)
    await cast.insist(operations.AMEND, "pay", requests.Amend(amend.id, event.idempotency_key, amend.payload))
