"""The columns beside `at` that belong to a row's time: its zone, and a time of day that stands apart."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import tzinfo

from duebell.errors import InvalidRequest
from duebell.importing.dates import has_offset, is_date_alone, looks_like_a_clock, with_clock
from duebell.localtime import read_zone
from duebell.tables import plain

MAY_BE_NONE = ("zone", "time")
"""`--column NAME=` says that no column has this meaning."""

_ZONE_FIELDS = ("zone", "timezone", "timezoneid", "timezonename", "tz", "tzid")
_ABOUT_A_ZONE = re.compile("zon[ea]|tz|utc|gmt|fuseau")
_AREAS = ("Africa/", "America/", "Asia/", "Atlantic/", "Australia/", "Europe/", "Indian/", "Pacific/", "US/")
_OFFSET_IN_A_HEADING = re.compile(r"(?<![a-z])(?:utc|gmt)(?:[-+][0-9:]+)?(?![a-z])", re.IGNORECASE)
_CLOCK_FIELDS = ("hour", "hh", "uhrzeit", "zeit", "heure", "hora", "ora", "tijd", "godzina", "klockslag")
_HALVES = ("am", "pm", "a.m.", "p.m.")

TextAt = Callable[[int], str]
"""The text of a row's cell, by its place."""


class TimeColumns:
    def __init__(
        self,
        headings: list[str],
        ours: Mapping[str, int],
        others: Mapping[str, int],
        named: Mapping[str, str],
    ) -> None:
        """`others` has the places of the payload's fields, and `named` has what `--column` says."""
        self._headings = headings
        fields = {**others, **ours}
        zones = [name for name in fields if _squeezed(name) in _ZONE_FIELDS]
        if "zone" in named:
            zones = ["zone"] if named["zone"] and "zone" in fields else []
        self._zones = [fields[name] for name in zones]
        self._possible_zones = [] if "zone" in named else sorted(set(others.values()) - set(self._zones))
        self._about_zones = {
            place for place in others.values() if _ABOUT_A_ZONE.search(plain(headings[place]))
        }
        self._named_as_clocks = {place for name, place in others.items() if _squeezed(name) in _CLOCK_FIELDS}
        self._clock: int | None = None
        self._possible_clocks: list[int] = []
        if "at" in ours and named.get("time") != "":
            places = {_squeezed(name): place for name, place in others.items()}
            twin = re.sub("date|day", "time", _squeezed(headings[ours["at"]]))
            names = ["time"] if "time" in named else [twin, "time"]
            self._clock = next((places[name] for name in names if name in places), None)
            self._possible_clocks = sorted(others.values())
        own = " ".join(headings[place] for place in (ours.get("at"), self._clock) if place is not None)
        self._offset = match[0] if (match := _OFFSET_IN_A_HEADING.search(own)) else None

    def zone(self, text_at: TextAt, at: str | None, *, is_deadline: bool) -> tzinfo | None:
        """The row's own zone. A cell is refused only if a time depends on it."""
        try:
            found = [self._zone(place, text) for place in self._zones if (text := text_at(place))]
            if len(names := sorted(set(map(str, found)))) > 1:
                raise InvalidRequest(f"has the zones {' and '.join(names)}: say --column zone=HEADING")
        except InvalidRequest:
            if is_deadline or (at and not has_offset(at)):
                raise
            return None
        return found[0] if found else None

    def refuse_a_stray_zone(self, text_at: TextAt, at: str, default: tzinfo | None) -> None:
        """For a row without a zone of its own. The cell may be about something else, so we must ask."""
        for place in self._possible_zones:
            text, zone = text_at(place), default
            if text and (place in self._about_zones or text.startswith(_AREAS)):
                with suppress(InvalidRequest):
                    zone = read_zone(text)
            if str(zone) != str(default) and not has_offset(at):
                raise InvalidRequest(
                    f"at: {at!r} has no time zone, and another column has one: to use it, "
                    f"say --column zone={self._headings[place]!r}, or to ignore it --column zone="
                )

    def whole_time(self, text_at: TextAt, at: str) -> str:
        """`at`, joined with the row's time of day, and with an offset that its heading names."""
        at = self._with_clock(text_at, at)
        return f"{at} {self._offset}" if self._offset and not has_offset(at) else at

    def _with_clock(self, text_at: TextAt, at: str) -> str:
        if self._clock is not None:
            if (clock := text_at(self._clock))[-1:].isdigit():
                cells = (text_at(place) for place in self._possible_clocks if place == self._clock + 1)
                clock = " ".join([clock, *(cell for cell in cells if cell.lower() in _HALVES)])
            try:
                return with_clock(at, clock) if clock else at
            except InvalidRequest as error:
                raise InvalidRequest(
                    f"{self._headings[self._clock]}: {error}; if midnight is meant, say --column time="
                ) from None
        if self._possible_clocks and ":" not in at and is_date_alone(at):
            for place in self._possible_clocks:
                if looks_like_a_clock(text := text_at(place)) or (text and place in self._named_as_clocks):
                    raise InvalidRequest(
                        f"at: {at!r} has no time of day, and another column has one: to join them, "
                        f"say --column time={self._headings[place]!r}, or for midnight --column time="
                    )
        return at

    def _zone(self, place: int, text: str) -> tzinfo:
        try:
            return read_zone(text)
        except InvalidRequest as error:
            raise InvalidRequest(
                f"{self._headings[place]}: {error}; if that column holds no time zones, say --column zone="
            ) from None


def _squeezed(heading: str) -> str:
    """The same for `Time Zone`, `time_zone` and `timeZone`."""
    return plain(heading).replace("_", "")
