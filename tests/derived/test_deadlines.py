from datetime import datetime, timedelta

import pytest

import duebell
from duebell.times import instant_ms
from duebell_storage.protocol import StoreError
from tests.support.engine import START_MS, TINY, configured, ids, next_batch, on_both_backends, open_bell

pytestmark = pytest.mark.both_stores

DAY = 86_400_000
IN_10_DAYS = START_MS + 10 * DAY
USUAL = {"due_ms": IN_10_DAYS, "before": ["7d", "3d", "1d"]}


@pytest.fixture
def config():
    return {**TINY, "defaults": {"backoff": {"jitter": 0}}}


@pytest.fixture
def sent(bell, queue):
    """What a consumer gets, as (offset, day of the test, day of the deadline)."""
    sent = []

    async def handle(event):
        sent.append((event.before, (bell.now_ms() - START_MS) / DAY, (event.deadline_ms - START_MS) / DAY))

    return sent, lambda: bell.spawn(queue.consume, handle)


@pytest.mark.parametrize(
    ("zone", "deadline", "before", "time_of_day", "expected"),
    [
        ("UTC", "2040-03-10T15:00Z", "1w", None, "2040-03-03T15:00Z"),
        ("Europe/Berlin", "2040-03-26T12:00+02:00", "3d", None, "2040-03-23T12:00+01:00"),
        ("Europe/Berlin", "2040-03-26T12:00+02:00", "72h", None, "2040-03-23T11:00+01:00"),
        ("Europe/Berlin", "2040-03-26T12:00+02:00", "2d1h", "09:00", "2040-03-24T11:00+01:00"),
        ("Europe/Berlin", "2040-03-26T12:00+02:00", "2h", "09:00", "2040-03-26T10:00+02:00"),
        ("Europe/Berlin", "2040-03-26T12:00+02:00", "0d", "09:00", "2040-03-26T09:00+02:00"),
        ("Asia/Tokyo", "2040-03-10T23:00Z", "1d", "09:00", "2040-03-10T09:00+09:00"),
        # A local time that does not exist moves forward by the gap.
        ("Europe/Berlin", "2040-03-26T12:00+02:00", "1d", "02:30", "2040-03-25T03:30+02:00"),
        ("America/New_York", "2040-03-12T02:15-04:00", "1d", None, "2040-03-11T03:15-04:00"),
        ("Australia/Lord_Howe", "2040-10-08T12:00+11:00", "1d", "02:15", "2040-10-07T02:45+11:00"),
        # One that occurs twice takes the first.
        ("Europe/Berlin", "2040-10-29T12:00+01:00", "1d", "02:30", "2040-10-28T02:30+02:00"),
        ("America/New_York", "2040-11-05T01:30-05:00", "1d", None, "2040-11-04T01:30-04:00"),
        ("Australia/Lord_Howe", "2040-04-02T12:00+10:30", "1d", "01:45", "2040-04-01T01:45+11:00"),
    ],
)
async def test_days_are_calendar_days_and_shorter_units_elapse(
    queue, zone, deadline, before, time_of_day, expected
):
    result = await queue.set_deadline("d", at=deadline, before=[before], zone=zone, time_of_day=time_of_day)
    assert [(r.id, r.due_ms) for r in result.reminders] == [(f"d.{before}", instant_ms(expected))]


