"""`duebell worker`, as a real process beside a real daemon."""

import sys
from pathlib import Path

import pytest

import duebell
from tests.support.daemon import Daemon
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.workers import Worker

JOBS = """
import asyncio, datetime, multiprocessing, os, pathlib, subprocess, sys, time
import duebell

tasks = duebell.Tasks()
QUEUE = os.environ["QUEUE"]

def hold(name):
    with open(f"{name}.runs", "a") as runs:
        print(os.getpid(), file=runs)
    while not pathlib.Path(f"{name}.go").exists():
        time.sleep(0.01)
    return os.getpid()

tasks.task(name="hold", queue=QUEUE)(hold)
tasks.task(name="hold_briefly", queue=QUEUE, timeout="300ms", max_attempts=1)(hold)

@tasks.task(name="hang", queue=QUEUE)
async def hang(name):
    pathlib.Path(f"{name}.runs").write_text(f"{os.getpid()}\\n")
    await asyncio.Event().wait()

@tasks.task(name="divide", queue=QUEUE + "-2", max_attempts=1)
async def divide(a: int, b: int):
    return a / b

@tasks.task(name="crash", queue=QUEUE, max_attempts=2, backoff="0s")
def crash():
    pathlib.Path("grandchild").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
    os.kill(os.getpid(), 9)

@tasks.task(name="tidy", queue=QUEUE, timeout="50ms", max_attempts=1)
async def tidy():
    try:
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0.01)
        pathlib.Path("tidied").touch()

@tasks.task(name="delegate", queue=QUEUE)
async def delegate(name):
    await asyncio.to_thread(hold, name)

@tasks.task(name="fork", queue=QUEUE)
def fork():
    started = multiprocessing.Event()
    (child := multiprocessing.Process(target=lambda: (started.set(), time.sleep(600)))).start()
    started.wait()
    child.terminate()
    child.join()
    return child.exitcode

class Bare(duebell.Retry):
    def __init__(self): pass

class Mute(duebell.Permanent):
    def __str__(self): raise ValueError("no words")

@tasks.task(name="odd", queue=QUEUE, max_attempts=1)
def odd(kind):
    raise {
        "bare": Bare(), "mute": Mute(), "no unit": duebell.Snooze(30), "none": duebell.Snooze(None),
        "interrupt": KeyboardInterrupt(), "for ever": duebell.Snooze(datetime.timedelta.max),
    }[kind]

tasks.task(name="nap", queue=QUEUE)(lambda: time.sleep(0.3))
tasks.task(name="nothing", queue=QUEUE)(lambda: None)

if every := os.environ.get("RECURRING"):
    for name in every.split():
        tasks.task(name=name, queue=QUEUE, every="200ms", catch_up="all")(lambda: None)
"""
both_modes = pytest.mark.parametrize(
    "mode",
    [(), pytest.param(("--processes", "2", "--concurrency", "2"), marks=pytest.mark.long)],
    ids=["threads", "processes"],
)


class Shop:
    def __init__(self, daemon, folder, name, bell):
        self.daemon, self.folder, self.name, self.queue = daemon, folder, name, bell.queue(name)
        self.bell = bell
        (folder / "jobs.py").write_text(JOBS)

    def worker(self, *options, recurring="", **more):
        environment = {"QUEUE": self.name, "RECURRING": recurring}
        return Worker(self.daemon, self.folder, "jobs:tasks", *options, environment=environment, **more)

    def send(self, id, task, *args, queue=None):
        self.bell.queue(queue or self.name).schedule(id, delay="0s", payload={"task": task, "args": args})

    def begin(self, id, task="hold"):
        """Returns the process in which it runs."""
        self.send(id, task, id)
        return wait_until(lambda: self.runs(id))[0]

    def runs(self, id):
        path = self.folder / f"{id}.runs"
        return list(map(int, path.read_text().split())) if path.exists() else []

    def let_go(self, id):
        (self.folder / f"{id}.go").touch()

    def ended(self, id, queue=None):
        return self.bell.queue(queue or self.name).get(id, wait=f"{PATIENCE_S}s")

    def series(self):
        return sorted(series.payload["task"] for series in self.queue.list_recurring().recurring)


@pytest.fixture
def shop(shared_daemon, tmp_path, queue_name):
    with shared_daemon.connect_sync() as bell:
        yield Shop(shared_daemon, tmp_path, queue_name, bell)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@both_modes
