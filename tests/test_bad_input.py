"""Our own parsers give a value or a clear error for anything, and refuse what is huge cheaply."""

import tracemalloc
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duebell
from duebell.client.bell import backends
from duebell.client.http import AsyncConnection
from duebell.config import load_config
from duebell.engine.features.recurring.cron import read_cron, warnings_about
from duebell.engine.features.recurring.intake import read_series
from duebell.importing.rows import Options, read_rows
from duebell.localtime import read_span, read_time_of_day, read_zone
from duebell.payments.statements import Dialect, read_statement
from duebell.tables import open_lines
from duebell.times import duration_ms, instant_ms, read_rate, show_instant
from duebell.webhooks.replies import read_refusal
from duebell.wire import derived, requests
from duebell.wire.reading import decode, read_cursor, read_event, write_cursor
from tests.support.daemon import ROOT
from tests.support.engine import START_MS

pytestmark = pytest.mark.long

PIECES = [
    *"0159-+:./ TZ,;\t\n\r\"'=[]{}*#L\\\0\u0663\u00b2\ufeff",
    "ms",
    "d",
    "99",
    "9" * 30,
    "\r\n",
    "1e999",
    "null",
]
TEXTS = {
    duration_ms: "1h 30.5m",
    instant_ms: "2040-03-04T09:00:00.5+01:00",
    read_rate: "100/10s",
    read_span: "1w2d3h",
    read_time_of_day: "09:00:30",
    read_zone: "Europe/Berlin",
    read_cursor: "1700000000000.trial-1.3d",
}


@st.composite
def spoiled(draw, *samples):
    """Good input with a few pieces put in or cut out, which gets much further than random text."""
    text = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        piece = draw(st.sampled_from([*PIECES, ""]) | st.text(max_size=2))
        text = text[:start] + piece + text[start + draw(st.integers(0, 4)) :]
    return text


def saved(*samples):
    encodings = st.sampled_from(["utf-8", "utf-8", "utf-16", "utf-16-be", "cp1252"])
    return st.builds(str.encode, spoiled(*samples), encodings, st.just("replace")) | st.binary()


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("input") / "file"


