"""A backend's OPTIONS, and what is wrong with them."""

import os
from collections.abc import Collection, Iterator, Mapping
from datetime import timedelta
from typing import Annotated, Any

import msgspec
from django.apps import apps
from django.conf import settings
from django.core import checks
from django.db import DEFAULT_DB_ALIAS, connections, router

from duebell.client.encoding import seconds
from duebell.errors import InvalidRequest
from duebell.outbox.connections import checked_driver
from duebell.wire.names import check_queue_name


class Options(msgspec.Struct, frozen=True, kw_only=True):
    url: str | tuple[str, ...] | None = None
    token: str | None = None
    outbox: bool = False
    database: str = DEFAULT_DB_ALIAS
    max_attempts: Annotated[int, msgspec.Meta(ge=1)] | None = None
    timeout: Any = None
    name: str | None = None

    @property
    def timeout_s(self) -> float | None:
        timeout: float | str | timedelta | None = self.timeout
        return None if timeout is None else seconds("timeout", timeout)


def read_options(params: Mapping[str, object]) -> Options:
    """An error never quotes a value, which may be a token."""
    known, given = Options.__struct_fields__, params.get("OPTIONS", {})
    for key in params:
        if str(key).lower() in known:
            raise InvalidRequest(f"{key!r} is beside OPTIONS, where it does nothing: put it inside")
        if key != "OPTIONS" and str(key).upper() == "OPTIONS":
            raise InvalidRequest(f"write it in capitals, not as {key!r}")
    if not isinstance(given, Mapping):
        raise InvalidRequest(f"expected a dict, got {type(given).__name__}")
    for key in given.keys() - set(known):
        raise InvalidRequest(f"there is no option {key!r}; the options are {', '.join(known)}")
    try:
        options = msgspec.convert(dict(given), Options)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        raise InvalidRequest(f"{place.rstrip('`')}: {cause}") from None
    _ = options.timeout_s
    return options


def application_name(alias: str, options: Options) -> str:
    """It marks this project's series, so it must not depend on which settings module is in use."""
    module = getattr(settings, "ROOT_URLCONF", None) or os.environ.get("DJANGO_SETTINGS_MODULE", "django")
    return f"{options.name or str(module).partition('.')[0]}:{alias}"


def problems_of(alias: str, options: Options, queues: Collection[str]) -> Iterator[checks.Error]:
    place = f"TASKS[{alias!r}]"
    if not apps.is_installed("duebell.django"):
        hint = "It has the worker's command and the outbox's table, and finds each app's tasks."
        yield checks.Error('"duebell.django" is not in INSTALLED_APPS.', hint, place, "duebell.E002")
    for queue in queues:
        try:
            check_queue_name(queue)
        except InvalidRequest as error:
            yield checks.Error(f"QUEUES: {error}", None, place, "duebell.E003")
    if options.outbox and (cause := _why_no_outbox(options.database)):
        message = f"The outbox cannot be in the database {options.database!r}: {cause}."
        yield checks.Error(message, None, place, "duebell.E004")


def _why_no_outbox(database: str) -> str | None:
    if database not in connections:
        return "DATABASES has no such alias"
    try:
        checked_driver(connections[database])
    except InvalidRequest as error:
        return str(error).removeprefix("connection: ")
    if not router.allow_migrate(database, "duebell"):
        return 'a router keeps the migrations of the app "duebell" out of it'
    return None