def test_it_serves_several_queues_and_reports_a_failure_with_its_traceback(shop, mode):
    other = f"{shop.name}-2"
    with shop.worker(*mode) as worker:
        shop.let_go("a")
        shop.send("a", "hold", "a")
        shop.send("b", "divide", 1, 2, queue=other)
        shop.send("c", "divide", 1, 0, queue=other)
        shop.queue.schedule("d", delay="0s", payload=[1])
        assert (shop.ended("a").result, shop.ended("b", other).result) == (*shop.runs("a"), 0.5)
        assert shop.ended("c", other).error == "ZeroDivisionError: division by zero"
        assert shop.ended("d").error.startswith("the payload is not a task")
    assert f"  divide (queue {other})" in worker.log
    assert f"task divide (id c, queue {other}, attempt 1) failed: ZeroDivisionError" in worker.log
    assert "return a / b" in worker.log
    assert "return a / b" in shop.daemon.cli("show", other, "c").stdout
    assert "ZeroDivisionError" not in shop.daemon.log


@both_modes
def test_sigterm_lets_tasks_end_within_the_grace_and_gives_back_the_rest(shop, mode):
    with shop.worker("--concurrency", "3", "--grace", "1h", *mode[:2]) as worker:
        pids = [shop.begin("ends"), shop.begin("thread"), shop.begin("async", "hang")]
        worker.process.terminate()
        wait_until(lambda: shop.queue.status().subscribers == 0)
        shop.send("late", "hold", "late")
        shop.let_go("ends")
        assert shop.ended("ends").state == "done"
        assert shop.queue.get("thread").state == "leased"
        worker.process.terminate()
        assert worker.wait() == 0
    events = [shop.queue.get(id) for id in ("thread", "async", "late")]
    assert [(event.state, event.attempt) for event in events] == [("scheduled", 0)] * 3
    assert (shop.runs("late"), any(map(is_alive, pids))) == ([], False)


@pytest.mark.parametrize("task", ["hold", pytest.param("delegate", marks=pytest.mark.long)])
def test_the_grace_ends_by_itself(shop, task):
    with shop.worker("--grace", "100ms") as worker:
        shop.begin("a", task)
        worker.process.terminate()
        assert worker.wait() == 0
    assert (shop.queue.get("a").state, shop.queue.get("a").attempt) == ("scheduled", 0)


@pytest.mark.long
def test_a_thread_past_its_timeout_keeps_its_lease_and_is_not_run_beside_itself(tmp_path):
    with Daemon(tmp_path, config='defaults.lease = "3s"') as daemon, daemon.connect_sync() as bell:
        shop = Shop(daemon, tmp_path, "q", bell)
        with shop.worker() as worker:
            shop.begin("a", "hold_briefly")
            worker.wait_for("has passed its timeout of 0.3 s")
            first_end_ms = shop.queue.get("a").lease_ends_ms
            wait_until(lambda: shop.queue.status().now_ms > first_end_ms + 500)
            shop.let_go("a")
            assert (shop.ended("a").state, len(shop.runs("a"))) == ("done", 1)


@pytest.mark.long
def test_a_child_is_killed_at_a_timeout_and_replaced_after_a_crash_and_its_neighbour_pays_nothing(shop):
    with shop.worker("--processes", "1", "--concurrency", "2") as worker:
        first = shop.begin("neighbour")
        shop.send("slow", "hold_briefly", "slow")
        assert shop.ended("slow").error == "TimeoutError: the task took longer than 0.3 s"
        assert not is_alive(first)
        shop.let_go("neighbour")
        assert (shop.ended("neighbour").attempt, len(shop.runs("neighbour"))) == (1, 2)
        shop.send("crash", "crash")
        assert ["ended by signal 9" in each.error for each in shop.ended("crash").attempts] == [True, True]
        wait_until(lambda: not is_alive((shop.folder / "grandchild").read_text()))
        last = shop.begin("last")
        worker.kill()
        wait_until(lambda: not is_alive(last))


@pytest.mark.long
def test_a_child_that_has_loaded_newer_code_gives_back_a_task_that_it_lacks(shop):
    with shop.worker("--processes", "1"):
        (shop.folder / "jobs.py").write_text(JOBS.replace('name="hold",', 'name="renamed",'))
        shop.send("crash", "crash")
        shop.ended("crash")
        due_ms = shop.queue.status().now_ms
        shop.queue.schedule("old", due_ms=due_ms, payload={"task": "hold", "args": ["old"]})
        wait_until(lambda: (event := shop.queue.get("old")).due_ms > due_ms and event.attempt == 0)


