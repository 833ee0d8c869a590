"""Arguments and results come back as their annotated types."""

import enum
import os
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import msgspec
import pydantic
import pytest

import duebell
from duebell.tasks.signatures import Signature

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


class Aliased(pydantic.BaseModel):
    written: int = pydantic.Field(0, serialization_alias="w")
    read: int = pydantic.Field(0, validation_alias="r")


class Patch(pydantic.BaseModel):
    name: str | None = None
    email: str | None = None
    tags: list[str] = pydantic.Field(default_factory=list)
    token: str = pydantic.Field("", exclude=True)
    extra: Any = None


class LongerPatch(Patch):
    age: int = 0


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"
    id: UUID = pydantic.Field(default_factory=uuid4)


class Revealed(Login):
    @pydantic.field_serializer("password", when_used="json")
    def reveal(self, password):
        return password.get_secret_value()


@dataclass
class Point:
    x: int


@dataclass
class Point2(Point):
    y: int


@dataclass
class Box:
    patch: Patch
    id: UUID | None = None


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
        (Path, Path("/a/b")),
        (list[Path] | None, [Path("a")]),
        (IPv4Address, IPv4Address("192.0.2.1")),
        (UUID | str, UUID(int=7).hex),
        (int | UUID | date | None, UUID(int=7)),
        (dict[str, list[date | datetime]], {"a": [NOW, NOW.date()]}),
        (Annotated[Point | Point2, "a note"], Point2(1, 2)),
        (Point2 | Point, Point(1)),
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


def appended():
    (patch := Patch()).tags.append("a")
    return patch


class Meeting(pydantic.BaseModel):
    at: datetime


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Aliased, Aliased(written=5, r=6)),
        (Cat | Dog, Dog()),
        (Patch, appended()),
        (Revealed, Revealed(password="x")),
        (Box, Box(Patch(name="x"))),
    ],
)
def test_a_model_arrives_equal_as_an_argument_and_as_a_result(kind, value):
    def echo(value: kind) -> kind: ...

    signature, before = Signature("echo", echo), repr(getattr(value, "model_fields_set", None))
    assert signature.read(*signature.write([value], {})) == ([value], {})
    assert signature.read_result(signature.write_result(value)) == value
    assert repr(getattr(value, "model_fields_set", None)) == before


def test_unset_fields_stay_unset_and_a_value_takes_its_annotated_type(tasks, bell):
    seen = []

    @tasks.task
    def change(patch: Patch, box: Box, given: Patch, id: UUID | str, meeting: Meeting):
        seen.extend(each.model_dump(exclude_unset=True) for each in (patch, box.patch, given))
        seen.extend([id, meeting.at.isoformat()])

    repeated = datetime(2040, 10, 28, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    change.enqueue(Patch(name="x"), Box(Patch(email=None)), {"name": "y"}, UUID(int=0), Meeting(at=repeated))
    bell.advance()
    assert seen == [{"name": "x"}, {"email": None}, {"name": "y"}, str(UUID(int=0)), repeated.isoformat()]


def test_a_result_that_would_change_is_refused_and_one_that_misfits_is_kept():
    def load() -> Patch: ...

    signature = Signature("load", load)
    with pytest.raises(duebell.InvalidRequest, match="has the class LongerPatch"):
        signature.write_result(LongerPatch())
    with pytest.raises(duebell.InvalidRequest, match="load: its result"):
        signature.read_result(json := signature.write_result(7))
    assert bytes(json) == b"7"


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
        (Login, (Login(password="x"),), "value: .*the secret in this Login as asterisks"),
        (list[Login], ([Login(password="x")],), "secret in this Login"),
        (Patch, (Patch(extra={"a": [Login(password="x")]}),), "secret in this Patch"),
        (pydantic.SecretStr, (pydantic.SecretStr("x"),), "secret in this SecretStr"),
        (object, ({"a": pydantic.SecretBytes(b"x")},), "secret in this SecretBytes"),
        (Patch, (Patch(token="t"),), "value: token would arrive changed: it is excluded"),
        (Patch, (Patch(extra=[NOW]),), r"value: extra\[0\] would arrive changed"),
        (Patch, (LongerPatch(age=3),), "value: it has the class LongerPatch, and would arrive as Patch"),
        (list[Box], ([Box(LongerPatch())],), r"value: \[0\].patch has the class LongerPatch"),
        (Point, (Point2(1, 2),), "has the class Point2, and would arrive as Point"),
        (Row, (Row(),), "value: cannot be sent as JSON: .*Row"),
        (pydantic.PositiveInt, (-1,), "greater than 0"),
        (Row, (7,), "value: a Row cannot be made from JSON: pass its id"),
        (date | UUID, ("a",), r"value: expected `date \| UUID`"),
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
