"""Run in `manage.py shell`, beside a real daemon and worker."""

import time

from django.contrib.auth.models import Group
from django.db import connection, transaction
from shop import tasks


def finished(result):
    while not result.is_finished:
        time.sleep(0.02)
        result.refresh()
    return result


def run_each_kind():
    with transaction.atomic():
        Group.objects.create(name="a")
        plain, other = tasks.groups.using(queue_name="spare").enqueue(), tasks.async_groups.enqueue()
    failing = tasks.fail.enqueue("own", times=1)
    assert finished(plain).return_value == ["a"]
    assert finished(other).return_value == [other.id, ["a"]]
    assert finished(failing).return_value == ["RUNNING", ["shop.tasks.OutOfStock"]]
    assert tasks.own_groups.enqueue(7).result() == [7, ["a"], "shop.tasks.own_groups"]


def drop_connections():
    """The worker has one thread, so each task gets the connection of the one before."""
    assert finished(tasks.drop_connections.enqueue(True)).attempts == 2
    assert finished(tasks.groups.enqueue()).attempts == 1
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'worker'")
        assert cursor.fetchone()[0] >= 2  # The idle thread's and the relay's.
    tasks.drop_connections.func(False)
    assert finished(tasks.groups.enqueue()).attempts == 1
    assert finished(tasks.async_groups.enqueue()).attempts == 1
    job = tasks.own_groups.enqueue(7)
    assert (job.result()[0], job.get().attempt) == (7, 1)


def time_out():
    result = tasks.sleep.enqueue(600)
    while not result.errors:
        time.sleep(0.02)
        result.refresh()
    assert result.errors[0].exception_class is TimeoutError
