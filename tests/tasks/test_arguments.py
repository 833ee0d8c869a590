"""Arguments and results come back as their annotated types."""

import enum
import os
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import msgspec
import pydantic
import pytest

import duebell

NOW = datetime(2040, 3, 1, 9, 30, tzinfo=UTC)


class Plan(enum.Enum):
    FREE = "free"


class Line(msgspec.Struct):
    price: Decimal


class Address(pydantic.BaseModel):
    post_code: str = pydantic.Field(alias="postCode")
    since: date


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


@dataclass
class Order:
    id: UUID
    lines: list[Line]
    address: Address


class Row:
    pass


ADDRESS = Address(postCode="01234", since=NOW.date())


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (datetime, NOW),
        (timedelta, timedelta(days=1, microseconds=5)),
        (Decimal, Decimal("19.90")),
        (Plan, Plan.FREE),
        (bytes, b"\0\xff"),
        (dict[int, tuple[date, ...]], {7: (NOW.date(),)}),
        (Order, Order(UUID(int=7), [Line(Decimal("0.10"))], ADDRESS)),
        (list[Address | Login], [ADDRESS]),
        (pydantic.HttpUrl, pydantic.HttpUrl("https://example.org/a")),
        ("Line | None", Line(Decimal(1))),
    ],
)
def test_a_value_makes_the_round_trip(tasks, bell, kind, value):
    seen = []

    @tasks.task
    def echo(first: kind, /, *rest: kind, named: kind, **others: kind) -> kind:
        seen.extend([first, *rest, named, *others.values()])
        return first

    job = echo.enqueue(value, value, value, named=value, first=value)
    bell.advance()
    assert [(type(each), each) for each in [*seen, job.result()]] == [(type(value), value)] * 6


def test_the_payload_is_plain_json_and_a_value_without_annotation_stays_so(tasks, bell):
    @tasks.task(name="shop.jobs.welcome")
    def welcome(user_id, joined, self=None):
        return joined

    job = welcome.enqueue(7, joined=NOW, self=1)
    kwargs = {"joined": "2040-03-01T09:30:00Z", "self": 1}
    assert job.get().payload == {"task": "shop.jobs.welcome", "args": [7], "kwargs": kwargs}
    bell.advance()
    assert (job.result(), welcome(7, NOW), welcome.__name__) == (kwargs["joined"], NOW, "welcome")


@pytest.mark.parametrize(
    ("kind", "args", "message"),
    [
        (int, (), "missing a required argument: 'value'"),
        (int, (1, 2), "too many positional arguments"),
        (int, ("7",), "value: expected `int`, got `str`"),
        (float, (float("nan"),), "value: cannot be sent as JSON: it has no nan"),
        (Address, ({"postCode": "1"},), "(?s)value: .*since.*Field required"),
        (Login, (Login(password="x"),), "value: password is a secret"),
        (Row, (Row(),), "value: cannot be sent as JSON: .*Row"),
        (Row, (7,), "value: a Row cannot be made from JSON: pass its id"),
        (datetime | str, ("a",), "cannot use the annotation of value"),
        ("Missing", (1,), "annotation of value: name 'Missing' is not defined.*TYPE_CHECKING"),
    ],
)
def test_a_misfit_is_refused_at_enqueue(tasks, bell, kind, args, message):
    @tasks.task(name="t")
    def task(value: kind):
        pass

    with pytest.raises(duebell.InvalidRequest, match=message):
        task.enqueue(*args)
    assert bell.queues() == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queue": "a b"}, "t: queue: expected"),
        ({"max_attempts": 0}, "t: max_attempts: expected"),
        ({"backoff": 5}, "t: backoff: expected a duration"),
        ({"backoff": {"first": "1s"}}, "t: backoff.first: unknown key"),
        ({"timeout": "soon"}, "t: timeout: expected a duration"),
        ({"zone": "UTC"}, "exactly one of `cron` and `every`"),
        ({"every": "1m"}, "called without arguments"),
        ({"name": "taken"}, "taken: .* has this name too"),
    ],
)
def test_a_wrong_option_is_refused_where_the_task_is_defined(tasks, options, message):
    tasks.task(name="taken")(print_nothing)
    with pytest.raises(duebell.InvalidRequest, match=message):
        tasks.task(**{"name": "t", **options})(lambda value: None)


def print_nothing():
    pass


TYPED = """
import duebell
tasks = duebell.Tasks()
@tasks.task
def plain(user: int) -> str: return ""
@tasks.task(queue="q")
async def waiting(user: int) -> bytes: return b""
async def use() -> tuple[str, str, bytes, bytes]:
    job = await waiting.using(delay="1s").aenqueue(1)
    return plain(1), plain.enqueue(1).result(), await waiting(1), await job.aresult()
plain.enqueue("1")
waiting.using(id=7).enqueue()
number: int = waiting.enqueue(1).result()
"""


@pytest.mark.long
def test_a_type_checker_sees_arguments_and_results(tmp_path, installed_wheel):
    command = [sys.executable, "-m", "mypy", "--strict", "--no-error-summary", "-c", TYPED]
    output = subprocess.run(
        command,
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(installed_wheel)},
    ).stdout
    errors = [(line.split(":")[1], line.split()[-1]) for line in output.splitlines() if ": error:" in line]
    assert errors == [("11", "[arg-type]"), ("12", "[call-arg]"), ("13", "[assignment]")]
