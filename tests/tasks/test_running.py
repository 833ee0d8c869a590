"""What becomes of a task, on the engine that users' own tests get."""

import asyncio
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import anyio
import pytest
from fastapi.encoders import jsonable_encoder

import duebell
from duebell.outbox import Outbox
from duebell.tasks.recurring import Recurrences
from tests.support.engine import START_MS


def test_a_task_runs_in_the_tests_thread_when_it_is_due_and_knows_its_delivery(tasks, bell):
    seen = []

    @tasks.task(name="t")
    def task():
        seen.append((threading.current_thread(), bell.now_ms(), duebell.current_delivery()))

    job = task.using(delay="10m", id=42, tags=["a:b"], queue="other").enqueue()
    bell.advance("599s")
    with pytest.raises(TimeoutError, match="job 42 is still scheduled; in a test, `advance` runs it"):
        job.result()
    bell.advance("1h")
    [(thread, now_ms, delivery)] = seen
    assert (thread, now_ms) == (threading.current_thread(), START_MS + 600_000)
    assert (delivery.task, delivery.id, delivery.attempt, delivery.tags) == ("t", "42", 1, ("a:b",))
    assert (delivery.idempotency_key, duebell.current_delivery()) == (job.get().idempotency_key, None)


def test_tasks_of_one_instant_run_in_the_order_of_arrival(tasks, bell):
    seen = []
    note = tasks.task(lambda number: seen.append(number))
    for number in range(20):
        note.enqueue(number)
    bell.advance()
    assert seen == list(range(20))


def test_an_id_replaces_a_job_unless_it_is_asked_not_to_and_a_cancelled_job_has_no_result(tasks, bell):
    echo = tasks.task(lambda value: value).using(id="order:1", at="2040-01-01T00:00Z").using(delay="1s")
    jobs = [echo.enqueue(1), echo.enqueue(2), echo.using(if_absent=True).enqueue(3)]
    cancelled = echo.using(id="other").enqueue(4)
    assert [*(job.outcome for job in jobs), cancelled.cancel()] == [
        "created",
        "replaced",
        "exists",
        "cancelled",
    ]
    bell.advance("1s")
    assert echo.job("order:1").result() == 2
    with pytest.raises(duebell.TaskFailed, match="job other is cancelled"):
        cancelled.result()
    bell.advance("8d")
    with pytest.raises(duebell.NotFound, match="its retention has passed"):
        jobs[0].result()


