import codecs
import json
import tracemalloc
from datetime import UTC
from tempfile import TemporaryFile

import pytest

from duebell import InvalidRequest
from duebell.importing import run
from duebell.importing.dates import Dates
from duebell.importing.rows import Options
from duebell.tables import open_lines
from duebell.times import show_instant

CLEAN = 'id,at,tags,name,zip code\n007,2040-03-14 09:00,a b,Zoë,01234\nb,2040-03-15 09:00,,"two\nlines",\n'
AS_JSON = (
    '{"id": "007", "at": "2040-03-14 09:00", "tags": ["a", "b"], "name": "Zoë", "zip_code": "01234"}\n\n'
    '{"ID": "b", "due_ms": 2215414800000, "tags": null, "payload": {"zip_code": ""}, "name": "two\\nlines"}\n'
)
EXPECTED = [
    {
        "id": "007",
        "due_ms": 2215328400000,
        "tags": ["a", "b"],
        "payload": {"name": "Zoë", "zip_code": "01234"},
    },
    {"id": "b", "due_ms": 2215414800000, "payload": {"name": "two\nlines", "zip_code": ""}},
]


@pytest.fixture
def read(tmp_path):
    def read(data, encoding=None, **options):
        (path := tmp_path / "rows").write_bytes(data.encode() if isinstance(data, str) else data)
        with open_lines(path, encoding) as lines, TemporaryFile() as spool:
            run.check(lines, Options(dates=Dates(UTC), **options), spool, from_ms=0, report=lambda _: None)
            spool.seek(0)
            items = [json.loads(line.split(b" ", 2)[2]) for line in spool]
        return [{name: value for name, value in item.items() if name != "if_changed"} for item in items]

    return read


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")),
        *(CLEAN.replace(",", mark) for mark in ";\t"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Renewals, March\n\n" + CLEAN.replace("01234\n", "01234\n,,,,\n\n"),
        CLEAN.replace("id,at,tags,name,zip code", " ID , At,TAGS,Name,Zip Code,").replace("007", '="007"'),
        CLEAN.replace("01234\n", "01234\r\n\ufeffid,at,tags,name,zip code\r") + CLEAN.split("\n")[1],
        AS_JSON,
        "\n" + AS_JSON.replace("\n", "\r\n"),
        AS_JSON.encode("utf-16"),
    ],
)
def test_a_file_is_read_the_same_however_it_was_saved(read, data):
    assert read(data) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ["José", "Núñez", "£20", "Þór", "O\u2019Brien", "25°C", "Ærø Åsa", "Smith"])
def test_one_accent_is_enough_however_late_it_comes(read, monkeypatch, encoding, name):
    monkeypatch.setattr("duebell.tables._BLOCK_BYTES", 1024)
    rows = [f"a{number},2040-03-14,{name if number == 150 else 'x'}" for number in range(300)]
    items = read("\n".join(["id,at,name", *rows]).encode(encoding))
    assert {item["payload"]["name"] for item in items} == {"x", name}


def test_a_character_that_is_cut_by_the_end_of_the_sample_is_still_utf_8(read, monkeypatch):
    for size in range(100, 104):
        monkeypatch.setattr("duebell.tables._BLOCK_BYTES", size)
        assert read(f"id,at,name\na,2040-03-14,{'注' * 100}")[0]["payload"] == {"name": "注" * 100}


def test_columns_can_be_named_and_so_can_an_encoding(read):
    data = "Order,id,When,payload,userId\na,7,2040-03-14,Привет,3\n".encode("cp1251")
    columns = {"id": "order", "at": "When", "text": "payload"}
    [item] = read(data, "cp1251", columns=columns)
    assert (item["id"], item["payload"]) == ("a", {"id": "7", "text": "Привет", "userId": "3"})


