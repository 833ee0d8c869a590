"""What a request for a recurring event asks for. This runs in the caller's task."""

from contextlib import suppress

from cronsim import CronSim, CronSimError
from msgspec import Raw

from duebell.engine.features.recurring.series import Series
from duebell.errors import InvalidRequest
from duebell.localtime import days_later, read_span, read_zone, to_local
from duebell.rules.recurrence import Timing, occurrences
from duebell.times import instant_ms
from duebell.wire import derived
from duebell.wire.reading import in_field, read_document
from duebell_storage.records import MAX_TIME_MS

_SHORTEST_INTERVAL_MS = 100
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def read_series(new: derived.NewRecurring, now_ms: int) -> Series:
    zone, cron, every = in_field("zone", read_zone, new.zone), new.cron, new.every
    start_ms = None if new.start is None else in_field("start", instant_ms, new.start)
    if (cron is None) == (every is None):
        raise InvalidRequest("cron: give exactly one of `cron` and `every`")
    if cron is not None:
        cron = " ".join(_NICKNAMES.get(cron.strip(), cron).split())
        try:
            CronSim(cron, to_local(now_ms, zone))
        except (CronSimError, ValueError, OverflowError) as error:
            raise InvalidRequest(
                f'cron: {str(error).lower():.60}: expected the like of "0 9 * * mon-fri"'
            ) from None
    else:
        every, days, rest_ms = in_field("every", read_span, every or "")
        if not days and rest_ms < _SHORTEST_INTERVAL_MS:
            raise InvalidRequest(f"every: must be {_SHORTEST_INTERVAL_MS}ms or longer")
        if start_ms is None:
            start_ms = MAX_TIME_MS
            with suppress(OverflowError):
                start_ms = days_later(now_ms, days or 0, zone) + rest_ms
    timing = Timing(cron, every, str(zone), start_ms or 0)
    if next(occurrences(timing, now_ms), None) is None:
        raise InvalidRequest(f"{'cron' if cron else 'every'}: this never occurs")
    return Series(timing, new.catch_up, Raw(read_document(new.payload, "payload").encode()), now_ms)