def have_a_task_given_back(shop, other):
    """The worker's one place is taken by "slow", so it gives back "quick"."""
    shop.begin("slow")
    shop.send("quick", "divide", 4, 2, queue=other)
    wait_until(lambda: shop.bell.queue(other).status().delivered)
    wait_until(lambda: shop.bell.queue(other).get("quick").state == "scheduled")


@pytest.mark.long
def test_a_busy_worker_leaves_another_queues_task_to_an_idle_one(shop):
    other = f"{shop.name}-2"
    with shop.worker("--concurrency", "1"):
        have_a_task_given_back(shop, other)
        with shop.worker("--queue", other):
            assert (shop.ended("quick", other).result, shop.ended("quick", other).attempt) == (2, 1)


@pytest.mark.long
def test_a_worker_that_was_full_serves_all_its_queues_again(shop):
    other = f"{shop.name}-2"
    with shop.worker("--concurrency", "1"):
        have_a_task_given_back(shop, other)
        shop.let_go("slow")
        assert (shop.ended("quick", other).result, shop.ended("quick", other).attempt) == (2, 1)
        shop.send("next", "nothing")
        assert shop.ended("next").state == "done"


@pytest.mark.long
def test_a_worker_that_is_full_of_slow_tasks_wastes_no_turns_of_groups(tmp_path):
    with Daemon(tmp_path, config="queues.q-2.groups = {}") as daemon, daemon.connect_sync() as bell:
        shop, nap = Shop(daemon, tmp_path, "q", bell), {"due_ms": 0, "payload": {"task": "nap"}}
        shop.queue.schedule_many({"id": n, **nap} for n in range(100))
        (grouped := bell.queue("q-2")).schedule_many(
            {"id": n, "group": "xy"[n % 2], **nap} for n in range(100)
        )
        with shop.worker("--concurrency", "1"):
            wait_until(lambda: grouped.status().counts["done"] >= 4)
            statuses = [queue.status() for queue in (shop.queue, grouped)]
        assert {event.group for event in grouped.list_events(state="done").events} == {"x", "y"}
    assert statuses[0].counts["done"] >= 3
    # Only at the start, when both streams bring one, is any given back.
    assert sum(each.delivered - each.counts["done"] - each.counts["leased"] for each in statuses) <= 2


@pytest.mark.long
def test_what_was_fetched_ahead_of_a_slow_task_goes_to_an_idle_worker_at_no_cost(shop):
    def tasks(prefix, count, task="nothing", *args):
        payload = {"task": task, "args": args}
        return [{"id": f"{prefix}{n}", "due_ms": 0, "payload": payload} for n in range(count)]

    shop.queue.schedule_many([*tasks("a", 3000), *tasks("b", 1, "hold", "slow"), *tasks("c", 1000)])
    with shop.worker("--concurrency", "1"):
        wait_until(lambda: shop.runs("slow"))
        wait_until(lambda: shop.queue.status().counts["scheduled"] == 1000)
        assert shop.queue.status().delivered > 3001, "nothing was fetched ahead"
        with shop.worker():
            wait_until(lambda: shop.queue.status().counts["done"] == 4000)
    assert {event.attempt for event in shop.queue.list_events(state="done", limit=10_000).events} == {1}


@pytest.mark.long
def test_a_job_that_is_cancelled_and_enqueued_again_waits_for_its_earlier_run(shop):
    with shop.worker():
        shop.begin("a")
        shop.queue.cancel("a")
        shop.send("a", "hold", "a")
        wait_until(lambda: shop.queue.status().delivered > 1 and shop.queue.get("a").state == "scheduled")
        assert len(shop.runs("a")) == 1
        shop.let_go("a")
        assert (shop.ended("a").attempt, len(shop.runs("a"))) == (1, 2)


@pytest.mark.long
@both_modes
def test_tasks_that_do_unusual_things_end_as_they_should(shop, mode):
    errors = {
        "bare": "Bare",
        "mute": "Mute: no words",
        "no unit": "Snooze: expected a duration",
        "none": "Snooze: expected a duration",
        "interrupt": "KeyboardInterrupt",
    }
    with shop.worker(*mode):
        for kind in [*errors, "for ever"]:
            shop.queue.schedule(kind, delay="0s", payload={"task": "odd", "args": [kind]}, max_attempts=1)
        shop.send("tidy", "tidy")
        shop.send("fork", "fork")
        assert [kind for kind, words in errors.items() if words not in shop.ended(kind).error] == []
        assert shop.ended("tidy").error.startswith("TimeoutError: the task took longer than 0.05 s")
        assert (shop.folder / "tidied").exists()
        assert shop.ended("fork").result == -15
        wait_until(lambda: shop.queue.get("for ever").due_ms > 10**16)


