"""What our parsers cost at a usual size and at ten times that, and what a refusal costs."""

import time
from contextlib import suppress

import duebell
from duebell.config import load_config
from duebell.wire import requests
from duebell.wire.reading import decode, read_event
from tests.benchmarks.measures import scratch_folder
from tests.test_bad_input import read_stream, read_table


def read_request(path):
    return [read_event(event, "", 0) for event in decode(requests.Schedule, path.read_bytes()).events]


def read_batch(path):
    with path.open("rb") as file:
        return read_stream(iter(lambda: file.read(2**16), b""))


def request(items):
    return f'{{"events":[{",".join(items)}]}}'


INPUTS = {
    "config": (
        load_config,
        lambda n: "".join(f'queues.q{i}.lease = "1s"\n' for i in range(n)),
        1000,
        700_000,
    ),
    "table": (read_table, lambda n: "id,at\n" + "a,2040-03-04 09:00Z\n" * n, 10_000, None),
    "row": (read_table, lambda n: 'id,at,note\na,2040-03-04 09:00Z,"' + "a\n" * n + '"', 10_000, 10**7),
    "request": (read_request, lambda n: request(['{"id":"a","at":"2040-03-04T09:00Z"}'] * n), 1000, 450_000),
    "payload": (
        read_request,
        lambda n: request([f'{{"id":"a","due_ms":0,"payload":[{"[]," * n}0]}}']),
        8000,
        5 * 10**6,
    ),
    "stream": (read_batch, lambda n: f"data: {'x' * n}\n\n", 400_000, 10**8),
}


def measure():
    """The best of five, in ms."""

    def cost_ms(read, text, *, is_refused=False):
        (path := folder / "input").write_text(text)
        times = []
        for _ in range(5):
            start, was_read = time.perf_counter(), False
            with suppress(duebell.DuebellError):
                was_read = bool(read(path))
            times.append(time.perf_counter() - start)
            assert was_read != is_refused
        return round(1000 * min(times), 1)

    with scratch_folder() as folder:
        return {
            name: {
                "usual": cost_ms(read, make(usual)),
                "ten times": cost_ms(read, make(10 * usual)),
                "refusal": too_many and cost_ms(read, make(too_many), is_refused=True),
            }
            for name, (read, make, usual, too_many) in INPUTS.items()
        }
