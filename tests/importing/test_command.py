import json

import pytest

from tests.support.daemon import Daemon

ROWS = "id;at;plan\npast;14.03.2020 09:00;a\nsoon;14.03.2040 09:00;a\nlater;15.03.2040 09:00;a\n"


@pytest.fixture
def run(shared_daemon, queue_name):
    def run(rows, *options):
        result = shared_daemon.cli("import", queue_name, "-", "--zone", "UTC", "--json", *options, input=rows)
        return (
            {name: n for name, n in json.loads(result.stdout).items() if n and name != "encoding"}
            if result.stdout
            else result.stderr
        )

    return run


@pytest.mark.long
def test_a_dry_run_and_a_bad_line_change_nothing_and_a_second_import_repeats_nothing(
    shared_daemon, queue_name, run
):
    with shared_daemon.connect_sync() as bell:
        queue = bell.queue(queue_name)
        assert run(ROWS, "--dry-run") == {"dry_run": True, "created": 3, "due_at_once": 1}
        many = "".join(f"a{number};14.03.2040;a\n" for number in range(3000))
        assert "standard input, line 3005: at: '01.02.2040'" in run(f"{ROWS}{many}z;01.02.2040;a\n")
        assert queue_name not in [status.name for status in bell.queues()]
        assert run(ROWS) == {"created": 3, "due_at_once": 1}
        assert [(event.id, event.payload) for event in queue.get_ready()] == [("past", {"plan": "a"})]
        assert run(ROWS.replace("15.03", "16.03")) == {"exists": 2, "replaced": 1}
        assert queue.get_ready() == []


def test_the_summary_names_the_encoding(shared_daemon, queue_name, tmp_path):
    (path := tmp_path / "names.csv").write_bytes("id,due_ms,name\na,0,Łukasz\n".encode("cp1250"))
    guessed = shared_daemon.cli("import", queue_name, str(path), "--dry-run").stdout
    assert "read as Windows-1252; if letters came out wrong, name another with --encoding" in guessed
    named = shared_daemon.cli("import", queue_name, str(path), "--encoding", "cp1250", "--json").stdout
    assert json.loads(named)["encoding"] == "cp1250"
    with shared_daemon.connect_sync() as bell:
        assert bell.queue(queue_name).get("a").payload == {"name": "Łukasz"}


@pytest.mark.long
def test_deadlines(shared_daemon, queue_name, run):
    options = ["--before", "7d,1d", "--time-of-day", "08:00", "--skip-past"]
    assert [run(ROWS, *options) for _ in range(2)] == [
        {o: 2, "past_rows_skipped": 1} for o in ("created", "exists")
    ]
    assert "7d at 2040-03-07T08:00:00+00:00" in shared_daemon.cli("remind", queue_name, "soon").stdout


@pytest.mark.long
def test_a_once_queues_own_rules_are_checked_before_anything_is_scheduled(tmp_path):
    with Daemon(tmp_path, config="queues.q.once = true") as daemon:
        daemon.cli("cancel", "q", "z")
        rows = "id,due_ms\nz,0\n" + "".join(f"a{number},0\n" for number in range(2000))
        assert "line 2: the id z has been used" in daemon.cli("import", "q", "-", input=rows).stderr
        assert (
            "there is no queue named typo"
            in daemon.cli("import", "typo", "-", "--dry-run", input=rows).stderr
        )
        assert daemon.request("GET", "/v1/queues/q").json["counts"]["scheduled"] == 0


@pytest.mark.long
def test_a_column_can_be_said_to_be_no_zone_and_no_time_of_day(run):
    rows = "id,at,zone,time\na,2040-03-14,north,slow\n"
    assert "line 2: time: 'slow'" in run(rows)
    assert run(rows, "--column", "zone=", "--column", "time=") == {"created": 1}
