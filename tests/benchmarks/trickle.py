"""A process that feeds two queues a steady trickle of due events, and measures how late they arrive.

It prints a line when both consumers are at work, and its figures once its standard input is closed.
"""

import http.client
import json
import os
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

_EVERY_MS = 50
_ACKS_AT_ONCE = 8
_EVENTS = 4800
"""Four minutes' worth. They are stored beforehand, because a busy daemon slows schedules on purpose."""
_PATIENCE_S = 120


def now_ms():
    return time.time_ns() // 1_000_000


class Consumer:
    def __init__(self, address, queue):
        self._address, self._path = address, f"/v1/queues/{queue}"
        self.worst_late_ms, self.interruptions = 0, Counter()
        self.first_due_ms = now_ms()
        self._seen = set()

    def _open(self, method, path, fields=None):
        connection = http.client.HTTPConnection(self._address)
        headers = {"Authorization": f"Bearer {os.environ['DUEBELL_TOKEN']}"}
        connection.request(method, self._path + path, fields and json.dumps(fields), headers)
        return closing(connection)

    def _post(self, path, fields):
        with self._open("POST", path, fields) as connection, connection.getresponse() as response:
            if response.status != 200:
                raise ConnectionError(f"{path} answered {response.status}")
            return json.load(response)

    def schedule(self):
        events = [{"id": f"e{n}", "due_ms": self.first_due_ms + n * _EVERY_MS} for n in range(_EVENTS)]
        self._post("/events", {"events": events})

    def _handle(self, events):
        for event in events:
            if event["id"] not in self._seen:
                self.worst_late_ms = max(self.worst_late_ms, now_ms() - event["due_ms"])
                self._seen.add(event["id"])
        return [{"id": event["id"], "lease": event["lease"]} for event in events]

    def stream(self):
        """Like Duebell's own client, it reads on while it acks. Otherwise it would time its own backlog."""
        with (
            self._open("GET", "/stream") as connection,
            connection.getresponse() as response,
            ThreadPoolExecutor(_ACKS_AT_ONCE) as acks,
        ):
            for line in response:
                if line.startswith(b"data: "):
                    acks.submit(self._ack, self._handle(json.loads(line.removeprefix(b"data: "))["events"]))
        raise ConnectionError("the stream ended")

    def claim(self):
        if items := self._handle(self._post("/claim", {"wait_ms": 10_000})["events"]):
            self._ack(items)

    def _ack(self, items):
        try:
            self._post("/ack", {"items": items})
        except (OSError, http.client.HTTPException) as error:
            self.interruptions[str(error)] += 1

    def keep(self, consume):
        while True:
            try:
                consume(self)
            except (OSError, http.client.HTTPException) as error:
                self.interruptions[str(error)] += 1
                time.sleep(_EVERY_MS / 1000)

    def wait_for_events_due_by(self, time_ms):
        """An event that never arrives must count too."""
        count = max(1, (time_ms - self.first_due_ms) // _EVERY_MS + 1)
        if count > _EVENTS:
            sys.exit("the case outlasted the trickle")
        give_up_at = time.monotonic() + _PATIENCE_S
        while len(self._seen) < count:
            if time.monotonic() > give_up_at:
                sys.exit("some events of the trickle never arrived")
            time.sleep(0.01)


def main(address):
    consumers = {}
    for consume in (Consumer.stream, Consumer.claim):
        consumers[consume.__name__] = consumer = Consumer(address, f"trickle-{consume.__name__}")
        consumer.schedule()
        threading.Thread(target=consumer.keep, args=[consume], daemon=True).start()
    for consumer in consumers.values():
        consumer.wait_for_events_due_by(now_ms())
    for consumer in consumers.values():
        consumer.worst_late_ms = 0
    print("ready", flush=True)
    sys.stdin.read()
    end_ms = now_ms()
    for consumer in consumers.values():
        consumer.wait_for_events_due_by(end_ms)
    figures = {"late ms": {name: consumer.worst_late_ms for name, consumer in consumers.items()}}
    if interruptions := sum((consumer.interruptions for consumer in consumers.values()), Counter()):
        figures["interruptions"] = interruptions
    print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