@pytest.mark.parametrize("config", [{"defaults": {"max_attempts": 2}}])
def test_a_task_has_its_own_attempts_and_backoff_and_each_failure_is_logged(tasks, bell, caplog):
    times = []

    @tasks.task(name="t", max_attempts=4, backoff={"initial": "10s", "factor": 3, "jitter": 0})
    def task():
        times.append((bell.now_ms() - START_MS) // 1000)
        raise KeyError("gone")

    job = task.using(id="a").enqueue()
    bell.advance("1d", raise_errors=False)
    assert times == [0, 10, 40, 130]
    with pytest.raises(duebell.TaskFailed, match="job a is dead: KeyError: 'gone'"):
        job.result()
    assert 'raise KeyError("gone")' in job.get().attempts[-1].traceback
    record = caplog.records[-1]
    assert record.getMessage() == "task t (id a, queue default, attempt 4) failed: KeyError: 'gone'"
    assert (record.name, record.levelname, record.exc_info[0]) == ("duebell.worker", "ERROR", KeyError)


def test_a_tasks_limit_holds_for_an_event_that_another_language_scheduled(tasks, bell):
    tasks.task(name="t", max_attempts=2)(lambda: 1 / 0)
    bell.queue("default").schedule("a", delay="0s", payload={"task": "t", "unknown": 1})
    bell.advance("1d", raise_errors=False)
    assert (bell.queue("default").get("a").state, bell.queue("default").get("a").attempt) == ("dead", 2)


def test_snooze_uses_no_attempt_and_retry_uses_one(tasks, bell):
    errors, seen = [duebell.Snooze("30s"), duebell.Snooze("30s"), duebell.Retry(after="5m")], []

    @tasks.task(max_attempts=2)
    def task():
        delivery = duebell.current_delivery()
        seen.append((bell.now_ms() - START_MS, delivery.attempt, delivery.idempotency_key))
        if errors:
            raise errors.pop(0)

    job = task.enqueue()
    bell.advance("1h")
    key = job.get().idempotency_key
    assert seen == [(0, 1, key), (30_000, 1, key), (60_000, 1, key), (360_000, 2, key)]


@pytest.mark.parametrize(
    ("error", "state"),
    [(AssertionError(), "scheduled"), (SystemExit(1), "scheduled"), (duebell.Permanent("no"), "dead")],
)
def test_an_exception_is_recorded_and_then_comes_out_of_advance(tasks, bell, error, state):
    @tasks.task
    def task():
        raise error

    job = task.enqueue()
    with pytest.raises(type(error)):
        bell.advance("1h")
    assert (job.get().state, len(job.get().attempts)) == (state, 1)


@pytest.mark.parametrize("result", [object(), "x" * 2**18], ids=["no JSON", "too large"])
def test_a_task_whose_result_cannot_be_stored_does_not_run_again(tasks, bell, result):
    job = tasks.task(lambda: result).enqueue()
    bell.advance("1h", raise_errors=False)
    assert (job.get().state, job.get().attempt) == ("dead", 1)
    assert job.get().error.startswith("the task ran, but its result cannot be stored")


def test_an_unknown_task_fails_the_test(tasks, bell):
    tasks.task(lambda: None)
    bell.queue("default").schedule("a", delay="0s", payload={"task": "os.system", "args": ["true"]})
    with pytest.raises(duebell.InvalidRequest, match=r"no task is named os\.system"):
        bell.advance()


@pytest.mark.parametrize("config", [{"queues": {"default": {"once": True}}}])
def test_on_a_once_queue_a_task_that_has_begun_never_runs_again(tasks, bell):
    @tasks.task(name="t")
    def task(how: str):
        if how != "well":
            raise duebell.Snooze("1s") if how == "snooze" else ValueError()

    jobs = [task.using(at="2020-01-01T00:00Z").enqueue(how) for how in ("well", "badly", "snooze")]
    bell.queue("default").schedule("misfit", due_ms=0, payload={"task": "t"})
    bell.advance(raise_errors=False)
    states = [job.get().state for job in (*jobs, task.job("misfit"))]
    assert states == ["done", "in_doubt", "in_doubt", "scheduled"]


def test_hooks_run_around_a_task_and_see_its_exception(tasks, bell):
    seen = []
    for name in "ab":

        @tasks.around
        def hook(delivery, name=name):
            seen.append(f"{name} before {delivery.id}")
            try:
                yield
            except ZeroDivisionError:
                seen.append(f"{name} after")
                raise

    job = tasks.task(lambda: 1 / 0).using(id="x").enqueue()
    bell.advance(raise_errors=False)
    assert (seen, job.get().state) == (["a before x", "b before x", "b after", "a after"], "scheduled")


def test_async_tasks_share_one_loop_and_one_that_passes_its_timeout_is_cancelled(tasks, bell):
    loops = []

    @tasks.task(timeout="10ms", max_attempts=2)
    async def hang():
        loops.append(asyncio.get_running_loop())
        await anyio.sleep_forever()

    job = hang.enqueue()
    bell.advance("1h", raise_errors=False)
    assert (loops[1], job.get().error) == (loops[0], "TimeoutError: the task took longer than 0.01 s")


async def test_an_async_test_runs_async_tasks_on_its_own_loop(tasks, bell):
    @tasks.task
    async def loop_id() -> int:
        return id(asyncio.get_running_loop())

    job = await loop_id.aenqueue()
    with pytest.raises(duebell.InvalidRequest, match="await `aadvance`"):
        bell.advance()
    await bell.aadvance()
    assert (await job.aresult(), await job.acancel()) == (await loop_id(), "finished")


def test_an_outbox_follows_the_tests_clock_and_a_rollback_drops_the_task(tasks, bell):
    seen = []
    note = tasks.task(lambda value: seen.append(value))
    with closing(sqlite3.connect(":memory:")) as db:
        Outbox().create_table(db)
        bell.relay(db)
        for value, finish in (("kept", db.commit), ("dropped", db.rollback)):
            note.using(delay="1h", outbox=db).enqueue(value)
            finish()
        bell.advance("59m")
        assert seen == []
        bell.advance("1m")
    assert seen == ["kept"]


def test_a_job_that_waits_in_an_outbox_names_the_relay(tasks, bell):
    with closing(sqlite3.connect(":memory:")) as db:
        Outbox().create_table(db)
        job = tasks.task(lambda: None).using(outbox=db).enqueue()
    bell.advance()
    with pytest.raises(TimeoutError, match=r"has not reached queue default; .*`relay\(database\)`"):
        job.result()


def test_fastapi_encodes_a_job(tasks, bell):
    job = tasks.task(lambda: None).using(id=7).enqueue()
    assert jsonable_encoder(job) == {"id": "7", "queue": "default", "outcome": "created"}


async def test_a_series_that_has_moved_is_not_put_back_in_its_old_queue():
    def version(queue):
        (tasks := duebell.Tasks(name="shop")).task(name="tick", every="1h", queue=queue)(lambda: None)
        return Recurrences(bell, tasks)

    async def queues():
        return [name for name in ("old", "new") if await bell.queue(name).get_recurring("tick:recurring")]

    async with duebell.testing.open() as bell:
        old, new = version("old"), version("new")
        await old.start()
        await new.start()
        await old.put_back()
        assert await queues() == ["new"]
        await bell.queue("new").delete_recurring("tick:recurring")
        await asyncio.gather(old.put_back(), new.put_back())
        assert len(await queues()) <= 1
        await new.put_back()
        assert len(await queues()) == 1


def test_a_recurring_task_runs_on_the_tests_clock(tasks, bell):
    times = []
    tasks.task(name="shop.refund", every="15m")(lambda: times.append(bell.now_ms() - START_MS))
    bell.advance("50m")
    assert times == [900_000, 1_800_000, 2_700_000]


OWN_TESTS = """
import duebell, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

trace.set_tracer_provider(TracerProvider())
tasks = duebell.Tasks("http://127.0.0.1:1")

@tasks.task
def positive(number: int) -> list[int]:
    assert number > 0, "it is not"
    span = trace.get_current_span()
    return [span.parent.span_id % 2**53, span.context.trace_id % 2**53] if span.parent else []

def test_trace(duebell_bell):
    with trace.get_tracer("shop").start_as_current_span("request") as span:
        job = positive.enqueue(1)
    duebell_bell.advance()
    assert job.result() == [span.context.span_id % 2**53, span.context.trace_id % 2**53]

def test_failing(duebell_bell):
    positive.enqueue(-1)
    duebell_bell.advance()
"""


@pytest.mark.long
def test_the_fixture_lets_an_assert_out_and_a_trace_goes_on_in_the_task(tmp_path):
    (tmp_path / "test_own.py").write_text(OWN_TESTS)
    run = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "FAILED test_own.py::test_failing - AssertionError: it is not" in run.stdout
    assert "1 failed, 1 passed" in run.stdout
