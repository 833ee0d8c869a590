"""Who retried, resolved, paused and resumed. A log could drop these lines, so they are stored."""

from collections.abc import Sequence

from duebell.engine import archives
from duebell.engine.turn import Turn
from duebell.wire import requests
from duebell.wire.answers import Action, AuditPage
from duebell_storage.records import State

_KEPT_MS = 400 * 86_400_000


def record(
    turn: Turn, queue: str, by: str, action: str, ids: Sequence[str] = (), finding: str | None = None
) -> None:
    archive, now_ms = f"{queue}.audit", turn.now.wall_ms
    # The count keeps the actions of one millisecond in order.
    count = turn.store.counts(archive)[State.DONE] if archive in turn.store.queues else 0
    entry = Action(now_ms, by, action, list(ids), finding)
    archives.append(
        turn,
        archive,
        {f"{count:012}{turn.random.randbytes(8).hex()}": entry},
        keep_until_ms=now_ms + _KEPT_MS,
    )


async def page(turn: Turn, queue: str, request: requests.Period) -> AuditPage:
    return AuditPage(*await archives.page(turn, f"{queue}.audit", request, Action))