@on_both_backends
async def test_each_reminder_goes_out_once_whatever_is_resynced(bell, queue, sent):
    sent, consume = sent
    consume()
    outcomes = []
    for night in range(12):
        outcomes.append((await queue.set_deadline("d", **USUAL, payload=night // 5)).outcome)
        await bell.advance("1d")
    assert sent == [("7d", 3, 10), ("3d", 7, 10), ("1d", 9, 10)]
    assert outcomes == ["created", *["exists"] * 4, "replaced", *["exists"] * 4, "replaced", "exists"]
    assert [(await queue.get(f"d.{before}")).payload for before in ("3d", "1d")] == [1, 1]


async def test_a_move_arms_again_only_what_it_moves(bell, queue, sent):
    sent, consume = sent
    consume()
    usual = {"before": ["7d", "3d"], "time_of_day": "03:33:20"}  # The time of day at which tests start.
    await queue.set_deadline("d", due_ms=IN_10_DAYS, **usual)
    await bell.advance("4d")
    await queue.set_deadline("d", due_ms=IN_10_DAYS + DAY // 2, **usual)
    await bell.advance("4d")
    moved = await queue.set_deadline("d", due_ms=IN_10_DAYS + 2 * DAY, **usual)
    await bell.advance("10d")
    assert (sent, moved.skipped) == ([("7d", 3, 10), ("3d", 7, 10.5), ("3d", 9, 12)], [])


async def test_what_is_past_after_the_deadline_or_at_the_same_time_as_another_is_skipped(queue):
    before = ["11d", "1w", timedelta(days=7), "0d", "1d", "1d", "999999d"]
    result = await queue.set_deadline("d", due_ms=IN_10_DAYS, before=before, time_of_day="09:00")
    assert ([r.before for r in result.reminders], set(result.skipped)) == (
        ["1w", "1d"],
        {"11d", "7d", "0d", "999999d"},
    )
    stored = await queue.get_deadline("d")
    assert ((await queue.list_deadlines()).deadlines, stored.reminders) == ([stored], result.reminders)


@pytest.mark.parametrize("take", ["claim", "get_ready"])
@pytest.mark.parametrize(("away", "expected"), [("8d", ["d.3d"]), ("10d", ["d.1d"]), ("10d1ms", [])])
async def test_after_an_outage_only_the_latest_goes_out_and_none_after_the_deadline(
    bell, queue, take, away, expected
):
    await queue.set_deadline("d", **USUAL)
    await bell.advance(away)
    assert ids(await getattr(queue, take)()) == expected
    missed = await queue.get("d.7d")
    assert (missed.state, missed.error) == (
        "cancelled",
        "a later reminder is due" if expected else "the deadline has passed",
    )


@pytest.mark.parametrize("config", [{}])
@pytest.mark.parametrize("take", ["claim", "get_ready", "subscribe"])
async def test_thousands_that_are_too_late_hide_nothing_behind_them(bell, queue, take):
    await queue.set_deadlines({"id": f"d{n}", **USUAL} for n in range(2000))
    await queue.schedule("behind", due_ms=IN_10_DAYS)
    await bell.advance("11d")
    if take == "subscribe":
        async with queue.subscribe() as batches:
            assert ids(await next_batch(batches)) == ["behind"]
    else:
        assert ids(await getattr(queue, take)()) == ["behind"]


async def test_one_on_the_deadline_itself_goes_out_although_it_is_a_little_late(bell, queue):
    await queue.set_deadline("d", due_ms=START_MS + 1, before="0s")
    await bell.advance("1s")
    assert ids(await queue.claim()) == ["d.0s"]


@pytest.mark.parametrize("change", ["move", "delete"])
async def test_one_in_flight_is_called_off_and_never_retried_for_the_old_date(bell, queue, change):
    await queue.set_deadline("d", **USUAL)
    await bell.advance("3d")
    [held] = await queue.claim()
    assert (held.deadline_id, held.deadline_ms, held.before) == ("d", IN_10_DAYS, "7d")
    if change == "move":
        await queue.set_deadline("d", **USUAL | {"due_ms": IN_10_DAYS + 30 * DAY})
    else:
        assert (await queue.delete_deadline("d"), await queue.get_deadline("d")) == (
            "cancelled_in_flight",
            None,
        )
    assert await held.fail(retry_in="0s") == "cancelled"
    await bell.advance("6d")
    assert await queue.claim() == []


async def test_deleting_and_setting_again_repeats_nothing_and_a_cancelled_one_stays_so(bell, queue):
    await queue.set_deadline("d", **USUAL)
    await bell.advance("3d")
    await (await queue.claim()).ack()
    await queue.delete_deadline("d")
    assert (await queue.set_deadline("d", **USUAL)).outcome == "created"
    await queue.cancel("d.3d")
    await queue.set_deadline("d", **USUAL, payload="new")
    assert ids((await queue.list_events(state="scheduled")).events) == ["d.1d"]


async def test_a_delayed_request_cannot_undo_a_newer_one(queue):
    assert await queue.delete_deadline("d", revision=2) == "not_found"
    outcomes = [
        (await queue.set_deadline("d", **USUAL, revision=revision)).outcome for revision in (1, 3, 5, 4)
    ]
    assert (outcomes, await queue.delete_deadline("d", revision=4)) == (
        ["stale", "created", "exists", "stale"],
        "stale",
    )


async def test_in_one_request_the_last_word_on_an_id_counts_and_a_dry_run_changes_nothing(bell, queue):
    both = [{"id": "d", **USUAL, "payload": "x" * 2000}, {"id": "d", "due_ms": IN_10_DAYS, "before": "2d"}]
    trial = await queue.set_deadlines(both, dry_run=True)
    assert await bell.queues() == []
    assert await queue.set_deadlines(both) == trial
    assert ids((await queue.list_events(state="scheduled")).events) == ["d.2d"]


@pytest.mark.parametrize("lands", [False, True])
async def test_a_crash_in_the_middle_of_a_move_leaves_all_of_the_old_date_or_all_of_the_new(
    tmp_path, clock, config, lands
):
    async with open_bell(tmp_path, clock, config) as bell:
        await bell.queue("q").set_deadline("d", **USUAL)
        journal = bell.store._disk.journal
        append = journal.append

        async def crash(entry):
            if lands:
                await append(entry)
            bell.leave_as_a_crash_would()
            bell.engine._actor.stop()
            raise StoreError("the power went")

        journal.append = crash
        with pytest.raises(duebell.Unavailable):
            await bell.queue("q").set_deadline("d", **USUAL | {"due_ms": IN_10_DAYS + DAY})
    async with open_bell(tmp_path, clock, config) as bell:
        events, deadline = (
            (await bell.queue("q").list_events()).events,
            await bell.queue("q").get_deadline("d"),
        )
    assert [deadline.due_ms, *(event.deadline_ms for event in events)] == [IN_10_DAYS + lands * DAY] * 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"before": []}, "before: expected `array` of length >= 1"),
        ({"before": ["1.5d"]}, "before: expected whole units"),
        ({"before": ["-1d"]}, "before: expected whole units"),
        *(
            ({"zone": zone}, "zone: expected a time zone")
            for zone in ("Mars/Base", "../x", "Europe", "", "localtime")
        ),
        ({"time_of_day": "24:00"}, "time_of_day: expected"),
        ({"due_ms": 10**18}, "before the year 9999"),
        ({"at": "2040-01-01T00:00Z"}, "exactly one of"),
        ({"due_ms": None, "at": datetime(2040, 1, 1)}, "naive"),  # noqa: DTZ001
    ],
)
async def test_bad_input_is_named_and_refuses_its_whole_request(queue, change, message):
    with pytest.raises(duebell.InvalidRequest, match=message):
        await queue.set_deadlines([{"id": "good", **USUAL}, {"id": "bad", **USUAL, **change}])
    assert await queue.get_deadline("good") is None


