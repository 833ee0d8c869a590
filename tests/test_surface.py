"""What programs are written against. A line of surface.txt that has been released never changes or goes.

To add to it: python -m tests.test_surface > tests/surface.txt
"""

import dataclasses
import inspect
import json
import re
from argparse import ArgumentParser
from enum import Enum
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import pytest

from duebell.cli import build
from duebell.config import keys, load_config
from duebell.django.management.commands.duebell_worker import Command
from duebell.django.options import Options
from duebell.server import openapi

MADE_BY_USERS = (
    "Retry",
    "RetryScheduler",
    "Answer",
    "Record",
    "Sandbox",
    "StripeGateway",
    "Outbox",
    "Relay",
    "Snooze",
    "Tasks",
)
EVERY_TABLE = {
    "tls": {"cert_file": "a", "key_file": "b"},
    "tokens": {"NAME": {"secret_env": "A", "scopes": "read"}},
    "queues": {
        "NAME": {"once": True, "gateway": {"kind": "a:B"}},
        "NAME2": {"webhook": {"url": "http://a", "secret_env": "A"}, "groups": {}},
    },
}


def parameters(name, function):
    yield name
    for place, (key, parameter) in enumerate(inspect.signature(function).parameters.items()):
        where = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {place}"
        default = " needed" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        if key != "self":
            yield f"{name}({key}){where}{default}"


def members(name, kind):
    yield name
    yield from (f"{name} is a {base.__name__}" for base in kind.__bases__ if issubclass(base, Exception))
    if issubclass(kind, Enum):
        yield from (f"{name}.{member.name} = {member.value}" for member in kind)
        return
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    own = [key for base in kind.__mro__ if base.__module__.startswith("duebell") for key in vars(base)]
    if inspect.isfunction(kind.__init__) and not fields and kind.__module__.startswith("duebell"):
        fields = re.findall(r"self\.(\w+)(?:: .*)? = ", inspect.getsource(kind))
    for key in {*fields, *own}:
        member = inspect.getattr_static(kind, key, None)
        if key == "__init__" and kind.__name__ in MADE_BY_USERS:
            yield from parameters(f"{name}.{key}", member)
        elif not key.startswith("_"):
            yield from (
                parameters(f"{name}.{key}", member) if inspect.isfunction(member) else [f"{name}.{key}"]
            )


def python():
    for part in ("", ".django", ".outbox", ".payments", ".testing"):
        module = import_module(f"duebell{part}")
        for key in module.__all__:
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            yield from members(name, value) if inspect.isclass(value) else parameters(name, value)


def http():
    document = json.loads(openapi.document())
    for path, methods in document["paths"].items():
        for method, call in methods.items():
            body, answer = call.get("requestBody", {}), call["responses"]["200"]
            types = [
                c.get("schema", {}).get("$ref", kind)
                for part in (body, answer)
                for kind, c in part.get("content", {}).items()
            ]
            yield f"{method.upper()} {path}: {' -> '.join(types)}".replace("#/components/schemas/", "")
            yield from (
                f"{method.upper()} {path}?{p['name']}"
                for p in call.get("parameters", ())
                if p["in"] == "query"
            )
    for name, schema in document["components"]["schemas"].items():
        yield from (f"{name} = {value}" for value in schema.get("enum", ()))
        for key in schema.get("properties", ()):
            yield f"{name}.{key}{' always' * (key in schema['required'])}"


def commands(app, name="duebell"):
    for key in (key for key in app if not key.startswith("-")):
        yield f"{name} {key}"
        yield from commands(app[key], f"{name} {key}")
        if app[key].default_command:
            for argument in app[key].assemble_argument_collection():
                yield f"{name} {key} {argument.name}" + (
                    f" at {argument.index}" if argument.index is not None else ""
                )


def config():
    found = set()

    def recording(table, path, /, *needed, **kinds):
        found.update(f"{path}{key}".replace("NAME2", "NAME") for key in kinds)
        return keys.read_keys(table, path, *needed, **kinds)

    with (
        patch("duebell.config.loading.read_keys", recording),
        patch("duebell.config.queues.read_keys", recording),
        patch("duebell.config.access.read_keys", recording),
    ):
        load_config(EVERY_TABLE)
    return found


def django():
    """What a project's settings and scripts name."""
    yield from (f"OPTIONS.{name}" for name in Options.__struct_fields__)
    Command().add_arguments(parser := ArgumentParser(add_help=False))
    yield from (f"duebell_worker {action.option_strings[0]}" for action in parser._actions)


def surface():
    parts = {
        "python": python(),
        "http": http(),
        "command": commands(build()),
        "config": config(),
        "django": django(),
    }
    return [f"{kind}: {line}" for kind, lines in parts.items() for line in sorted(set(lines))]


def test_nothing_has_gone_from_the_public_surface_and_nothing_has_come_by_accident():
    pinned, now = set(Path(__file__).with_name("surface.txt").read_text().splitlines()), set(surface())
    assert {"gone": pinned - now, "new": now - pinned} == {"gone": set(), "new": set()}


@pytest.mark.parametrize(
    "copy", sorted(Path(__file__).parent.glob("formats/*/surface.txt")), ids=lambda path: path.parent.name
)
def test_surface_txt_has_every_released_line_and_no_value_that_a_released_client_cannot_read(copy):
    """Making surface.txt again must not hide a loss."""
    pinned = set(Path(__file__).with_name("surface.txt").read_text().splitlines())
    released = set(copy.read_text().splitlines())
    assert released - pinned == set()
    enums = tuple(line.partition("= ")[0] for line in released if line.startswith("http: ") and " = " in line)
    assert [line for line in pinned - released if line.startswith(enums)] == []


if __name__ == "__main__":
    print(*surface(), sep="\n")
