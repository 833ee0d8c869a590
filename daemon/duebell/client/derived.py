"""The part of a `Queue` that is about deadlines and recurring events."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from duebell.client.arguments import as_group, as_ids, as_tag, with_text_ids
from duebell.client.backend import Fields
from duebell.client.calls import Calls
from duebell.client.encoding import Duration, deadline_fields, given, local_instant, span
from duebell.errors import NotFound, NotStarted, partly_done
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
        """Create or move a deadline, and schedule a reminder at each of the offsets in `before`.

        The result's `outcome` is `exists` if nothing changed.
        """
        fields = given(id=as_id(id), before=before, at=at, due_ms=due_ms, zone=zone, time_of_day=time_of_day)
        fields |= given(payload=payload, tags=as_ids("tags", tags), revision=revision)
        fields |= given(quiet=quiet, resend_if_moved=resend_if_moved, group=as_group(group))
        result = await self._calls.call(operations.SET_DEADLINE, deadline_fields(fields), DeadlineResult)
        self._calls.log_warnings([result])
        return result

    async def set_deadlines(
        self, deadlines: Iterable[Mapping[str, Any]], *, dry_run: bool = False
    ) -> list[DeadlineResult]:
        """Create or move up to 10,000 deadlines in one call, either all of them or none.

        Each is a mapping whose keys are the arguments of `set_deadline`.
        """
        fields = {
            "deadlines": [with_text_ids(deadline_fields(each)) for each in deadlines],
            "dry_run": dry_run,
        }
        results = (await self._calls.call(operations.SET_DEADLINES, fields, DeadlineResults)).results
        if not dry_run:
            self._calls.log_warnings(results)
        return results

    async def get_deadline(self, id: IdLike) -> Deadline | None:
        """Return a deadline with its reminders, or None if there is no such deadline."""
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
        """Return one page of deadlines, earliest first."""
        fields = given(tag=as_tag(tag), from_ms=from_ms, to_ms=to_ms, limit=limit, cursor=cursor)
        return await self._calls.call(operations.LIST_DEADLINES, fields, DeadlinePage)

    async def delete_deadline(self, id: IdLike, *, revision: int | None = None) -> Outcome:
        """Delete a deadline, and cancel the reminders that have not gone out.

        It returns `cancelled`, `cancelled_in_flight`, `not_found` or `stale`.
        """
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
        """Move every deadline that has this tag to a new time.

        Cancelled reminders stay cancelled. If it raises, some may have moved: call it again to finish.
        """
        fields = given(
            tag=as_tag(tag), at=at, due_ms=due_ms, resend_if_moved=resend_if_moved, revision=revision
        )
        results = await self._until_no_more(operations.MOVE_DEADLINES, deadline_fields(fields))
        self._calls.log_warnings(results)
        return results

    async def delete_deadlines(
        self, ids: Iterable[IdLike] | None = None, *, tag: IdLike | None = None, revision: int | None = None
    ) -> list[Result]:
        """Delete up to 10,000 deadlines by id, or every deadline that has this tag.

        If it raises, some may have been deleted: call it again to finish.
        """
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
        """Create or change a recurring event, timed by either a `cron` expression or an interval, `every`.

        Repeating the call changes nothing, so a program may make it whenever it starts.
        """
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
        """Return a recurring event, or None if there is none with this id."""
        try:
            return await self._calls.call(operations.GET_RECURRING, {"id": as_id(id)}, Recurring)
        except NotFound:
            return None

    async def list_recurring(self, *, limit: int = 100, cursor: str | None = None) -> RecurringPage:
        """Return one page of recurring events, oldest first."""
        return await self._calls.call(
            operations.LIST_RECURRING, given(limit=limit, cursor=cursor), RecurringPage
        )

    async def delete_recurring(self, id: IdLike) -> Outcome:
        """Delete a recurring event, so that none of its occurrences is delivered or retried again.

        It returns `cancelled` or `not_found`.
        """
        return (await self._calls.call(operations.DELETE_RECURRING, {"id": as_id(id)}, Removed)).outcome

    async def _until_no_more(self, operation: AnyOperation, fields: Fields) -> list[Result]:
        results: list[Result] = []
        while True:
            try:
                answer = await self._calls.call(operation, fields, Results)
            except NotStarted as error:
                if results and not fields.get("dry_run"):
                    raise partly_done(error) from None
                raise
            results += answer.results
            if not answer.more:
                return results
            fields = {**fields, "cursor": answer.cursor}
