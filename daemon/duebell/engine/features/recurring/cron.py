"""Cron lines as people paste them, turned into the one dialect that is stored."""

import re
from datetime import tzinfo

from cronsim import CronSim, CronSimError
from cronsim.cronsim import FIELD_NAMES, RANGES, SYMBOLIC_DAYS, SYMBOLIC_MONTHS, Field

from duebell.errors import InvalidRequest
from duebell.localtime import read_zone
from duebell.times import EPOCH

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_ZONE_PREFIX = re.compile(r"""\s*(?:CRON_)?TZ=("[^"]*"|'[^']*'|\S*)""", re.IGNORECASE)
_RANGE = re.compile(r"(\w+)-(\w+)(?:/([1-9][0-9]?))?", re.ASCII)
_NAMES = {Field.MONTH: SYMBOLIC_MONTHS, Field.DOW: SYMBOLIC_DAYS}
_CYCLES = {field: range(7) if field is Field.DOW else RANGES[field] for field in Field}
"""Each value once. Sunday is both 0 and 7."""
_EXAMPLE = 'the like of "0 9 * * mon-fri"'


def read_cron(line: str) -> tuple[str, tzinfo | None]:
    """The fields to store, and the zone that the line names, if it does."""
    zone = None
    if prefix := _ZONE_PREFIX.match(line):
        zone, line = read_zone(prefix[1].strip("\"'")), line[prefix.end() :]
    texts = line.split()
    if texts and texts[0].startswith("@"):
        return _macro(texts), zone
    if "?" in texts:
        texts = _without_question_marks(texts)
    _check_count(texts)
    cron = " ".join(_read_field(field, text) for field, text in _by_field(texts).items())
    try:
        CronSim(cron, EPOCH)
    except CronSimError:  # Each field is sound, which leaves only this.
        raise InvalidRequest("bad day-of-month: none of its months has that day; L is the last day") from None
    return cron, zone


def warnings_about(cron: str) -> list[str]:
    """What a stored line does that its writer probably does not expect."""
    fields = _by_field(cron.upper().split())
    warnings = [_about_step(field, text) for field, text in fields.items()]
    shortest = min(_days_in(month) for month in Field.MONTH.parse(fields[Field.MONTH]))
    starts = [int(number) for number in re.findall("(?:^|,)([0-9]+)", fields[Field.DAY])]
    if lacking := [day for day in starts if day > shortest]:
        warnings.append(
            f"a month without a day {min(lacking)} has no run for that day: for the last day, write L"
        )
    if not any(fields[field].startswith("*") for field in (Field.DAY, Field.DOW)):
        warnings.append(
            "it runs when either day field matches, not both: for the first Monday, write * * mon#1"
        )
    if "#5" in fields[Field.DOW]:
        warnings.append("most months have no fifth of a weekday: for the last Friday, say, write 5L")
    return [warning for warning in warnings if warning]


def _by_field(texts: list[str]) -> dict[Field, str]:
    return dict(zip(list(Field)[-len(texts) :], texts, strict=True))


def _macro(texts: list[str]) -> str:
    name = texts[0].lower()
    if name == "@every":
        interval = "".join(texts[1:]) or "1h"
        raise InvalidRequest(f"@every is an interval: give `every` in place of `cron`, as {interval!r:.30}")
    if name == "@reboot":
        raise InvalidRequest("@reboot is not a time: schedule an event when your program starts")
    if name not in _MACROS:
        raise InvalidRequest(f"there is no macro {name!r:.30}: expected one of {', '.join(_MACROS)}")
    if len(texts) > 1:
        raise InvalidRequest(f"{name} stands alone: leave out {' '.join(texts[1:])!r:.40}")
    return _MACROS[name]


def _without_question_marks(texts: list[str]) -> list[str]:
    """Quartz, Spring and AWS write ? for the unused day field, and differ in what the other fields mean."""
    if len(texts) == 6 and "?" in (texts[2], texts[4]):
        raise InvalidRequest(
            "six fields begin with seconds, but these end with a year, as at AWS: "
            "leave the year out, and write weekdays as names"
        )
    if len(texts) == 7 and texts[6] == "*":  # Quartz's year.
        texts = texts[:6]
    if len(texts) == 6 and re.search("(?:^|[-,])[0-9]", texts[5]):
        raise InvalidRequest(
            "weekday 1 is Sunday in Quartz and Monday elsewhere: write names such as mon-fri, "
            "or write * for ? if 1 is Monday"
        )
    days = (len(texts) - 3, len(texts) - 1)
    return ["*" if text == "?" and place in days else text for place, text in enumerate(texts)]


