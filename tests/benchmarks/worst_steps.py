"""What one caller of the part `worst-calls` can do. Each step checks that its calls did their work."""

import http.client
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from threading import Barrier

import anyio
import msgspec

from duebell.client.background import background
from duebell.client.bell import Bell
from duebell.client.embedded import EmbeddedBackend
from duebell.config import load_config
from duebell.engine import open_engine
from duebell.engine.clock import ManualClock
from duebell.errors import NotStarted
from tests.benchmarks.measures import DAY_MS, PAYLOAD, in_parts, now_ms
from tests.support.daemon import Daemon

MOST_ITEMS = 10_000
FUTURE_MS = 4_000_000_000_000
_PATIENCE_S = 240
_PAYLOADS_BYTES = 16 * 2**20


class Failed(Exception):
    """A call did not do what its case is there to measure."""


def expect(is_true, complaint):
    if not is_true:
        raise Failed(complaint)


@dataclass
class Caller:
    daemon: Daemon
    number: int
    queue: str
    size: int
    """How many events, deadlines or series are its own."""
    held: list = field(default_factory=list)
    """The `id` and `lease` of each event that it holds."""
    dispatches: list = field(default_factory=list)
    crowd: list = field(default_factory=list)
    """All the callers of its case."""
    start: Barrier | None = None
    """The first call waits here with its body encoded, so that all callers send at once."""
    refusals: int = 0

    @property
    def tag(self):
        return f"caller{self.number}"

    @property
    def ids(self):
        """They are as long as ids may be, and lie between those of the other callers."""
        return [f"{index:06}-{self.number:02}-".ljust(100, "x") for index in range(self.size)]

    def call(self, method, path, body=None, *, status=200):
        """As a client would, it sends again a call that was refused before it started."""
        if isinstance(body, dict):
            body = msgspec.json.encode(body)
        if start := self.start:
            self.start = None
            start.wait()
        url = f"/v1/queues/{self.queue}{path}"
        for _ in range(_PATIENCE_S):
            with closing(http.client.HTTPConnection(self.daemon.listen, timeout=_PATIENCE_S)) as connection:
                connection.request(method, url, body, {"Authorization": f"Bearer {self.daemon.token}"})
                with connection.getresponse() as response:
                    text = response.read()
            if (
                response.status != 503
                or b"too many calls" not in text
                or NotStarted.type.encode() not in text
            ):
                break
            self.refusals += 1
            time.sleep(1)
        expect(response.status == status, f"{method} {path:.40} answered {response.status}: {text[:200]}")
        return msgspec.json.decode(text)

    def change(self, path, body, outcome, count):
        results = self.call("POST", path, body)["results"]
        outcomes = Counter(result["outcome"] for result in results)
        expect(outcomes == {outcome: count}, f"{path} gave {dict(outcomes)}, and not {count} {outcome}")
        return results


def schedule(caller, outcome="created", *, payload=PAYLOAD, dry_run=False, more_tags=(), **fields):
    """In as few requests as the limits allow."""
    fields = {"due_ms": 0, "payload": payload, "tags": [caller.tag, *more_tags]} | fields
    events = [{"id": id, **fields} for id in caller.ids]
    fitting = (_PAYLOADS_BYTES - 100) // (len(msgspec.json.encode(events[0])) + 1)
    for part in in_parts(events, min(fitting, MOST_ITEMS)):
        caller.change("/events", {"events": part, "dry_run": dry_run}, outcome, len(part))


def schedule_over_a_month(caller):
    start_ms, step_ms = int(now_ms()) + DAY_MS, 28 * DAY_MS // caller.size
    events = [{"id": id, "due_ms": start_ms + index * step_ms} for index, id in enumerate(caller.ids)]
    caller.change("/events", {"events": events}, "created", caller.size)


def forecast(caller):
    expect(sum(caller.call("GET", "/forecast?span=month&rate=200/s")["counts"]), "the forecast is empty")


def by_ids(caller, path, outcome):
    caller.change(path, {"ids": caller.ids}, outcome, caller.size)


def by_tag(caller, path, outcome):
    caller.change(path, {"tag": caller.tag}, outcome, caller.size)


def cancel_occurrences(caller):
    """Callers on one queue each take the occurrences of their own series."""
    caller.change("/cancel", {"ids": [item["id"] for item in caller.held]}, "cancelled", caller.size)


def take(caller, path):
    """One batch, which the daemon may cut short."""
    expect(caller.call("POST", path, {"limit": caller.size})["events"], f"{path} gave no events")


def hold(caller):
    caller.held = []
    while missing := caller.size - len(caller.held):
        events = caller.call("POST", "/claim", {"limit": missing, "lease_ms": DAY_MS})["events"]
        expect(events, "a claim gave no events")
        caller.held += [{"id": event["id"], "lease": event["lease"]} for event in events]


