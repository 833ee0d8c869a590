"""Django's tasks: its own from 6.0, and before that the backport."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import django
from django.core.exceptions import ImproperlyConfigured

_IS_BUILT_IN = django.VERSION >= (6, 0)
if not _IS_BUILT_IN and find_spec("django_tasks") is None:
    raise ImproperlyConfigured("before Django 6.0, tasks need the backport: pip install 'django-tasks>=0.12'")


def _load(module: str, name: str) -> Any:
    return getattr(import_module(("django.tasks" if _IS_BUILT_IN else "django_tasks") + module), name)


BaseTaskBackend = _load(".backends.base", "BaseTaskBackend")
InvalidTask = _load(".exceptions", "InvalidTask" if _IS_BUILT_IN else "InvalidTaskError")
Status = _load(".base", "TaskResultStatus")
Task = _load(".base", "Task")
TaskContext = _load(".base", "TaskContext")
TaskError = _load(".base", "TaskError")
TaskResult = _load(".base", "TaskResult")
TaskResultDoesNotExist = _load(".exceptions", "TaskResultDoesNotExist")
normalize_json = _load(".base", "normalize_json")
logger = _load(".signals", "logger")
task_backends = _load("", "task_backends")
task_enqueued = _load(".signals", "task_enqueued")
task_finished = _load(".signals", "task_finished")
task_started = _load(".signals", "task_started")
_load(".checks", "check_tasks")  # This registers it, so the backport need not be in INSTALLED_APPS.
