"""`open` and `connect` behave alike, on asyncio and on trio."""

import threading
from dataclasses import dataclass
from datetime import datetime

import anyio
import pytest

import duebell
from duebell import InvalidRequest, Permanent, Retry, State, TooLarge
from tests.support.engine import background_tasks, eventually, ids, next_batch, numbered, on_both_backends

pytestmark = on_both_backends


@pytest.fixture(params=["open", "connect"])
async def bell(request, tmp_path, shared_daemon):
    async with duebell.open(tmp_path) if request.param == "open" else shared_daemon.connect() as bell:
        yield bell


@pytest.fixture
def queue(bell, queue_name):
    return bell.queue(queue_name)


async def reaches(queue, id, state):
    async def read():
        event = await queue.get(id)
        return event.state is state and event

    return await eventually(read)


async def test_a_batch_is_pushed_when_due_and_acked(queue):
    async with queue.subscribe() as batches:
        await queue.schedule("a", delay="50ms", payload={"n": 10**30}, tags=["t"])
        [event] = batch = await next_batch(batches)
        assert (event.id, event.queue, event.payload, event.tags) == ("a", queue.name, {"n": 10**30}, ("t",))
        assert await batch.ack() == [duebell.Result("a", duebell.Outcome.OK)]
    stored = await queue.get("a")
    assert (stored.state, stored.attempts[0].started_ms >= stored.due_ms) == (State.DONE, True)


async def test_a_batch_answers_only_for_what_is_still_open(queue):
    await queue.schedule_many(numbered(3))
    batch = await queue.claim()
    await batch[1].fail(permanent=True)
    assert ids(await batch.ack()) == ["e000000", "e000002"]


async def test_how_a_handler_ends_decides_what_becomes_of_its_event(queue):
    async def handle(event):
        match event.id:
            case "permanent":
                raise Permanent("no such customer")
            case "later":
                raise Retry("busy", after="1h")
            case "broken" if event.attempt == 1:
                raise KeyError("\ud800")
            case "slow":
                await anyio.sleep_forever()
            case "own":
                await event.ack("my result")

    await queue.schedule_many(
        {"id": id, "due_ms": 0} for id in ("permanent", "later", "broken", "slow", "own")
    )

    async def answered():
        events = {event.id: event for event in (await queue.list_events()).events}
        return all(event.attempts for event in events.values()) and events

    async with background_tasks() as tasks:
        tasks.start_soon(lambda: queue.consume(handle, timeout=1))
        events = await eventually(answered)
    assert (events["permanent"].state, events["permanent"].error) == (State.DEAD, "no such customer")
    assert events["later"].due_ms - events["later"].attempts[0].ended_ms == 3_600_000
    assert events["broken"].attempts[0].error.startswith("KeyError")
    assert "longer than 1 s" in events["slow"].attempts[0].error
    assert events["own"].result == "my result"


async def test_a_lease_is_extended_while_its_handler_runs(queue):
    async def handle(event):
        first_end_ms = (await queue.get("a")).lease_ends_ms

        async def extended():
            return (await queue.get("a")).lease_ends_ms > first_end_ms + 500

        await eventually(extended)

    await queue.schedule("a", due_ms=0)
    async with background_tasks() as tasks:
        tasks.start_soon(lambda: queue.consume(handle, lease="3s"))
        assert (await reaches(queue, "a", State.DONE)).attempt == 1


async def test_a_stuck_loop_loses_its_batch_after_the_timeout(queue):
    async def ending():
        return [attempt.ending for attempt in (await queue.get("a")).attempts]

    await queue.schedule("a", due_ms=0)
    async with queue.subscribe(lease="500ms", timeout=0.5) as batches:
        await next_batch(batches)
        assert (await eventually(ending))[0] == "expired"


