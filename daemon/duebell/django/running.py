"""One attempt at a Django task, with its context and its signals."""

import logging
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from duebell.client import under_test
from duebell.client.consumer import traceback_of
from duebell.django.framework import Status, TaskContext, logger, normalize_json, task_finished, task_started
from duebell.django.results import WORKER_ID, Payload, add_history, as_time, new_result, task_error, update
from duebell.errors import DuebellError, Permanent, Snooze
from duebell.tasks.running import current_delivery

if TYPE_CHECKING:
    from duebell.django.backend import Backend


def run(task: Any, /, *_args: object, **_kwargs: object) -> object:
    """An async task also comes this way, so that its queries are made in this thread, on its connection."""
    backend = task.get_backend()
    result = _running_result(backend, task)
    context = [TaskContext(task_result=result)] if task.takes_context else []
    try:
        task_started.send(type(backend), task_result=result)
        value = _as_json(task.call(*context, *result.args, **result.kwargs))
    except Snooze:
        update(result, status=Status.READY)
        task_finished.send_robust(type(backend), task_result=result)
        raise
    except BaseException as error:
        result.errors.append(task_error(type(error), traceback_of(error)))
        _finish(backend, result, Status.FAILED)
        raise
    update(result, _return_value=value)
    _finish(backend, result, Status.SUCCESSFUL)
    return value


def _is_no_repeat(record: logging.LogRecord) -> bool:
    """The worker logs each failure with its attempt, so Django's own line would report it a second time."""
    delivery = current_delivery()
    return not (record.levelno == logging.ERROR and delivery and delivery.id in (record.args or ()))


logger.addFilter(_is_no_repeat)


def _running_result(backend: "Backend", task: Any) -> Any:
    if (delivery := current_delivery()) is None:
        raise RuntimeError(f"{task.module_path} has no delivery")
    payload, now = msgspec.json.decode(delivery.payload_json, type=Payload), as_time(under_test.now_ms())
    result = new_result(task, delivery.id, delivery.queue, payload)
    if delivery.attempt > 1:
        with suppress(DuebellError):  # The task can run without its earlier errors.
            if event := backend._link.bell.queue(delivery.queue).get(delivery.id):
                add_history(result, event)
    update(
        result,
        status=Status.RUNNING,
        enqueued_at=result.enqueued_at or as_time(delivery.due_ms),
        started_at=result.started_at or now,
        last_attempted_at=now,
        worker_ids=[WORKER_ID] * delivery.attempt,
    )
    return result


def _as_json(value: object) -> object:
    try:
        return normalize_json(value)
    except (TypeError, ValueError) as error:
        raise Permanent(f"the task ran, but its result cannot be stored: {error}") from None


def _finish(backend: "Backend", result: Any, status: object) -> None:
    """A receiver's error is only logged, or it would have work that is done run again."""
    update(result, status=status, finished_at=as_time(under_test.now_ms()))
    task_finished.send_robust(type(backend), task_result=result)
