"""The columns beside `at` that belong to a row's time: its zone, and a time of day that stands apart."""

import re
from collections.abc import Callable, Mapping
from datetime import tzinfo

from duebell.errors import InvalidRequest
from duebell.importing.dates import has_offset, is_date_alone, looks_like_a_clock, with_clock
from duebell.localtime import read_zone
from duebell.tables import plain

MAY_BE_NONE = ("zone", "time")
"""`--column NAME=` says that no column has this meaning."""

_ZONE_FIELDS = ("zone", "timezone", "timezoneid", "timezonename", "tz", "tzid")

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
        self._clock: int | None = None
        self._possible_clocks: list[int] = []
        if "at" in ours and named.get("time") != "":
            places = {_squeezed(name): place for name, place in others.items()}
            twin = re.sub("date|day", "time", _squeezed(headings[ours["at"]]))
            names = ["time"] if "time" in named else [twin, "time"]
            self._clock = next((places[name] for name in names if name in places), None)
            self._possible_clocks = sorted(others.values())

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

    def whole_time(self, text_at: TextAt, at: str) -> str:
        """`at`, joined with the row's time of day."""
        if self._clock is not None:
            try:
                return with_clock(at, clock) if (clock := text_at(self._clock)) else at
            except InvalidRequest as error:
                raise InvalidRequest(
                    f"{self._headings[self._clock]}: {error}; if midnight is meant, say --column time="
                ) from None
        if self._possible_clocks and ":" not in at and is_date_alone(at):
            for place in self._possible_clocks:
                if looks_like_a_clock(text_at(place)):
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
