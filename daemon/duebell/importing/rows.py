"""The rows of a CSV, TSV or JSON Lines file, each as the JSON of one item of a request."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import msgspec
from msgspec import Raw

from duebell.errors import InvalidRequest
from duebell.importing.dates import Dates
from duebell.importing.time_columns import TimeColumns
from duebell.tables import TOTALS, Columns, Lines, Table, places_of, plain
from duebell.wire.names import ID_RULE, is_id
from duebell.wire.reading import one_line

Cell = str | Raw
"""Text, or from JSON Lines any value."""

OF_AN_EVENT = ("id", "at", "due_ms", "tags", "payload")
OF_A_DEADLINE = ("before", "zone", "time_of_day")
ON_REQUEST = ("quiet", "resend_if_moved")
"""A column of such a name stays a field of the payload, as in version 0.1.0, unless it is asked for."""
_SEPARATORS = re.compile(r"[,;|\s]+")
_ROUNDED_NUMBER = re.compile(r"[0-9](?:[.,][0-9]+)?E\+[0-9]+")
_JSON_ID = re.compile(rb'".*|[\w-]+')
_MOST_LAYOUTS = 1000

_encode = msgspec.json.Encoder().encode
_decode_object = msgspec.json.Decoder(dict[str, Raw]).decode


@dataclass(frozen=True, kw_only=True)
class Options:
    columns: Mapping[str, str] = field(default_factory=dict)
    """A name that is not one of ours renames a field of the payload. An empty heading means no column."""
    dates: Dates = field(default_factory=Dates)
    deadlines: bool = False
    has_groups: bool = False
    """Whether the queue has groups. Otherwise a column `group` is a field of the payload."""
    defaults: Mapping[str, object] = field(default_factory=dict)
    """For the deadlines that have no such cell."""
    requested: Sequence[str] = ()
    """Those of `ON_REQUEST` that are read."""

    @property
    def names(self) -> Sequence[str]:
        names = (*OF_AN_EVENT, "group") if self.has_groups else OF_AN_EVENT
        return (*names, *OF_A_DEADLINE, *self.requested) if self.deadlines else names


@dataclass(frozen=True)
class _Layout:
    ours: dict[str, int]
    others: dict[str, int]
    unnamed: list[int]
    times: TimeColumns


def read_rows(lines: Lines, options: Options) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each with its line number."""
    source = iter(lines)
    blanks: list[str] = []
    while (first := next(source, "")).isspace() and len(blanks) < 100:
        blanks.append(first)
    source = chain(blanks, [first], source)
    if first.lstrip().startswith("["):
        raise lines.error(
            "looks like one JSON array: put each object on a line of its own, as `jq -c '.[]'` does"
        )
    if first.strip().upper() == "BEGIN:VCALENDAR":
        raise InvalidRequest(f"{lines.name} is an iCalendar file (.ics): export the calendar as CSV instead")
    read = _json_rows if first.lstrip().startswith("{") else _table_rows
    for number, layout, cells in read(lines, source, options):
        try:
            yield number, _item(layout, cells, options)
        except InvalidRequest as error:
            raise lines.error(error, number) from None


def _columns(options: Options) -> Columns:
    taken = set(map(plain, options.columns.values()))
    return {n: [] if n in taken else [n] for n in options.names} | {
        n: [heading] if heading else [] for n, heading in options.columns.items()
    }


def _layout(headings: list[str], options: Options, *, is_json: bool) -> _Layout:
    places = places_of(headings, _columns(options))
    names = options.names
    missing = [name for name, heading in options.columns.items() if heading and name not in places]
    if missing and not is_json:
        raise InvalidRequest(f"--column: there is no column {options.columns[min(missing)]}")
    if "before" not in names and "before" in map(plain, headings) and "before" not in options.columns:
        raise InvalidRequest(
            "has a column `before`: say --deadlines, or keep it as text with --column before=before"
        )
    others = {name: place for name, place in places.items() if name not in names}
    unnamed = []
    for place, heading in enumerate(headings):
        name = heading if is_json or re.fullmatch(r"[a-z]\w*", heading) else plain(heading)
        if place in places.values():
            continue
        if name in others:
            raise InvalidRequest(f"two columns are named {name}")
        if name:
            others[name] = place
        else:
            unnamed.append(place)
    ours = {name: places[name] for name in names if name in places}
    times = TimeColumns(headings, ours, others, options.columns)
    return _Layout(ours, dict(sorted(others.items())), unnamed, times)


def _table_rows(
    lines: Lines, source: Iterator[str], options: Options
) -> Iterator[tuple[int, _Layout, Sequence[Cell]]]:
    table = Table(lines, source, _columns(options), ["id"], ["at", "due_ms"])
    try:
        layout = _layout(table.headings, options, is_json=False)
    except InvalidRequest as error:
        raise InvalidRequest(f"{lines.name}: {error}") from None
    number, cells = 0, [""] * len(table.headings)
    for number, cells in table:
        yield number, layout, cells
    if "due_ms" in layout.ours and plain(cells[layout.ours["id"]]) in TOTALS:
        raise lines.error("looks like a row of totals: remove it, or if it is an event, move it up", number)