@pytest.mark.long
def test_an_unknown_task_waits_for_a_worker_that_knows_it(shop):
    with shop.worker() as old:
        shop.send("a", "new")
        old.wait_for("task 'new' (id a")
        with shop.worker(recurring="new"):
            assert (shop.ended("a").state, shop.ended("a").attempt) == ("done", 1)
    shop.queue.delete_recurring("new:recurring")


@pytest.mark.long
def test_a_rolling_deploy_neither_skips_nor_doubles_a_run_and_removes_what_is_gone(shop):
    shop.queue.set_recurring("theirs:recurring", every="1d", payload={"task": "theirs", "application": "b"})
    with shop.worker(recurring="kept gone") as old, shop.worker(recurring="kept added") as new:
        added_ms = shop.queue.get_recurring("added:recurring").start_ms
        with shop.worker(recurring="kept gone") as restarted:
            assert shop.series() == ["added", "gone", "kept", "theirs"]
            for worker in (old, restarted):
                worker.process.terminate()
                assert worker.wait() == 0
        wait_until(lambda: shop.series() == ["added", "kept", "theirs"])
        assert shop.queue.get_recurring("added:recurring").start_ms == added_ms
        new.process.terminate()
        new.wait()
    done = shop.queue.list_events(state="done", limit=10_000).events
    runs = sorted((event.occurrence_ms, event.attempt) for event in done if event.payload["task"] == "kept")
    assert runs == [(runs[0][0] + 200 * number, 1) for number in range(max(len(runs), 10))]
    with shop.worker():
        assert shop.series() == ["theirs"]


@pytest.mark.long
async def test_a_job_outlives_the_daemon_and_its_result_is_waited_for(tmp_path):
    with Daemon(tmp_path) as daemon, daemon.connect_sync() as bell:
        shop, tasks = Shop(daemon, tmp_path, "q", bell), duebell.Tasks(daemon.url, token=daemon.token)
        with shop.worker() as worker, tasks._link.bell:
            job = await tasks.task(name="hold", queue="q")(lambda name: None).aenqueue("a")
            wait_until(lambda: shop.runs("a"))
            with pytest.raises(TimeoutError, match="is still leased"):
                job.result(timeout="50ms")
            daemon.kill()
            shop.let_go("a")
            daemon.start()
            assert [await job.aresult(PATIENCE_S), job.result()] == [worker.process.pid] * 2


LIKE_WINDOWS = """
import os, select, signal, socket, sys
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios", "uvloop"]))
del os.register_at_fork, os.fork, select.poll, select.epoll, signal.SIGHUP, signal.SIGKILL
import duebell
assert not {"django", "sqlalchemy", "pydantic", "psycopg", "opentelemetry"} & sys.modules.keys()
os.environ.update(DUEBELL_URL=sys.argv.pop(1), DUEBELL_TOKEN=sys.argv.pop(1))
import duebell.cli
duebell.cli.main()
"""


def test_a_worker_runs_without_the_modules_that_windows_lacks(shop):
    with shop.worker(command=[sys.executable, "-c", LIKE_WINDOWS, shop.daemon.url, shop.daemon.token]):
        shop.let_go("a")
        shop.send("a", "hold", "a")
        assert shop.ended("a").state == "done"


@pytest.mark.long
@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["app.py"], "", "expected MODULE:NAME"),
        (["missing.app:tasks"], "", "there is no module missing.app"),
        (["app:tasks"], "import absent", "ModuleNotFoundError: No module named 'absent'"),
        (["app:other"], "", "app has no duebell.Tasks named other"),
        (["app"], "", "app has no tasks"),
        (["app"], "tasks.task(name='t', cron='0 3 *')(lambda: None)", "duebell: t: cron"),
        (["app", "--grace", "30"], "", "--grace: expected a duration"),
        (["app", "--processes", "0"], "", "--processes: expected a whole number"),
    ],
)
def test_a_worker_that_cannot_start_says_why(shared_daemon, tmp_path, arguments, code, message):
    (tmp_path / "app.py").write_text(f"import duebell\ntasks = duebell.Tasks()\n{code}")
    worker = Worker(shared_daemon, tmp_path, *arguments)
    assert worker.wait() == 1
    assert message in worker.log