def settle(caller, path, **fields):
    return caller.change(path, {"items": [item | fields for item in caller.held]}, "ok", caller.size)


def begin(caller):
    results = settle(caller, "/begin")
    caller.dispatches = [{"id": result["id"], "dispatch": result["dispatch"]} for result in results]


def resolve(caller):
    items = [item | {"finding": "succeeded"} for item in caller.dispatches]
    caller.change("/resolve", {"items": items}, "ok", caller.size)


def read(caller, path, name):
    expect(caller.call("GET", path)[name], f"{path} gave no {name}")


def get(caller, path="/events"):
    read(caller, f"{path}/{caller.ids[0]}", "payload")


def wait_for_none(caller, state):
    for _ in range(4 * _PATIENCE_S):
        if not caller.call("GET", "")["counts"][state]:
            return
        time.sleep(0.25)
    raise Failed(f"events are still {state}")


def end_leases(caller):
    """The first caller shortens everyone's leases, one call at a time, so that all end at the same moment."""
    if caller.number == 0:
        caller.call("GET", "")
        end_ms = now_ms() + 1000 + caller.size * len(caller.crowd) / 20
        for other in caller.crowd:
            settle(replace(other, start=None), "/extend", lease_ms=max(1, round(end_ms - now_ms())))
    wait_for_none(caller, "leased")


def purge(caller):
    if caller.number == 0:
        caller.call("GET", "")
        caller.daemon.reload('defaults.retention = "1ms"')
    wait_for_none(caller, "done")


def set_deadlines(caller, outcome="created", *, offsets, payload=PAYLOAD, due_ms=FUTURE_MS, **fields):
    before = [f"{days + 1}d" for days in range(offsets)]
    fields = {"due_ms": due_ms, "before": before, "payload": payload, **fields}
    length = len(msgspec.json.encode(payload))
    fitting = min(50_000 // offsets, 32 * 2**20 // (offsets * length), _PAYLOADS_BYTES // (length + 500))
    for part in in_parts([{"id": id, **fields} for id in caller.ids], min(fitting, MOST_ITEMS)):
        caller.change("/deadlines", {"deadlines": part}, outcome, len(part))


def set_series(caller, outcome="created", **fields):
    def put(id):
        answer = caller.call("PUT", f"/recurring/{id}", fields)
        expect(answer["outcome"] == outcome, f"a series was {answer['outcome']}, and not {outcome}")
        return {"id": f"{id}.{answer['next_due_ms']}"}

    first, *others = caller.ids
    with ThreadPoolExecutor(8) as threads:
        caller.held = [put(first), *threads.map(put, others)]


def set_series_three_days_ago(caller, **fields):
    """No daemon can be told the time, so an engine on a manual clock writes to the folder instead."""

    async def write():
        clock = ManualClock(int(now_ms()) - 3 * DAY_MS)
        async with (
            open_engine(caller.daemon.data, load_config({}), clock=clock) as engine,
            background() as own_tasks,
        ):
            queue = Bell(EmbeddedBackend(engine), own_tasks).queue(caller.queue)
            for ids in in_parts(caller.ids, 500):
                async with anyio.create_task_group() as tasks:
                    for id in ids:
                        tasks.start_soon(lambda id=id: queue.set_recurring(id, **fields))

    caller.daemon.stop()
    anyio.run(write)
    caller.daemon.start()


def put_beside_slow_uploads(caller):
    """Two uploads arrive at 200 kB/s. They speed up once the PUT is answered, to keep the case short."""
    is_answered = False

    def chunks():
        for _ in range(200):
            time.sleep(0 if is_answered else 0.1)
            yield b" " * 20_000
        yield b'{"events":[]}'

    def upload():
        connection = caller.daemon.open(
            "POST", f"/v1/queues/{caller.queue}/events", chunks(), {"Content-Length": 4_000_013}
        )
        with closing(connection), connection.getresponse() as response:
            expect(response.status == 200, f"an upload answered {response.status}")

    with ThreadPoolExecutor(2) as threads:
        uploads = [threads.submit(upload) for _ in range(2)]
        time.sleep(1)
        try:
            caller.call("PUT", "/events/prompt", {"due_ms": FUTURE_MS, "payload": "p" * 10_000})
            return time.perf_counter()
        finally:
            is_answered = True
            for future in uploads:
                future.result()


def send_spaces(caller):
    """Its size is in MiB. Nothing is stored, so this shows the cost of reading bodies alone."""
    caller.call("POST", "/events", b'{"events":[]}'.ljust(caller.size * 2**20))


def send_a_flood(caller):
    """A field that is given twice hides a list of four million tags."""
    caller.call("PUT", "/events/a", b'{"tags":[%b"a"],"tags":[]}' % (b'"a",' * 4_000_000), status=413)
