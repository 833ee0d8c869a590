"""The part of a `Queue` that is about deadlines and recurring events."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from duebell.client.arguments import as_group, as_ids, as_tag, with_text_ids
from duebell.client.backend import Fields
from duebell.client.calls import Calls
from duebell.client.encoding import Duration, deadline_fields, given, local_instant, span
from duebell.errors import NotFound
from duebell.wire import operations
from duebell.wire.answers import Outcome, Result, Results
from duebell.wire.derived import (
    Deadline,
    DeadlinePage,
    DeadlineResult,
    DeadlineResults,
    Recurring,
    RecurringPage,
    RecurringResult,
    Removed,
)
from duebell.wire.names import IdLike, as_id
from duebell.wire.operations import AnyOperation
from duebell.wire.requests import CatchUp


class DerivedCalls:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    async def set_deadline(
        self,
        id: IdLike,
        *,
        before: Iterable[Duration] | Duration,
        at: datetime | str | None = None,
        due_ms: int | None = None,
        zone: str = "UTC",
        time_of_day: str | None = None,
        payload: Any = None,
        tags: Iterable[IdLike] = (),
        revision: int | None = None,
        quiet: str | None = None,
        resend_if_moved: Duration | None = None,
        group: IdLike | None = None,
    ) -> DeadlineResult:
        """Set or move a deadline and all its reminders. Its `outcome` is `exists` if nothing changed."""
        fields = given(id=as_id(id), before=before, at=at, due_ms=due_ms, zone=zone, time_of_day=time_of_day)
        fields |= given(payload=payload, tags=as_ids("tags", tags), revision=revision)
        fields |= given(quiet=quiet, resend_if_moved=resend_if_moved, group=as_group(group))
        result = await self._calls.call(operations.SET_DEADLINE, deadline_fields(fields), DeadlineResult)
        self._calls.log_warnings([result])
        return result

    async def set_deadlines(
        self, deadlines: Iterable[Mapping[str, Any]], *, dry_run: bool = False
    ) -> list[DeadlineResult]:
        """Up to 10,000, all or none. Each is a mapping with the arguments of `set_deadline` as keys."""
        fields = {
            "deadlines": [with_text_ids(deadline_fields(each)) for each in deadlines],
            "dry_run": dry_run,
        }
        results = (await self._calls.call(operations.SET_DEADLINES, fields, DeadlineResults)).results
        if not dry_run:
            self._calls.log_warnings(results)
        return results

    async def get_deadline(self, id: IdLike) -> Deadline | None:
        try:
            return await self._calls.call(operations.GET_DEADLINE, {"id": as_id(id)}, Deadline)
        except NotFound:
            return None

    async def list_deadlines(
        self,
        *,
        tag: IdLike | None = None,
        from_ms: int | None = None,
        to_ms: int | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> DeadlinePage:
        """One page, by time."""
        fields = given(tag=as_tag(tag), from_ms=from_ms, to_ms=to_ms, limit=limit, cursor=cursor)
        return await self._calls.call(operations.LIST_DEADLINES, fields, DeadlinePage)

    async def delete_deadline(self, id: IdLike, *, revision: int | None = None) -> Outcome:
        """Answers `cancelled`, `cancelled_in_flight`, `not_found` or `stale`."""
        return (
            await self._calls.call(
                operations.DELETE_DEADLINE, given(id=as_id(id), revision=revision), Removed
            )
        ).outcome

    async def move_deadlines(
        self,
        *,
        tag: IdLike,
        at: datetime | str | None = None,
        due_ms: int | None = None,
        resend_if_moved: Duration | None = None,
        revision: int | None = None,
    ) -> list[Result]:
        """Move every deadline with this tag. Cancelled reminders stay so. After an error, call it again."""
        fields = given(
            tag=as_tag(tag), at=at, due_ms=due_ms, resend_if_moved=resend_if_moved, revision=revision
        )
        results = await self._until_no_more(operations.MOVE_DEADLINES, deadline_fields(fields))
        self._calls.log_warnings(results)
        return results

    async def delete_deadlines(
        self, ids: Iterable[IdLike] | None = None, *, tag: IdLike | None = None, revision: int | None = None
    ) -> list[Result]:
        """Delete up to 10,000 ids, or every deadline with this tag. After an error, call it again."""
        fields = given(ids=as_ids("ids", ids), tag=as_tag(tag), revision=revision)
        return await self._until_no_more(operations.DELETE_DEADLINES, fields)

    async def set_recurring(
        self,
        id: IdLike,
        *,
        cron: str | None = None,
        every: Duration | None = None,
        zone: str = "UTC",
        start: datetime | str | None = None,
        payload: Any = None,
        catch_up: CatchUp = "latest",
        max_attempts: int | None = None,
        overlap: bool = True,
        group: IdLike | None = None,
    ) -> RecurringResult:
        """Give `cron` or `every`. A repeat changes nothing, so a program may call this whenever it starts."""
        fields = given(
            id=as_id(id),
            cron=cron,
            every=span("every", every),
            zone=zone,
            start=local_instant("start", start),
        )
        fields |= given(payload=payload, catch_up=catch_up, max_attempts=max_attempts, group=as_group(group))
        if overlap is not True:
            fields["overlap"] = overlap
        answer = await self._calls.call(operations.SET_RECURRING, fields, RecurringResult)
        self._calls.log_warnings([Result(as_id(id), answer.outcome, warning=answer.warning)])
        return answer

    async def get_recurring(self, id: IdLike) -> Recurring | None:
        try:
            return await self._calls.call(operations.GET_RECURRING, {"id": as_id(id)}, Recurring)
        except NotFound:
            return None

    async def list_recurring(self, *, limit: int = 100, cursor: str | None = None) -> RecurringPage:
        """One page, oldest first."""
        return await self._calls.call(
            operations.LIST_RECURRING, given(limit=limit, cursor=cursor), RecurringPage
        )

    async def delete_recurring(self, id: IdLike) -> Outcome:
        """Answers `cancelled` or `not_found`. No occurrence is delivered after this, nor tried again."""
        return (await self._calls.call(operations.DELETE_RECURRING, {"id": as_id(id)}, Removed)).outcome

    async def _until_no_more(self, operation: AnyOperation, fields: Fields) -> list[Result]:
        results: list[Result] = []
        while True:
            answer = await self._calls.call(operation, fields, Results)
            results += answer.results
            if not answer.more:
                return results
            fields = {**fields, "cursor": answer.cursor}
