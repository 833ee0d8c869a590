"""The drill's verdict. Who was charged is read from the gateway's books, and never from the scheduler."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from duebell.wire.answers import Event
from duebell_storage.records import State

MUST_BE_ZERO = ("lost", "charged twice", "charged after cancelled", "refunds missing or extra")


def tally(
    ids: Collection[str], cancels: Mapping[str, str], jobs: Mapping[str, Event], books: list[dict[str, Any]]
) -> dict[str, int]:
    """`ids` were all answered as scheduled, and `cancels` has the answer to each cancel."""

    def count(kind: str, status: str) -> Counter[str]:
        return Counter(
            o["metadata"]["duebell_id"] for o in books if (o["object"], o["status"]) == (kind, status)
        )

    charges, refunds = count("payment_intent", "succeeded"), count("refund", "succeeded")
    declines = count("payment_intent", "requires_payment_method")
    amounts = {o["metadata"]["duebell_id"]: o["amount"] for o in books if o["status"] == "succeeded"}
    counts = dict.fromkeys(
        (*MUST_BE_ZERO, "charged", "refunded", "declined", "cancelled", "left in doubt"), 0
    )
    for id in ids:
        job, refund, cancel = jobs.get(id), jobs.get(f"{id}.refund"), cancels.get(id)
        counts["charged twice"] += charges[id] > 1
        counts["charged after cancelled"] += cancel == "cancelled" and charges[id] > 0
        counts["refunded"] += refunds[f"{id}.refund"]
        owed = int(cancel == "too_late" and charges[id] > 0)
        refund_in_doubt = refund is not None and refund.state is State.IN_DOUBT and not refunds[refund.id]
        counts["refunds missing or extra"] += refunds[f"{id}.refund"] != owed and not refund_in_doubt
        counts[_fate(job, charged=amounts.get(id), declined=declines[id] > 0, cancel=cancel)] += 1
    return counts


def _fate(job: Event | None, *, charged: int | None, declined: bool, cancel: str | None) -> str:
    """A job is lost if the scheduler's account of it is not the gateway's, or it just never ran."""
    state = job and job.state
    if charged is not None:
        return "charged" if job and state is State.DONE and job.payload["amount"] == charged else "lost"
    if state is State.CANCELLED and cancel in ("cancelled", "too_late"):
        return "cancelled"
    if state is State.DEAD and declined:
        return "declined"
    return "left in doubt" if job is not None and cannot_be_known(job) else "lost"


def cannot_be_known(job: Event) -> bool:
    """Until the key window has passed, which the drill does not wait for."""
    return job.state is State.IN_DOUBT and (job.needs_proof or job.cancel_requested)
