"""Finding an application's tasks, in the worker and again in each of its children."""

import io
import logging
import sys
from importlib import import_module
from pathlib import Path

from duebell.errors import InvalidRequest
from duebell.tasks.registry import Tasks


def load(target: str) -> Tasks:
    """`target` is "MODULE:NAME". An error in the application's own code comes out with its traceback."""
    module_name, _, name = target.partition(":")
    if module_name.endswith(".py") or not all(map(str.isidentifier, module_name.split("."))):
        raise InvalidRequest(f"expected MODULE:NAME, such as shop.jobs:tasks, got {target!r}")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise InvalidRequest(f"there is no module {module_name} here, nor among those installed") from None
    if not isinstance(tasks := getattr(module, name or "tasks", None), Tasks):
        raise InvalidRequest(f"{module_name} has no duebell.Tasks named {name or 'tasks'}")
    if not tasks._definitions:
        raise InvalidRequest(f"{target} has no tasks: {module_name} must import the modules that define them")
    for task in tasks._definitions.values():
        task.signature.check()
    # This comes last, and does nothing if the application has set up logging in its own way.
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    return tasks
