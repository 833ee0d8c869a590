"""One event, two workers, a resolver and a gateway, around the real rules.

Time moves in whole ticks. Nobody's request is delayed by more than `MARGIN`; all else may happen: a lease may
end at any moment, a worker may die or carry on as a zombie, and any reply may be lost.
"""

from typing import NamedTuple

from msgspec.structs import replace

from duebell.rules import leasing, once, scheduling
from duebell.rules.policy import Backoff, Policy
from duebell_storage.records import DOUBTFUL, FINISHED, HELD, ClockReading, Event, Lease, State

WINDOW, MARGIN = 3, 1
POLICY = Policy(once=True, key_window_ms=WINDOW, max_attempts=2, backoff=Backoff(initial_ms=0))
FAILURE = leasing.Failure(None, None, False, 0)


class Worker(NamedTuple):
    lease: str
    key: str
    begun_at: int | None = None
    answer: str | None = None


class Request(NamedTuple):
    """One that the gateway acted on."""

    key: str
    at: int
    outcome: str


class World(NamedTuple):
    event: Event
    now: int = 0
    leases: int = 0
    workers: frozenset[Worker] = frozenset()
    finding: tuple[str, str, int] | None = None
    books: tuple[Request, ...] = ()
    told_cancelled: bool = False

    @property
    def clock(self):
        return ClockReading(self.now, self.now)

    def having(self, event, **changes):
        """Without what no rule reads, so that worlds which behave alike are equal."""
        gate = replace(event.gate, looks=0, look_ms=0)
        return self._replace(
            event=replace(event, history=(), finished_ms=None, due_ms=0, asked_ms=None, gate=gate), **changes
        )

    def with_worker(self, old, new):
        return self._replace(workers=self.workers - {old} | {new} - {None})


def submitted(fingerprint):
    return once.gated(Event("pay", State.SCHEDULED, 0, ""), fingerprint, POLICY)


def broken_promise(world):
    outcomes = [request.outcome for request in world.books]
    charges = outcomes.count("charged") + outcomes.count("pending")
    state = world.event.gate.last_state or world.event.state
    if charges > 1:
        return "charged twice"
    if charges and (world.told_cancelled or state in (State.CANCELLED, State.DEAD)):
        return "charged though it is cancelled or dead"
    paid_keys = {request.key for request in world.books if request.outcome != "declined"}
    if world.event.gate.amends and paid_keys - {world.event.key}:
        return "charged as it was before an amend"
    if state is State.DONE and "charged" not in outcomes:
        return "done with no charge"
    return None


def moves(world, *, last_tick, most_leases):
    yield from _daemon_and_callers(world, most_leases)
    for worker in world.workers:
        yield "a worker dies", world.with_worker(worker, None)
        yield from _work(world, worker)
    yield from _resolver(world)
    for index, request in enumerate(world.books):
        for outcome in ("charged", "declined") if request.outcome == "pending" else ():
            books = (*world.books[:index], request._replace(outcome=outcome), *world.books[index + 1 :])
            yield f"the gateway decides: {outcome}", world._replace(books=books)
    if world.now < last_tick:
        yield "time passes", _tick(world)


def _tick(world):
    now = world.now + 1
    in_time = (w for w in world.workers if w.begun_at is None or w.answer or now - w.begun_at <= MARGIN)
    finding = world.finding if world.finding and now - world.finding[2] <= MARGIN else None
    return world._replace(now=now, workers=frozenset(in_time), finding=finding)


def _daemon_and_callers(world, most_leases):
    event, now = world.event, world.clock
    if event.state is State.SCHEDULED and len(world.workers) < 2 and world.leases < most_leases:
        leased = leasing.grant(event, Lease(f"lease {world.leases}", 0, 999))
        worker = Worker(leased.lease.token, leased.key)
        yield "claim", world.having(leased, leases=world.leases + 1).with_worker(None, worker)
    if event.state in HELD:
        yield "the lease ends", world.having(once.expire(event, now, POLICY))
    if event.state in FINISHED:
        yield "purge", world.having(once.make_tombstone(event))
    cancelled, outcome = once.cancel(event, "pay", None, now)
    yield (
        f"cancel: {outcome}",
        world.having(cancelled, told_cancelled=world.told_cancelled or outcome == "cancelled"),
    )
    yield "retry", world.having(scheduling.retry(event, now)[0])
    yield "replace", world.having(once.schedule(event, submitted("another"), if_absent=False)[0])
    if not event.gate.amends:
        change = once.Amendment(event.key, event.payload, "amended", None)
        yield "amend", world.having(once.amend(event, change, now, POLICY)[0])


def _work(world, worker):
    event, now, gone = world.event, world.clock, world.with_worker(worker, None)
    if worker.answer == "charged":
        yield "ack", gone.having(once.ack(event, worker.lease, None, now)[0])
    elif worker.answer:
        failed, _ = once.fail(event, worker.lease, FAILURE, worker.answer, now, POLICY)
        yield f"fail: {worker.answer}", gone.having(failed)
    else:
        begun, outcome = once.begin(event, worker.lease, f"dispatch of {worker.lease}", now, POLICY)
        carries_on = worker._replace(begun_at=world.now) if outcome == "ok" else None
        yield f"begin: {outcome}", world.having(begun).with_worker(worker, carries_on)
        yield "release", gone.having(once.release(event, worker.lease, now)[0])
        if worker.begun_at is not None:
            yield from _send(world, worker)


def _send(world, worker):
    def answered(world, answer):
        return world.with_worker(worker, Worker(worker.lease, "", None, answer))

    yield "send: throttled", answered(world, "not_sent")
    yield "send: bad credentials", answered(world, "unauthorized")
    yield "send: lost on the way", answered(world, "unknown")
    remembered = [
        r.outcome for r in world.books if r.key == worker.key and world.now - r.at < WINDOW + MARGIN
    ]
    for outcome in remembered or ("charged", "declined", "pending"):
        after = (
            world
            if remembered
            else world._replace(books=(*world.books, Request(worker.key, world.now, outcome)))
        )
        yield f"send: {outcome}", answered(after, outcome)
        yield f"send: {outcome}, and the reply is lost", answered(after, "unknown")


def _resolver(world):
    event = world.event

    def resolved(dispatch, finding):
        return once.resolve(event, dispatch, finding, None, FAILURE, world.clock, POLICY)[0]

    if world.finding:
        yield f"resolve: {world.finding[1]}", world.having(resolved(*world.finding[:2]), finding=None)
    if event.state in DOUBTFUL:
        yield "resolve: resend", world.having(resolved(event.gate.dispatch, "resend"))
        found = [request.outcome for request in world.books if request.key == event.key] or ["absent"]
        if finding := {"charged": "succeeded", "pending": None}.get(found[-1], found[-1]):
            yield f"look up: {finding}", world._replace(finding=(event.gate.dispatch, finding, world.now))