def _json_rows(
    lines: Lines, source: Iterator[str], options: Options
) -> Iterator[tuple[int, _Layout, Sequence[Cell]]]:
    layouts: dict[tuple[str, ...], _Layout] = {}
    for number, line in enumerate(source, 1):
        if not line.strip():
            continue
        try:
            fields = _decode_object(line)
            if fields.get("type") == Raw(b'"duebell_export"'):
                raise InvalidRequest("this is an export, which `duebell restore` reads")
            if len(layouts) > _MOST_LAYOUTS:
                layouts.clear()
            if (layout := layouts.get(keys := tuple(fields))) is None:
                layout = layouts[keys] = _layout(list(keys), options, is_json=True)
        except InvalidRequest as error:
            raise lines.error(error) from None
        except (ValueError, RecursionError) as error:
            raise lines.error(f"is not one JSON object: {error}") from None
        yield number, layout, list(fields.values())


def _item(layout: _Layout, cells: Sequence[Cell], options: Options) -> dict[str, Any]:
    texts = {name: _text(cells[place]) for name, place in layout.ours.items() if name != "payload"}
    if any(cells[place] for place in layout.unnamed):
        raise InvalidRequest("has a value in a column without a heading")
    if not is_id(id := texts.get("id", "")):
        raise InvalidRequest(f"id: expected {ID_RULE}, got {id!r:.120}")
    _refuse_a_mistaken_id(cells[layout.ours["id"]])
    at, due_ms = texts.get("at"), texts.get("due_ms")
    if bool(at) == bool(due_ms):
        raise InvalidRequest("needs a time, in exactly one of `at` and `due_ms`")
    item: dict[str, Any] = {"id": id, **options.defaults}

    def text_at(place: int) -> str:
        return _text(cells[place])

    at = at and layout.times.whole_time(text_at, at)
    own_zone = layout.times.zone(text_at, at, is_deadline=options.deadlines)
    if at and not own_zone:
        layout.times.refuse_a_stray_zone(text_at, at, options.dates.zone)
    if options.deadlines and own_zone:
        item["zone"] = str(own_zone)
    item["due_ms"] = options.dates.written(at, own_zone) if at else options.dates.number(due_ms or "")
    if item["due_ms"] < 0:
        raise InvalidRequest(f"at: {at!r} is before 1970")
    for name in ("tags", "before"):
        if text := texts.get(name):
            item[name] = _listed(name, text)
    for name in ("time_of_day", "group", *ON_REQUEST):
        if text := texts.get(name):
            item[name] = text
    payload = _payload(cells[layout.ours["payload"]]) if "payload" in layout.ours else None
    if layout.others:
        payload = _joined(payload, {name: cells[place] for name, place in layout.others.items()})
    if payload is not None:
        item["payload"] = payload
    return item


def _refuse_a_mistaken_id(cell: Cell) -> None:
    """The rule for ids allows these texts, but they are hardly what the file's author meant."""
    if isinstance(cell, str):
        if _ROUNDED_NUMBER.fullmatch(cell):
            raise InvalidRequest(f"id: {cell} is a number that a spreadsheet has rounded: save it as text")
    elif not _JSON_ID.fullmatch(bytes(cell)):
        raise InvalidRequest(f"id: expected text or a whole number, got {_text(cell):.120}")


def _text(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    text = bytes(cell).decode()
    return msgspec.json.decode(text, type=str).strip() if text[0] == '"' else "" if text == "null" else text


def _listed(name: str, text: str) -> list[str]:
    if not text.startswith("["):
        return list(filter(None, _SEPARATORS.split(text)))
    try:
        return msgspec.json.decode(text, type=list[str])
    except (ValueError, RecursionError):
        raise InvalidRequest(f"{name}: expected a list of texts, got {text!r:.60}") from None


def _payload(cell: Cell) -> Raw | None:
    if isinstance(cell, Raw):
        return None if cell == Raw(b"null") else cell
    try:
        return Raw(one_line(bytes(msgspec.json.decode(cell, type=Raw)))) if cell else None
    except (ValueError, RecursionError):
        raise InvalidRequest("payload: is not JSON; to keep it as text, say --column text=payload") from None


def _joined(payload: Raw | None, others: dict[str, Cell]) -> Raw:
    try:
        own = {} if payload is None else _decode_object(payload)
    except ValueError:
        raise InvalidRequest(f"payload: must be an object, for the column {min(others)} to join it") from None
    if clashes := own.keys() & others.keys():
        raise InvalidRequest(f"payload: has a field {min(clashes)}, and so does the file")
    return Raw(_encode({**own, **others}))