@configured(spread="10m")
async def test_a_spread_delays_each_id_by_its_own_steady_amount_and_no_reminder_past_its_use(queue):
    async def delays():
        await queue.schedule_many({"id": f"e{number}", "due_ms": IN_10_DAYS} for number in range(1000))
        return {e.id: e.due_ms - e.asked_ms for e in (await queue.list_events(limit=1000)).events}

    first = await delays()
    minutes = [delay // 60_000 for delay in first.values()]
    assert (await delays(), set(minutes)) == (first, set(range(10)))
    assert all(70 < minutes.count(minute) < 130 for minute in range(10))
    await queue.set_deadlines({"id": f"d{n}", "due_ms": START_MS + DAY, "before": "1m"} for n in range(100))
    reminders = (await queue.list_events()).events
    assert all(event.asked_ms <= event.due_ms < event.deadline_ms for event in reminders)
    assert len({event.due_ms for event in reminders}) > 90


async def test_if_changed_leaves_alone_what_is_the_same_or_has_gone_out_at_that_time(bell, queue):
    async def again(**changes):
        return await queue.schedule("a", **{"due_ms": 5, "payload": "x" * 2000, "if_changed": True} | changes)

    assert [await again(), await again(), await again(payload=2), await again()] == [
        "created",
        "exists",
        "replaced",
        "replaced",
    ]
    await (await queue.claim()).fail(retry_in="1s")
    assert await again(payload=3) == "exists"
    await bell.advance("1s")
    await (await queue.claim()).ack()
    assert [await again(), await again(due_ms=6)] == ["exists", "created"]
    assert [await again(revision=revision, due_ms=6) for revision in (1, 1, 0, 2)] == [
        "replaced",
        "exists",
        "stale",
        "replaced",
    ]


@configured(spread="5h")
@pytest.mark.parametrize("is_dead", [False, True])
async def test_one_whose_time_stays_still_follows_its_deadline(bell, queue, is_dead):
    usual = {"before": "0d", "time_of_day": "04:00"}
    await queue.set_deadline("d", at="2033-05-18T23:00Z", **usual)
    if is_dead:
        await bell.advance("6h")
        await (await queue.claim()).fail(permanent=True)
    await queue.set_deadline("d", at="2033-05-18T04:01Z", **usual)
    event = await queue.get("d.0d")
    assert (event.deadline_ms, is_dead or event.due_ms < event.deadline_ms) == (
        instant_ms("2033-05-18T04:01Z"),
        True,
    )


@pytest.mark.parametrize("was_sent", [False, True])
async def test_another_name_for_an_offset_that_is_due_neither_loses_nor_repeats_it(bell, queue, was_sent):
    await queue.set_deadline("d", due_ms=IN_10_DAYS, before="7d")
    await bell.advance("3d1h")
    sent = await queue.get_ready() if was_sent else []
    await queue.set_deadline("d", due_ms=IN_10_DAYS, before="1w")
    assert len(sent + await queue.get_ready()) == 1


@pytest.mark.parametrize("config", [{"defaults": {"retention": "1h"}, "queues": {"q": {"retention": "30d"}}}])
async def test_a_deadline_and_its_delete_are_kept_for_their_own_queues_retention(bell, queue):
    fields = {"due_ms": bell.now_ms(), "before": ["0s"]}
    await queue.set_deadline("past", **fields)
    await queue.delete_deadline("deleted", revision=2)
    await bell.advance("29d")
    assert (await queue.set_deadline("deleted", revision=1, **fields)).outcome == "stale"
    assert await queue.get_deadline("past") is not None
    await bell.advance("2d")
    assert await queue.get_deadline("past") is None


async def test_a_list_of_deadlines_is_cut_short_by_their_reminders(bell, queue, monkeypatch):
    for id in "abc":
        await queue.set_deadline(id, due_ms=bell.now_ms() + 10**9, before=["1h", "2h"])
    monkeypatch.setattr("duebell.wire.derived.MAX_REMINDERS", 5)
    first = await queue.list_deadlines()
    rest = await queue.list_deadlines(cursor=first.cursor)
    assert [[deadline.id for deadline in page.deadlines] for page in (first, rest)] == [["a", "b"], ["c"]]
