"""The Django tasks that this process has defined. No other function is ever run, whatever a payload names."""

from functools import partial
from typing import Any

from django.db import connections

from duebell.django.framework import task_backends
from duebell.django.options import Options, application_name
from duebell.django.running import run
from duebell.tasks.registry import Tasks
from duebell.tasks.signatures import Signature
from duebell.tasks.task import Definition

timings: dict[str, tuple[str, dict[str, Any]]] = {}
"""For each recurring task, the alias of its backend and the arguments of `set_recurring`."""

_SIGNATURE = Signature("task", lambda *args, **kwargs: None)
"""Django passes arguments as the JSON that they are, whatever their annotations."""


class Registry(Tasks):
    """One for each alias, since Django makes a backend anew for each thread."""

    def __init__(self, alias: str, options: Options) -> None:
        super().__init__(name=application_name(alias, options))
        self.originals: dict[str, Any] = {}
        self._alias = alias
        self._outboxes = self._own_outbox

    def add(self, task: Any, options: Options) -> None:
        """`using` makes copies of a task, and the first one has its own queue."""
        name = task.module_path
        if (original := self.originals.get(name)) is None or original.func is not task.func:
            self.originals[name] = original = task
        alias, timing = timings.get(name, (None, None))
        self._definitions[name] = Definition(
            name=name,
            function=partial(run, original),
            signature=_SIGNATURE,
            queue=original.queue_name,
            max_attempts=options.max_attempts,
            backoff=None,
            timeout_s=options.timeout_s,
            timing=timing if alias == self._alias else None,
        )

    def _own_outbox(self) -> list[Any]:
        """A test may have changed the settings since."""
        backend = task_backends[self._alias] if self._alias in task_backends.settings else None
        options = getattr(backend, "_options", None)
        return [connections[options.database]] if isinstance(options, Options) and options.outbox else []


_registries: dict[str, Registry] = {}


def registry_of(alias: str, options: Options) -> Registry:
    return _registries.get(alias) or _registries.setdefault(alias, Registry(alias, options))
