"""A `due_ms` that looks like seconds is accepted on an ordinary queue, with a warning."""

import json

import pytest

from tests.support.daemon import Daemon

SECONDS = 1_800_859_438
ADVICE = "If it is seconds, add 000"


async def test_the_client_logs_it_for_every_call_that_takes_a_time(queue, caplog):
    await queue.schedule_many({"id": id, "due_ms": SECONDS} for id in "abc")
    await queue.schedule("d", due_ms=SECONDS)
    await queue.reschedule("a", due_ms=SECONDS + 1)
    await queue.set_deadline("e", due_ms=SECONDS, before="1d")
    await queue.set_deadlines([{"id": "f", "due_ms": SECONDS, "before": "1d"}])
    subjects = [message.partition(":")[0] for message in caplog.messages if message.endswith(ADVICE)]
    assert subjects == [f"queue q, {subject}" for subject in ("a and 2 more", "d", "a", "e", "f")]
    assert (await queue.get("d")).due_ms == SECONDS


async def test_other_times_and_an_event_that_exists_have_no_warning(queue):
    times = [{"due_ms": due_ms} for due_ms in (0, 10**9 - 1, 10**9, 10**11 - 1, 10**11)]
    times.append({"at": "1971-01-01T00:00Z"})
    events = [{"id": f"e{number}", "if_absent": True, **time} for number, time in enumerate(times)]
    assert [result.id for result in await queue.schedule_many(events) if result.warning] == ["e2", "e3"]
    assert {(r.outcome, r.warning) for r in await queue.schedule_many(events)} == {("exists", None)}


def test_the_answer_and_the_command_warn_and_succeed(shared_daemon, queue_name):
    answer = shared_daemon.request("PUT", f"/v1/queues/{queue_name}/events/a", {"due_ms": str(SECONDS)})
    assert answer.json["warning"].endswith(ADVICE)
    result = shared_daemon.cli("schedule", queue_name, "b", "--due-ms", str(SECONDS))
    assert (result.returncode, result.stderr.strip().endswith(ADVICE)) == (0, True)


@pytest.mark.long
def test_a_bulk_load_counts_such_lines(tmp_path):
    lines = [json.dumps({"id": id, "due_ms": due_ms}) for id, due_ms in (("a", SECONDS), ("b", 0))]
    result = Daemon(tmp_path).cli("load", "q", "-", "--data", "data", input="\n".join(lines))
    assert result.returncode == 0
    assert "1 of the lines: `due_ms` is before 1974" in result.stderr
