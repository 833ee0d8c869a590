"""The calls on one queue."""

import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any

from duebell.client.arguments import as_group, as_ids, as_tag, with_text_ids
from duebell.client.calls import Calls
from duebell.client.consumer import Consumer
from duebell.client.deliveries import Batch, Delivery, read_batch
from duebell.client.derived import DerivedCalls
from duebell.client.encoding import Duration, event_fields, given, milliseconds, seconds, to_json
from duebell.client.groups import GroupCalls
from duebell.client.once import OnceCalls
from duebell.client.subscription import Subscription
from duebell.client.surveys import SurveyCalls
from duebell.errors import DuebellError, InvalidRequest, NotFound
from duebell.wire import operations
from duebell.wire.answers import (
    AuditPage,
    Deleted,
    Event,
    Outcome,
    Page,
    QueueStatus,
    ReadyEvents,
    Result,
    Results,
)
from duebell.wire.forecasts import Forecast, Span
from duebell.wire.names import IdLike, as_id
from duebell.wire.requests import MAX_ITEMS
from duebell_storage.records import State

HANDLER_TIMEOUT_S = 300


class Queue(DerivedCalls, GroupCalls, OnceCalls, SurveyCalls):
    """One queue, which `Bell.queue` gives you. Any number of tasks may share it."""

    def __init__(self, calls: Calls, consumers: set[Consumer]) -> None:
        super().__init__(calls)
        self._consumers = consumers

    @property
    def name(self) -> str:
        """This is the queue's name."""
        return self._calls.queue

    async def schedule(
        self,
        id: IdLike,
        *,
        delay: Duration | None = None,
        at: datetime | str | None = None,
        due_ms: int | None = None,
        payload: Any = None,
        tags: Iterable[IdLike] = (),
        if_absent: bool = False,
        if_changed: bool = False,
        revision: int | None = None,
        max_attempts: int | None = None,
        group: IdLike | None = None,
    ) -> Outcome:
        """Schedule an event to be due after `delay`, at the time `at`, or at `due_ms`.

        An id that is already pending is replaced. It returns `created`, `replaced`, `exists`, `stale` or
        `conflict`.
        """
        event = given(id=as_id(id), delay=delay, at=at, due_ms=due_ms, payload=payload, revision=revision)
        if tags:
            event["tags"] = as_ids("tags", tags)
        if max_attempts is not None:
            event["max_attempts"] = max_attempts
        if group is not None:
            event["group"] = as_group(group)
        if if_absent:
            event["if_absent"] = if_absent
        if if_changed:
            event["if_changed"] = if_changed
        return (await self._schedule(event)).outcome

    async def _schedule(self, event: Mapping[str, Any]) -> Result:
        result = await self._calls.send_one(operations.SCHEDULE, event_fields(event))
        if result.warning is not None:
            self._calls.log_warnings([result])
        return result

    async def schedule_many(
        self, events: Iterable[Mapping[str, Any]], *, dry_run: bool = False
    ) -> list[Result]:
        """Schedule up to 10,000 events in one call, either all of them or none.

        Each is a mapping whose keys are the arguments of `schedule`.
        """
        fields = {
            "events": to_json([with_text_ids(event_fields(event)) for event in events]),
            "dry_run": dry_run,
        }
        results = (await self._calls.call(operations.SCHEDULE, fields, Results)).results
        if not dry_run:
            self._calls.log_warnings(results)
        return results

    async def get(self, id: IdLike, *, wait: Duration | None = None) -> Event | None:
        """Return the event with this id, or None if there is no such event or queue.

        With `wait`, it first waits up to that long for the event to be done, dead or cancelled. The wait ends
        early if the daemon stops.
        """
        fields = given(id=as_id(id), wait_ms=milliseconds("wait", wait))
        try:
            return await self._calls.call(operations.GET, fields, Event)
        except NotFound:
            return None

    async def list_events(
        self,
        *,
        state: State | str | None = None,
        tag: IdLike | None = None,
        group: IdLike | None = None,
        from_ms: int | None = None,
        to_ms: int | None = None,
        limit: int = 100,
        cursor: str | None = None,
        error_kind: str | None = None,
        before_ms: int | None = None,
    ) -> Page:
        """Return one page of events, ordered by due time and then by id.

        To get the next page, pass this page's `cursor`. It is None on the last page.
        """
        fields = given(state=state, tag=as_tag(tag), from_ms=from_ms, to_ms=to_ms, limit=limit, cursor=cursor)
        fields |= given(group=as_group(group), error_kind=error_kind, before_ms=before_ms)
        return await self._calls.call(operations.LIST, fields, Page)

    async def cancel(self, id: IdLike, *, revision: int | None = None) -> Outcome:
        """Cancel the event with this id.

        It returns `cancelled`, `cancelled_in_flight`, `finished`, `not_found`, `stale` or `too_late`.
        """
        return (
            await self._calls.call(operations.DELETE, given(id=as_id(id), revision=revision), Deleted)
        ).outcome

    async def cancel_many(
        self,
        ids: Iterable[IdLike] | None = None,
        *,
        tag: IdLike | None = None,
        group: IdLike | None = None,
        all: bool = False,
        dry_run: bool = False,
    ) -> list[Result]:
        """Cancel the events with these ids, those of a tag or a group, or all events.

        With `tag`, `group` or `all`, events that are done or cancelled are skipped.
        A dry run gives the same outcomes, and changes nothing.
        """
        fields = given(ids=as_ids("ids", ids), tag=as_tag(tag), all=all or None, dry_run=dry_run or None)
        return await self._until_no_more(operations.CANCEL, fields | given(group=as_group(group)))

    async def retry(
        self,
        ids: Iterable[IdLike] | None = None,
        *,
        tag: IdLike | None = None,
        group: IdLike | None = None,
        all: bool = False,
        error: str | None = None,
        since_ms: int | None = None,
        error_kind: str | None = None,
        before_ms: int | None = None,
        dry_run: bool = False,
    ) -> list[Result]:
        """Make dead events due now with a fresh budget of attempts, chosen by id, tag, group or `all`.

        `error` selects only those whose last error contains that text, and `since_ms` only those that died
        then or later. `error_kind` and `before_ms` come from `errors`; an id that does not match them gets
        the outcome `stale`.
        A dry run gives the same outcomes, and changes nothing.
        """
        fields = given(ids=as_ids("ids", ids), tag=as_tag(tag), all=all, error=error, since_ms=since_ms)
        fields |= given(
            group=as_group(group), error_kind=error_kind, before_ms=before_ms, dry_run=dry_run or None
        )
        return await self._until_no_more(operations.RETRY, fields)

    async def reschedule(
        self,
        id: IdLike,
        *,
        delay: Duration | None = None,
        at: datetime | str | None = None,
        due_ms: int | None = None,
    ) -> Outcome:
        """Change the due time of a scheduled event, and keep its payload, idempotency key and attempts.

        It returns `ok`, `wrong_state` or `not_found`.
        """
        fields = event_fields(given(id=as_id(id), delay=delay, at=at, due_ms=due_ms))
        result = await self._calls.call(operations.RESCHEDULE, fields, Result)
        self._calls.log_warnings([result])
        return result.outcome

    async def get_ready(self, now_ms: int | None = None, *, limit: int | None = None) -> list[Event]:
        """Remove and return the events that are due by `now_ms`, in order, with no ack and no retry.

        Each event is delivered at most once. If a later page fails, the earlier pages are still returned,
        because nobody else will get them.
        """
        events: list[Event] = []
        while True:
            wanted = MAX_ITEMS if limit is None else min(MAX_ITEMS, limit - len(events))
            try:
                page = await self._calls.call(
                    operations.READY, given(now_ms=now_ms, limit=wanted), ReadyEvents
                )
            except DuebellError:
                if events:
                    return events
                raise
            events += page.events
            now_ms = page.now_ms
            if not page.more or len(events) == limit:
                return events

    async def claim(
        self, limit: int = 100, *, lease: Duration | None = None, wait: Duration | None = None
    ) -> Batch:
        """Lease up to `limit` due events, waiting up to `wait` for the first one.

        You must ack, fail or release each event, and extend the lease yourself if you need longer.
        """
        fields = given(limit=limit, lease_ms=milliseconds("lease", lease), wait_ms=milliseconds("wait", wait))
        json = await self._calls.call_for_json(operations.CLAIM, fields)
        return Batch(*read_batch(self._calls, json, leased_at=time.monotonic()))

    @asynccontextmanager
    async def subscribe(
        self,
        *,
        batch_size: int = 100,
        max_in_flight: int | None = None,
        lease: Duration | None = None,
        timeout: float | Duration = HANDLER_TIMEOUT_S,
    ) -> AsyncIterator[AsyncIterator[Batch]]:
        """Receive batches of events as they fall due, for you to ack or fail.

        A batch's lease is extended until you ask for the next batch, for at most `timeout`.
        """
        async with self._subscription(batch_size, max_in_flight, lease, timeout).running() as subscription:
            await subscription.connected()
            yield subscription

    async def consume(
        self,
        handler: Callable[[Delivery], object],
        *,
        concurrency: int = 10,
        lease: Duration | None = None,
        timeout: float | Duration = HANDLER_TIMEOUT_S,
        tracebacks: bool = False,
    ) -> None:
        """Call `handler` with each event as it falls due, until this call is cancelled.

        The event is acked if the handler returns, and fails if the handler raises.
        A handler that is not `async` runs in a thread. A plain number as `timeout` is seconds.
        With `tracebacks`, an exception is logged whole, and its traceback is stored with the attempt.
        """
        await self._consume(handler, None, concurrency, lease, timeout, tracebacks)

    async def consume_batches(
        self,
        handler: Callable[[Batch], object],
        *,
        batch_size: int = 100,
        concurrency: int = 1,
        lease: Duration | None = None,
        timeout: float | Duration = HANDLER_TIMEOUT_S,
        tracebacks: bool = False,
    ) -> None:
        """Call `handler` with each batch of due events, and otherwise work as `consume` does."""
        await self._consume(
            handler, _count("batch_size", batch_size), concurrency, lease, timeout, tracebacks
        )

    async def audit(
        self,
        *,
        from_ms: int | None = None,
        to_ms: int | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> AuditPage:
        """Return one page of what operators did to the queue, such as retries and pauses, in time order."""
        fields = given(from_ms=from_ms, to_ms=to_ms, limit=limit, cursor=cursor)
        return await self._calls.call(operations.AUDIT, fields, AuditPage)

    async def pause(self) -> QueueStatus:
        """Stop delivering the queue's events until `resume`, while schedules and acks still work."""
        return await self._calls.call(operations.PAUSE, {}, QueueStatus)

    async def resume(self) -> QueueStatus:
        """Start delivering a paused queue's events again."""
        return await self._calls.call(operations.RESUME, {}, QueueStatus)

    async def status(self) -> QueueStatus:
        """Return the queue's counts and policy, and the reason why any due events are waiting."""
        return await self._calls.call(operations.STATUS, {}, QueueStatus)

    async def forecast(self, span: Span = "day", *, rate: str | None = None) -> Forecast:
        """Count what falls due in the next hour, day or month, and estimate how long spikes take to drain.

        `rate`, such as "200/s", is used for the estimate in place of the queue's rate limit.
        """
        return await self._calls.call(operations.FORECAST, given(span=span, rate=rate), Forecast)

    def _subscription(
        self, batch_size: int, max_in_flight: int | None, lease: Duration | None, timeout: float | Duration
    ) -> Subscription:
        fields = given(
            batch_size=batch_size, max_in_flight=max_in_flight, lease_ms=milliseconds("lease", lease)
        )
        if fields.get("lease_ms") == 0:
            raise InvalidRequest("lease: must be longer than 0")
        return Subscription(self._calls, fields, seconds("timeout", timeout))

    async def _consume(
        self,
        handler: Callable[[Any], object],
        batch_size: int | None,
        concurrency: int,
        lease: Duration | None,
        timeout: float | Duration,
        tracebacks: bool,
    ) -> None:
        in_flight = min(_count("concurrency", concurrency) * (batch_size or 1), 10 * MAX_ITEMS)
        consumer = Consumer(
            self._subscription(batch_size or concurrency, in_flight, lease, timeout),
            handler,
            queue=self.name,
            by_batch=batch_size is not None,
            concurrency=concurrency,
            timeout_s=seconds("timeout", timeout),
            tracebacks=tracebacks,
        )
        self._consumers.add(consumer)
        try:
            await consumer.run()
        finally:
            self._consumers.discard(consumer)


def _count(name: str, value: int) -> int:
    if type(value) is not int or not 1 <= value <= MAX_ITEMS:
        raise InvalidRequest(f"{name}: expected a whole number from 1 to {MAX_ITEMS:,}, got {value!r:.40}")
    return value
