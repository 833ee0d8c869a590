"""One application for each task queue. The environment says which, and where its server is.

As a module it is what the worker imports. As a program it is the producer.
"""

import json
import os
import sys
import time
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

KIND, URL, TOTAL = os.environ["BENCH_KIND"], os.environ["BENCH_URL"], int(os.environ["BENCH_TOTAL"])
_AHEAD_S = 2

_runs = []
_numbers = count(1)


def work(due_s):
    """It only notes when it ran. The last run writes the notes down."""
    _runs.append((time.time(), due_s))
    if next(_numbers) == TOTAL:
        Path("runs.draft").write_text(json.dumps(_runs))
        Path("runs.draft").rename("runs.json")


if KIND == "Duebell":
    import duebell

    app = duebell.Tasks(URL)
    task = app.task(name="work")(work)
    enqueue = task.enqueue

    def enqueue_for(due_s):
        task.using(at=datetime.fromtimestamp(due_s, UTC)).enqueue(due_s)

elif KIND == "Celery":
    from celery import Celery

    app = Celery(broker=URL)
    app.conf.update(task_acks_late=True, task_ignore_result=True, worker_prefetch_multiplier=0)
    task = app.task(name="work")(work)
    enqueue = task.delay

    def enqueue_for(due_s):
        task.apply_async([due_s], eta=datetime.fromtimestamp(due_s, UTC))

elif KIND == "Dramatiq":
    import dramatiq
    from dramatiq.brokers.redis import RedisBroker

    dramatiq.set_broker(RedisBroker(url=URL, middleware=[dramatiq.middleware.Retries()]))
    task = dramatiq.actor(work)
    enqueue = task.send

    def enqueue_for(due_s):
        task.send_with_options(args=(due_s,), delay=round(1000 * (due_s - time.time())))

else:
    from huey import RedisHuey

    app = RedisHuey(url=URL, results=False)
    task = enqueue = app.task(name="work")(work)

    def enqueue_for(due_s):
        task.schedule((due_s,), eta=datetime.fromtimestamp(due_s, UTC))


def produce(rate=None):
    """Print how many were enqueued a second. With a rate, each is delayed, and they fall due at that rate."""
    start = time.time()
    for number in range(TOTAL):
        if rate is None:
            enqueue(0)
        else:
            time.sleep(max(0, start + number / rate - time.time()))
            enqueue_for(round(time.time() + _AHEAD_S, 3))
        if not number and rate is None:
            start = time.time()  # The first call connects.
    print((TOTAL - 1) / (time.time() - start))


if __name__ == "__main__":
    # huey names a task after its module, which must be the same as in the worker.
    from tests.benchmarks.task_app import produce as as_imported

    as_imported(*map(int, sys.argv[1:]))