async def test_no_more_handlers_run_than_asked_even_when_their_events_are_cancelled(queue):
    running, finish = set(), anyio.Event()

    async def handle(event):
        running.add(event.id)
        await finish.wait()

    await queue.schedule_many(numbered(6))
    async with background_tasks() as tasks:
        tasks.start_soon(lambda: queue.consume(handle, concurrency=2))
        await eventually(lambda: len(running) == 2)
        await queue.cancel_many(running)
        await reaches(queue, "e000003", State.LEASED)
        assert len(running) == 2
        finish.set()
        await reaches(queue, "e000005", State.DONE)


async def test_cancelling_a_consumer_gives_back_its_events_with_their_attempts(queue):
    started = anyio.Event()

    async def handle(_):
        started.set()
        await anyio.sleep_forever()

    await queue.schedule_many(numbered(50))
    async with background_tasks() as tasks:
        tasks.start_soon(queue.consume, handle)
        await started.wait()
    events = (await queue.list_events()).events
    assert {(event.state, event.attempt) for event in events} == {(State.SCHEDULED, 0)}


async def test_cancelling_a_consumer_waits_for_a_handler_in_a_thread_and_acks_for_it(queue):
    started, finish = threading.Event(), threading.Event()
    await queue.schedule("a", due_ms=0)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(queue.consume, lambda _: (started.set(), finish.wait()))
        await eventually(started.is_set)
        tasks.cancel_scope.cancel()
        finish.set()
    assert (await queue.get("a")).state is State.DONE


async def test_leaving_a_subscription_gives_back_batches_that_nobody_saw(queue):
    await queue.schedule_many(numbered(30))
    async with queue.subscribe(batch_size=5, max_in_flight=20) as batches:
        await (await next_batch(batches)).ack()
    assert [event.attempt for event in await queue.claim()] == [1] * 25


async def test_concurrent_calls_share_requests_and_one_mistake_fails_only_its_caller(
    bell, queue, monkeypatch
):
    answers, requests, call = {}, [], bell._backend.call
    monkeypatch.setattr(bell._backend, "call", lambda *given: requests.append(given) or call(*given))

    async def schedule(number):
        try:
            answers[number] = await queue.schedule(f"e{number}", due_ms=-1 if number == 77 else 0)
        except InvalidRequest as error:
            answers[number] = str(error)

    async with anyio.create_task_group() as tasks:
        for number in range(200):
            tasks.start_soon(schedule, number)
    assert answers.pop(77).startswith("due_ms: expected")
    assert (set(answers.values()), len(answers)) == ({"created"}, 199)
    assert len(requests) < 25


@dataclass
class Reading:
    value: float


async def test_bad_arguments_are_refused_with_their_names(bell, queue):
    loop = []
    loop.append(loop)
    for options, cause in [
        ({"at": datetime(2040, 1, 1)}, "at: a naive datetime"),  # noqa: DTZ001
        ({"delay": 5}, "delay: expected a duration"),
        ({"due_ms": 5.0}, "due_ms: expected"),
        ({}, "exactly one of"),
        ({"due_ms": 0, "tags": "urgent"}, "tags: expected a list"),
        ({"due_ms": 0, "payload": object()}, "cannot be sent as JSON"),
        ({"due_ms": 0, "payload": {"a": [float("nan")]}}, "no nan"),
        ({"due_ms": 0, "payload": Reading(float("inf"))}, "no inf"),
        ({"due_ms": 0, "payload": loop}, "deeper than"),
    ]:
        with pytest.raises(InvalidRequest, match=cause):
            await queue.schedule("a", **options)
    with pytest.raises(TooLarge, match="16 MiB"):
        await queue.schedule_many(numbered(100, payload="x" * 200_000))
    for id in ("a\n", "", " a", "..", 7.0, True):
        with pytest.raises(InvalidRequest, match="id: expected"):
            await queue.cancel(id)
    with pytest.raises(InvalidRequest, match="queue: expected"):
        bell.queue("a/b")
    with pytest.raises(InvalidRequest, match="batch_size: expected"):
        await queue.subscribe(batch_size=0).__aenter__()
    assert await queue.get("a") is None