def test_a_deadlines_own_cells_come_before_the_options(read):
    data = "id,at,before,zone\na,2040-03-14 09:00,,\nb,2040-03-14 09:00,1h;2h,Asia/Tokyo\n"
    assert read(data, deadlines=True, defaults={"before": ["1d"]}) == [
        {"id": "a", "before": ["1d"], "due_ms": 2215328400000},
        {"id": "b", "before": ["1h", "2h"], "due_ms": 2215296000000, "zone": "Asia/Tokyo"},
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN + "c,03/04/2040,,,", "line 5: at: .*--date-order"),
        (CLEAN + "007,2040-03-16,,,", "line 5: the id 007 is on line 2 too"),
        (CLEAN + "c.7d,2040-03-16,,,", "line 5: id: expected"),
        (CLEAN + "1.23E+11,2040-03-16,,,", "line 5: id: .* a spreadsheet has rounded"),
        ('{"id": {"n": 1}, "at": "2040-03-16"}', "line 1: id: expected text or a whole number"),
        (CLEAN + "c,,,,", "line 5: needs a time"),
        (CLEAN + "c,1969-03-16,,,", "line 5: at: .* before 1970"),
        (CLEAN + "c,2040-03-16,..,,", r"line 5: tags\[0\]: expected"),
        (CLEAN + "c,2040-03-16,,Smith,J,1", "line 5: has more cells"),
        (CLEAN + 'c,2040-03-16,,"open,\nd,2040-03-16,,,', "line 5: is not valid CSV"),
        (CLEAN + "c,2040-03-16,,," + "x" * 2**18, "line 5: payload: .* over the limit"),
        (CLEAN + "x" * 2**20, "line 5: is over 1 MiB"),
        (codecs.BOM_UTF8 + CLEAN.encode() + b"c,2040-03-16,,\xe9,", "read as Windows-1252.*--encoding"),
        (b"PK\x03\x04\x14\0", "is a workbook or an archive"),
        ("id,at,payload\na,2040-03-16,hello", "line 2: payload: is not JSON.*--column text=payload"),
        ("id,at,payload,n\na,2040-03-16,[1],2", "line 2: payload: must be an object"),
        ("id,at,,\na,2040-03-16,x", "line 2: .*without a heading"),
        ("id,due_ms\na,5\nTotal,5\n", "line 3: looks like a row of totals"),
        ("id,at,N,n\n", "two columns are named n"),
        ("id,at,before\n", "say --deadlines"),
        ("name,date\n", "no header with the columns id, at or due_ms"),
        ("", "no header"),
        (AS_JSON + '{"id": "c",}', "line 4: is not one JSON object"),
        ('[\n{"id": "a"}]', "one JSON array"),
        ("BEGIN:VCALENDAR\r\nVERSION:2.0\r\n", r"is an iCalendar file \(.ics\): export the calendar as CSV"),
        ("id,at,tz\na,2040-03-16,UTC\nb,2040-03-16,CST", "line 3: tz: expected a time zone.*abbreviation"),
        ("id,at,Zone\na,2040-03-16,Eastern", "line 2: Zone: expected a time zone.*--column zone=$"),
        ('{"id": "a", "at": "2040-03-16", "timeZone": 5}', "line 1: timeZone: expected a time zone"),
        ("id,at,zone,tz\na,2040-03-16,UTC,Asia/Tokyo", "line 2: has the zones Asia/Tokyo and UTC"),
        ("id,at,Uhrzeit\na,2040-03-16,14:30", "line 2: at: .*no time of day.*--column time='Uhrzeit'"),
        ("id,at,Uhrzeit\na,2040-03-16,14.30", "line 2: at: .*no time of day.*--column time='Uhrzeit'"),
        ("id,at,Hour\na,2040-03-16,14", "line 2: at: .*no time of day.*--column time='Hour'"),
        ("id,at,Where\na,2040-03-16 09:00,Asia/Tokyo", "line 2: at: .*--column zone='Where'"),
        ("id,at,UTC Offset\na,2040-03-16 09:00,-04:00", "line 2: at: .*--column zone='UTC Offset'"),
        ("id,at,Zeitzone\na,2040-03-16 09:00,Tokyo Standard Time", "line 2: at: .*--column zone='Zeitzone'"),
        (f"id,at,n\na,2040-03-16,é\n{'b,2040-03-16,x' * 2}".encode("cp1252") + b"\x81", "--encoding"),
        ("id,at,time\na,2040-03-16,morning", "line 2: time: 'morning' is not a time of day"),
        ("id,at,time\na,2040-03-16,09:00-10:00", "line 2: time: '09:00-10:00' is not a time of day"),
        ("id,at,time\na,2040-03-16,25:00", "line 2: at: '2040-03-16 25:00' is not a real time"),
        (b"PK\x03\x04", "save it as CSV"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else None,
)
def test_a_mistake_is_named_with_its_line(read, data, message):
    with pytest.raises(InvalidRequest, match=message):
        read(data)


