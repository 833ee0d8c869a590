import os
import time

from asgiref.sync import sync_to_async
from django.contrib.auth.models import Group
from django.db import connection
from django.tasks import task

import duebell
from duebell.django import recurring

own = duebell.Tasks()
calls = []


class OutOfStock(Exception):
    pass


ERRORS = {
    "builtin": ValueError("no: good\nat: all"),
    "own": OutOfStock(),
    "syntax": SyntaxError("bad", ("file.py", 1, 1, "x: y")),
    "assert": AssertionError("it is wrong"),
    "permanent": duebell.Permanent("this.Module: is only a message"),
    "retry": duebell.Retry("this.Module: is only a message"),
    "snooze": duebell.Snooze("1h"),
}


@task
def echo(value=None, **rest):
    return [value, rest]


@task(queue_name="mail")
def groups():
    return [group.name for group in Group.objects.all()]


@task(takes_context=True)
async def async_groups(context):
    return [context.task_result.id, [group.name async for group in Group.objects.all()]]


@task(takes_context=True)
def fail(context, kind, times=99):
    if context.attempt <= times:
        raise ERRORS[kind].with_traceback(None)
    return [context.task_result.status, [error.exception_class_path for error in context.task_result.errors]]


@task
def not_json():
    return object()


@task(backend="direct", queue_name="anything")
def sleep(seconds):
    time.sleep(seconds)
    return os.getpid()


@recurring(cron="0 3 1 1 *")
@task(takes_context=True)
def new_year(context):
    calls.append(context.task_result)


@recurring(every="1h")
@task(backend="immediate")
def elsewhere():
    raise AssertionError("another backend's task does not recur")


@task
def drop_connections(is_own_too):
    """Those of the relay and of the other threads, and perhaps its own."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = current_database()"
            " AND application_name = 'worker' AND (%s OR pid != pg_backend_pid())",
            [is_own_too and duebell.current_delivery().attempt == 1],
        )


@own.around
def note(delivery):
    calls.append(delivery.task)
    yield


@own.task(queue="own")
async def own_groups(number: int) -> list:
    return [number, await sync_to_async(groups.func)(), calls[-1]]


@own.task(queue="own")
def own_double(number: int) -> int:
    return 2 * number