@contextmanager
def memory_cap(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 2**20
    finally:
        tracemalloc.stop()


def read_table(path):
    with open_lines(path) as lines:
        return list(read_rows(lines, Options()))


def read_stream(chunks):
    async def read_some():
        return next(chunks, b"")

    async def read():
        connection = SimpleNamespace(read_some=read_some, origin=SimpleNamespace(url="it"))
        return [batch async for batch in backends(None, None, 1, 0)(AsyncConnection)._batches(connection)]

    return anyio.run(read)


@pytest.mark.parametrize("read", TEXTS, ids=lambda read: read.__name__)
@settings(max_examples=300)
@given(data=st.data())
def test_a_value_is_read_or_refused_in_a_short_message(read, data):
    try:
        assert read(data.draw(spoiled(TEXTS[read]))) is not None
    except duebell.InvalidRequest as error:
        assert len(str(error)) < 300  # noqa: PT017


@given(st.integers(0, 253_402_300_799_999), st.from_regex(r"[\w-]{1,100}", fullmatch=True, alphabet="aZ09_-"))
def test_times_and_cursors_come_back_as_they_were_written(time_ms, id):
    assert (instant_ms(show_instant(time_ms)), read_cursor(write_cursor((time_ms, id)))) == (
        time_ms,
        (time_ms, id),
    )


@settings(max_examples=300)
@given(
    spoiled("0 9 * * mon-fri", "*/5 1-3 L 2 5#2", "@daily", "TZ=UTC 0 */7 22-2/2 ? nov-feb sat-sun"),
    st.sampled_from(["UTC", "Australia/Lord_Howe"]),
)
def test_a_cron_line_is_read_or_refused(line, zone):
    with suppress(duebell.InvalidRequest):
        cron = read_series(derived.NewRecurring(line, zone=zone, id="a"), START_MS).timing.cron
        assert all(warnings_about(cron))
        assert read_cron(cron) == (cron, None)


@given(spoiled("120", "Wed, 21 Oct 2065 07:28:00 GMT"))
def test_any_retry_after_gives_a_wait_within_bounds(header):
    assert 0 <= (read_refusal(429, header, START_MS / 1000).wait_ms or 0) <= 86_400_000


@settings(max_examples=300)
@given(data=saved(*(path.read_text() for path in sorted((ROOT / "config").glob("*.toml")))))
def test_a_config_is_read_or_refused_with_its_name(file, data):
    file.write_bytes(data)
    try:
        assert load_config(file).defaults.lease_ms > 0
    except duebell.ConfigError as error:
        assert str(error).startswith(str(file))  # noqa: PT017


@settings(max_examples=400)
@given(
    data=saved(
        'id,at,tags,payload\na,2040-03-04 09:00Z,"x y","{""n"": 1}"\n',
        "Id;Due_ms;amount;currency\r\na;1900000000000;1.234,50;EUR\r\n",
        '{"id": "a", "due_ms": 1900000000000, "payload": [1]}\n',
    )
)
def test_a_table_is_read_or_refused_with_its_name(file, data):
    file.write_bytes(data)
    for read in (read_table, lambda path: read_statement(path, Dialect())):
        try:
            assert len(read(file)) <= len(data)
        except duebell.InvalidRequest as error:
            assert str(file) in str(error)  # noqa: PT017


@given(st.lists(st.binary().map(lambda data: data.replace(b"\n", b""))), st.integers(1, 40))
def test_a_stream_gives_the_same_batches_however_it_is_cut_up(batches, size):
    sent = (
        b"".join(b": data: not this\n\nevent: batch\ndata: %b\n\n" % batch for batch in batches)
        + b"data: cut"
    )
    assert read_stream(sent[start : start + size] for start in range(0, len(sent), size)) == batches


def test_an_endless_line_on_a_stream_is_refused():
    with memory_cap(48), pytest.raises(duebell.Unavailable, match="longer line"):
        read_stream(iter(lambda: b"x" * 2**16, None))


@pytest.mark.parametrize("read", TEXTS, ids=lambda read: read.__name__)
@pytest.mark.parametrize("filler", ["9", " ", "1s"])
def test_a_value_of_megabytes_is_refused(read, filler):
    text = f"1{filler * 2**20}!"
    with memory_cap(8), pytest.raises(duebell.InvalidRequest):
        read(text)


@pytest.mark.parametrize(
    ("read", "head", "repeated", "cause"),
    [
        (load_config, "", "# " * 2**20, "over the limit of 16 MiB"),
        (load_config, "a = ", "[" * 100, "nested too deeply"),
        (load_config, "limits.connections = ", "9" * 1000, "4300 digits"),
        (read_table, "id,at\n", "x" * 2**20, "over 1 MiB"),
        (read_table, "id,at\n", '"a\nb",' * 2**17, "over 1 MiB"),
        (read_table, '{"id": "a", "due_ms": 0, "payload": ', "[" * 1000, "nested|JSON"),
    ],
    ids=["config", "config's depth", "config's number", "line", "row of many lines", "row's depth"],
)
@pytest.mark.usefixtures("encoding_models")
def test_a_file_past_a_limit_is_refused(file, read, head, repeated, cause):
    file.write_text(head + repeated * 60)
    with memory_cap(32), pytest.raises(duebell.DuebellError, match=cause):
        read(file)


@pytest.mark.parametrize(
    "events",
    [
        b'{"id":"a"},' * 1_400_000 + b'{"id":"a"}',
        b'{"id":"a","due_ms":0,"tags":[%b"aa"]}' % (b'"aa",' * 3_000_000),
        b'{"id":"a","due_ms":0,"payload":%b}' % (b"[" * 7_000_000 + b"]" * 7_000_000),
        b'{"id":"a","due_ms":0,"payload":"%b"}' % (b"x" * 15_000_000),
    ],
    ids=["items", "tags", "depth", "payload"],
)
def test_the_largest_request_that_is_past_another_limit_is_refused(events):
    body = b'{"events":[%b]}' % events
    with memory_cap(32), pytest.raises(duebell.TooLarge):
        [read_event(event, "", 0) for event in decode(requests.Schedule, body).events]