def _check_count(texts: list[str]) -> None:
    if any(text.endswith(",") or text.startswith(",") for text in texts):
        raise InvalidRequest("a space ends a field, so a list has none: write the like of mon,wed")
    if len(texts) in (6, 7) and re.match("[0-9]{4}", texts[-1]):
        raise InvalidRequest("there is no field for the year: leave it out, and use `start` to begin later")
    if (
        len(texts) > 5
        and re.match(r"[/.~$]|[a-z]{4}", texts[5])
        and texts[5][:3].upper() not in SYMBOLIC_DAYS
    ):
        raise InvalidRequest(f"{texts[5]!r:.40} looks like a crontab's user or command: give only the times")
    if len(texts) not in (5, 6):
        raise InvalidRequest(f"wrong number of fields: expected 5, or 6 with seconds first, in {_EXAMPLE}")


def _read_field(field: Field, text: str) -> str:
    terms = []
    for term in text.split(","):
        try:
            terms.append(_unwrapped(field, term))
            field.parse(terms[-1].upper())
        except (CronSimError, ValueError, OverflowError):
            raise InvalidRequest(
                f"bad {FIELD_NAMES[field]} {term!r:.30}: {_advice(field, term.upper())}"
            ) from None
    return ",".join(terms)


def _unwrapped(field: Field, term: str) -> str:
    """A range that runs over the end, such as sat-sun or 22-2, becomes a list."""
    if (match := _RANGE.fullmatch(term.upper())) is None:
        return term
    first, last, cycle = field.int(match[1]), field.int(match[2]), _CYCLES[field]
    if first <= last or (field is Field.DAY and match[3]):  # A step would depend on the month's length.
        return term
    count = (last - first) % len(cycle) + 1
    places = [(first - cycle.start + n) % len(cycle) for n in range(0, count, int(match[3] or 1))]
    return ",".join(
        _NAMES[field][place].lower() if field in _NAMES else str(cycle[place]) for place in places
    )


def _advice(field: Field, term: str) -> str:
    if field is Field.DAY and re.fullmatch("[0-9]*W", term):
        return "the nearest weekday is not supported: write the day alone, or LW for a month's last weekday"
    if field is Field.DAY and term.startswith("L-"):
        return "days before the last are not supported: write L for the last day, or a day's number"
    if field is Field.DOW and term.endswith("L"):
        return "for the last of a weekday, write its number first, such as 5L for Friday"
    if re.match(r"H\b", term):
        return "Jenkins's H is not supported: write a number, and spread the load with the queue's `spread`"
    if term == "?":
        return "only day-of-month and day-of-week may be ?, so write *"
    if re.search("/0+$", term):
        return "a step must be 1 or more"
    names = f" or {_NAMES[field][0].lower()} to {_NAMES[field][-1].lower()}" if field in _NAMES else ""
    return f"expected {RANGES[field][0]} to {RANGES[field][-1]}{names}, in {_EXAMPLE}"


def _about_step(field: Field, text: str) -> str | None:
    """A step starts again with each hour, day and so on, so only one that divides them is an interval."""
    if (match := re.fullmatch(r"(\*|[0-9]+)/([0-9]+)", text)) is None:
        return None
    step, size = int(match[2]), len(_CYCLES[field])
    if size % step == 0 or (field is Field.DOW and step < size):
        return None
    values = sorted(value for value in field.parse(text) if isinstance(value, int))
    shown = ", ".join(map(str, values if len(values) <= 4 else [*values[:2], "...", values[-1]]))
    unit = {Field.SECOND: "s", Field.MINUTE: "m", Field.HOUR: "h", Field.DAY: "d", Field.DOW: "d"}.get(field)
    advice = f": for an even interval, give `every` as {step}{unit}" if unit else ""
    return f"{text} means {FIELD_NAMES[field]} {shown}, and then starts again{advice}"


def _days_in(month: object) -> int:
    return 28 if month == 2 else 30 if month in (4, 6, 9, 11) else 31