@pytest.mark.usefixtures("encoding_models")
def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    def peak(rows):
        (path := tmp_path / "rows").write_text(
            "id,due_ms,n\n" + "".join(f"e{n},0,{'x' * 200}\n" for n in range(rows))
        )
        tracemalloc.start()
        try:
            with open_lines(path) as lines, TemporaryFile() as spool:
                assert run.check(lines, Options(), spool, from_ms=0, report=lambda _: None).count == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    monkeypatch.setattr(run, "_RUN_ROWS", 1000)
    monkeypatch.setattr("duebell.tables._BLOCK_BYTES", 4096)
    assert peak(12_000) < 1.3 * peak(3000)


def test_a_column_that_names_a_time_zone_is_heeded_and_kept(read):
    tokyo, other = read("id,at,Zone\na,2040-03-14 09:00,Asia/Tokyo\nb,2040-03-14 09:00,\n")
    assert (other["due_ms"] - tokyo["due_ms"], tokyo["payload"]) == (9 * 3_600_000, {"zone": "Asia/Tokyo"})
    [deadline] = read("id,at,timezone,before\na,2040-03-14 09:00,Asia/Tokyo,1d\n", deadlines=True)
    assert deadline["zone"] == "Asia/Tokyo"


def times(items):
    return [show_instant(item["due_ms"]) for item in items]


@pytest.mark.parametrize("heading", ["timezone", "Time Zone", "timeZone", "TZID"])
def test_a_zone_is_heeded_in_any_clear_spelling(read, heading):
    zones = ["America/New_York", "Eastern Standard Time", "america/new_york", "UTC-04:00"]
    data = f"id,at,{heading}\n" + "".join(f"e{n},2040-07-14 09:00,{zone}\n" for n, zone in enumerate(zones))
    assert times(read(data)) == ["2040-07-14T13:00:00Z"] * 4


def test_another_kind_of_zone_is_kept_when_no_time_depends_on_it(read):
    expected = [{"id": "a", "due_ms": 2215328400000, "payload": {"zone": "north"}}]
    assert read("id,at,zone\na,2040-03-14 09:00Z,north") == expected
    assert read("id,due_ms,zone\na,2215328400000,north") == expected
    assert read("id,at,zone\na,2040-03-14 09:00,north", columns={"zone": ""}) == expected
    with pytest.raises(InvalidRequest, match="line 2: zone: expected a time zone"):
        read("id,at,zone,before\na,2040-03-14 09:00Z,north,1d", deadlines=True)


@pytest.mark.parametrize(
    ("data", "columns", "clock"),
    [
        (
            "id,End Time,Start Date,Start Time\na,3:00:00 PM,3/14/2040,2:30:00 PM",
            {"at": "Start Date"},
            "14:30",
        ),
        ("id,Start Date,Start Time\na,3/14/2040,", {"at": "Start Date"}, "00:00"),
        ("id,Date,Time,tz\na,14 Mar 2040,2 pm,+01:00", {"at": "Date"}, "13:00"),
        ('{"id": "a", "dueDate": "2040-03-14", "dueTime": "14:30"}', {"at": "dueDate"}, "14:30"),
        ("id,at,Uhrzeit\na,14.03.2040,14:30", {"time": "Uhrzeit"}, "14:30"),
        ("id,at,time\na,2040-03-14 00:00:00,14:30", {}, "14:30"),
        ("id,at,time\na,3/14/2040 12:00 AM,14:30", {}, "14:30"),
        ("id,at,time\na,2040-03-14T00:00+01:00,14:30", {}, "13:30"),
        ("id,at,time\na,2040-03-14 09:00,1:30", {}, "09:00"),
        ("id,at,time,AM/PM\na,2040-03-14,2:30,PM", {}, "14:30"),
        ("id,Send (GMT+2),tz\na,2040-03-14 09:00,Asia/Tokyo", {"at": "Send (GMT+2)"}, "07:00"),
        ("id,at,user_tz,shipping zone\na,2040-03-14 09:00,UTC,north", {}, "09:00"),
        ("id,at,home\na,2040-03-14 09:00,Asia/Tokyo", {"zone": ""}, "09:00"),
        ("id,at,time\na,2040-03-14,1:30", {"time": ""}, "00:00"),
    ],
)
def test_a_date_is_joined_with_its_time_of_day(read, data, columns, clock):
    assert times(read(data, columns=columns)) == [f"2040-03-14T{clock}:00Z"]
