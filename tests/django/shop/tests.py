"""Run by `manage.py test`, with no daemon."""

# ruff: noqa: PT027

import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from asgiref.sync import sync_to_async
from django.contrib.auth.models import Group
from django.db import connection, transaction
from django.tasks import default_task_backend, signals
from django.tasks.exceptions import TaskException, TaskResultDoesNotExist
from django.test import TestCase, override_settings
from django.utils import timezone
from shop import tasks

import duebell.testing
from duebell.django import recurring
from duebell.django.models import OutboxRow

START = datetime(2030, 12, 30, tzinfo=UTC)


class Tests(TestCase):
    def setUp(self):
        self.bell = self.enterContext(duebell.testing.open_sync(now_ms=int(START.timestamp() * 1000)))

    def after(self, duration, result):
        self.bell.advance(duration, raise_errors=False)
        result.refresh()
        return result

    def test_a_result_is_the_same_in_the_outbox_and_in_the_daemon(self):
        due = START + timedelta(hours=1)
        result = tasks.echo.using(run_after=due, queue_name="spare").enqueue((1, "é"), task=None)
        assert (result.status, result.enqueued_at, result.attempts) == ("READY", START, 0)
        assert (OutboxRow.objects.count(), tasks.echo.get_result(result.id)) == (1, result)
        self.bell.advance("59m")
        assert (OutboxRow.objects.count(), tasks.echo.get_result(result.id)) == (0, result)
        assert self.after("1m", result).return_value == [[1, "é"], {"task": None}]
        assert (result.started_at, result.last_attempted_at, result.finished_at) == (due, due, due)
        assert (result.attempts, result.errors) == (1, [])

    def test_run_after_counts_from_djangos_now_unless_the_test_has_set_the_clock(self):
        self.bell = self.enterContext(duebell.testing.open_sync())
        for _ in range(2):
            result = tasks.echo.using(run_after=timezone.now() + timedelta(minutes=10)).enqueue()
            assert self.after("9m", result).status == "READY"
            assert self.after("1m", result).status == "SUCCESSFUL"
            self.bell.advance("1h")

    def test_a_failure_is_logged_once(self):
        tasks.fail.enqueue("permanent")
        with self.assertLogs(level="ERROR") as logs:
            self.bell.advance(raise_errors=False)
        assert [record.name for record in logs.records] == ["duebell.worker"]

    def test_an_id_that_is_used_again_does_not_give_the_earlier_result(self):
        for number in (1, 2):
            job = tasks.own_double.using(id="report", outbox=connection).enqueue(number)
            self.assertRaises(TimeoutError, job.result)
            self.bell.advance()
            assert job.result() == 2 * number

    def test_a_rollback_drops_the_task_only_with_the_outbox(self):
        with suppress(ZeroDivisionError), transaction.atomic():
            dropped, sent = tasks.echo.enqueue(), tasks.sleep.enqueue(0)
            raise ZeroDivisionError
        assert self.after("0s", sent).status == "SUCCESSFUL"
        self.assertRaises(TaskResultDoesNotExist, dropped.refresh)

    def test_tasks_see_the_rows_of_the_test_and_leave_its_connection_open(self):
        Group.objects.create(name="a")
        before, plain, other = connection.connection, tasks.groups.enqueue(), tasks.async_groups.enqueue()
        assert self.after("0s", plain).return_value == ["a"]
        assert self.after("0s", other).return_value == [other.id, ["a"]]
        assert (connection.connection, Group.objects.count()) == (before, 1)

    async def test_an_async_test(self):
        await Group.objects.acreate(name="a")
        result = await tasks.async_groups.aenqueue()
        await sync_to_async(self.bell.advance)()
        assert (await tasks.async_groups.aget_result(result.id)).return_value == [result.id, ["a"]]

    def test_an_assert_comes_out(self):
        tasks.fail.enqueue("assert")
        self.assertRaisesMessage(AssertionError, "it is wrong", self.bell.advance)

    def test_a_failed_task_is_tried_again_and_sees_its_errors(self):
        result = self.after("0s", tasks.fail.enqueue("own", times=2))
        assert (result.status, result.attempts, result.finished_at) == ("READY", 1, None)
        assert self.after("1m", result).return_value == ["RUNNING", ["shop.tasks.OutOfStock"] * 2]
        assert (result.attempts, result.started_at) == (3, START)
        assert result.last_attempted_at == result.finished_at > START

    def test_each_error_has_its_class(self):
        for kind in ("builtin", "own", "syntax"):
            result = self.after("1m", tasks.fail.enqueue(kind))
            assert (result.status, result.attempts) == ("FAILED", 5)
            assert [error.exception_class for error in result.errors] == [type(tasks.ERRORS[kind])] * 5
            assert "raise ERRORS[kind]" in result.errors[-1].traceback

    def test_a_message_is_never_taken_for_a_class(self):
        errors = self.after("1m", tasks.fail.enqueue("retry")).errors
        assert [error.exception_class for error in errors] == [duebell.TaskFailed] * 2 + [duebell.Retry] * 3
        [error] = self.after("1m", tasks.fail.enqueue("permanent")).errors
        assert error.exception_class is duebell.Permanent

    def test_a_result_that_is_not_json_fails_for_good(self):
        result = self.after("1m", tasks.not_json.enqueue())
        assert (result.status, result.attempts) == ("FAILED", 1)
        assert "its result cannot be stored" in result.errors[0].traceback

    def test_a_cancelled_task_and_a_refused_row_have_failed(self):
        result = self.after("0s", tasks.echo.using(run_after=START + timedelta(days=1)).enqueue())
        self.bell.queue("default").cancel(result.id)
        assert self.after("0s", result).errors[0].traceback == "the task is cancelled"
        refused = tasks.echo.enqueue()
        OutboxRow.objects.update(error="the token may not")
        assert "the token may not" in self.after("0s", refused).errors[0].traceback
        assert result.status == refused.status == "FAILED"

    def test_signals_are_sent_for_each_attempt(self):
        seen = []

        def receive(signal, task_result, **_):
            seen.append((task_result.status, task_result.attempts, len(task_result.errors)))
            if task_result.status == "SUCCESSFUL":
                raise ZeroDivisionError

        for signal in (signals.task_enqueued, signals.task_started, signals.task_finished):
            signal.connect(receive)
            self.addCleanup(signal.disconnect, receive)
        assert self.after("1m", tasks.fail.enqueue("own", times=1)).status == "SUCCESSFUL"
        first = [("READY", 0, 0), ("RUNNING", 1, 0)]
        assert seen == [*first, ("FAILED", 1, 1), ("RUNNING", 2, 1), ("SUCCESSFUL", 2, 1)]
        seen.clear()
        assert self.after("1m", tasks.fail.enqueue("snooze")).attempts == 0
        assert seen == [*first, ("READY", 1, 0)]

    def test_a_recurring_task_follows_the_time_zone_of_the_project(self):
        tasks.calls.clear()
        self.bell.advance("3d")
        [seen] = tasks.calls
        result = tasks.new_year.get_result(seen.id)
        assert (result.status, result.started_at) == ("SUCCESSFUL", datetime(2030, 12, 31, 18, tzinfo=UTC))
        assert (result.enqueued_at, len(result.id)) == (seen.enqueued_at, len("shop.tasks.new_year") + 24)

    @override_settings(USE_TZ=False)
    def test_naive_times_are_in_the_time_zone_of_the_project(self):
        due = datetime.fromisoformat("2030-12-30T10:00")
        assert self.after("1h", tasks.echo.using(run_after=due).enqueue()).finished_at == due

    def test_what_is_not_a_known_task_has_no_result_and_is_not_imported(self):
        foreign, queue = "secret-" + "0" * 32, self.bell.queue("default")
        self.bell.queue("secret").schedule(foreign, delay="1h", payload={"task": "shop.tasks.echo"})
        queue.schedule("unknown", delay="1h", payload={"task": "this.s"})
        queue.schedule("no-task", delay="2h", payload=[1])
        for id in ("", "..", "a/b?", "\0", "x" * 999, 7, "mail-" + "0" * 32, foreign, "unknown", "no-task"):
            self.assertRaises(TaskResultDoesNotExist, default_task_backend.get_result, id)
        self.assertRaisesMessage(duebell.InvalidRequest, "no task is named this.s", self.bell.advance, "1h")
        assert "this" not in sys.modules

    def test_bad_input_is_refused_and_writes_nothing(self):
        self.assertRaisesMessage(TypeError, "shop.tasks.groups: too many", tasks.groups.enqueue, 1)
        self.assertRaisesMessage(TypeError, "Unsupported type", tasks.echo.enqueue, START)
        self.assertRaises(duebell.InvalidRequest, tasks.echo.enqueue, "x" * 2**21)
        self.assertRaisesMessage(TaskException, "priority", tasks.echo.using, priority=1)
        self.assertRaisesMessage(TaskException, "queue: expected", tasks.sleep.using, queue_name="a b")
        for moment in (
            datetime.max.replace(tzinfo=UTC),
            datetime.min.replace(tzinfo=timezone.get_current_timezone()),
        ):
            self.assertRaisesMessage(TaskException, "out of range", tasks.echo.using, run_after=moment)
        self.assertRaisesMessage(TaskException, "above @task", recurring(every="1h"), tasks.echo.func)
        self.assertRaisesMessage(TaskException, "exactly one", recurring(), tasks.echo)
        self.assertRaisesMessage(TaskException, "without arguments", recurring(every="1h"), tasks.fail)
        assert not OutboxRow.objects.exists()
