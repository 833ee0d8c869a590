"""Checks that each change which calls for a notice has it in the same commit, as docs/monitoring.md says."""

import asyncio

import msgspec

from duebell.wire import operations, requests
from duebell_storage.records import State

QUEUE = "notices"


class Notices:
    def __init__(self, cast):
        self.cast, self.auditor = cast, cast.machine.auditor

    async def reader(self):
        """It takes notices away, so that an old one cannot stand in for one that is missing."""
        while True:
            await asyncio.sleep(0.3)
            await self.cast.insist(operations.READY, QUEUE, requests.Ready())

    def committed(self, changes, now_ms):
        stored, written = self.auditor.stored, [change.new for change in changes if change.queue == QUEUE]
        for change in changes:
            queue, id = change.queue, change.new.id
            for reason in _reasons(change) if queue != QUEUE else ():
                notices = written
                if reason == "in_doubt":
                    if stored[queue][id].state is not State.IN_DOUBT:
                        continue  # It was settled in the same commit.
                    # A doubt that comes back may share the notice that still waits from its last time.
                    notices = written + [e for e in stored[QUEUE].values() if e.state is State.SCHEDULED]
                assert (queue, id, reason) in map(self._subject, notices), f"{id} has no {reason} notice"
                self.cast.machine.happened[f"notice of {reason}"] += 1

    def _subject(self, notice):
        fields = msgspec.json.decode(self.auditor.text_of(notice.payload))
        return fields["queue"], fields["id"], fields["reason"]


def _reasons(change):
    old, new = change.old, change.new
    if change.enters(State.DONE):
        yield "done"
    # One that was dead in the backup goes back to that, which is no news.
    if change.enters(State.DEAD) and not (old.gate and old.gate.restored_from is State.DEAD):
        yield "dead"
    if new.gate is None or old is None:
        return
    if change.enters(State.DONE) and new.gate.cancel_requested:
        yield "done_despite_cancel"
    if change.enters(State.SCHEDULED) and new.gate.declines > old.gate.declines:
        yield "declined"
    if change.enters(State.IN_DOUBT) and new.gate.restored_from is None:
        yield "in_doubt"
