from itertools import islice

import pytest

from duebell import InvalidRequest
from duebell.engine.features.recurring.cron import warnings_about
from duebell.engine.features.recurring.intake import read_series
from duebell.rules.recurrence import occurrences
from duebell.times import instant_ms, show_instant
from duebell.wire.derived import NewRecurring

SUNDAY_MS = instant_ms("2040-01-01T12:00Z")


def timing_of(line, zone="UTC"):
    return read_series(NewRecurring(line, zone=zone, id="r"), SUNDAY_MS).timing


@pytest.mark.parametrize(
    ("line", "runs"),
    [
        ("0 9 ? * 1", "01-02T09 01-09T09 01-16T09"),
        ("0 0 9 15 * ?", "01-15T09 02-15T09 03-15T09"),
        ("0 0 9 ? * FRI#2 *", "01-13T09 02-10T09 03-09T09"),
        ("0 9 * * sat-sun", "01-07T09 01-08T09 01-14T09"),
        ("0 9 * * MON-SUN", "01-02T09 01-03T09 01-04T09"),
        ("0 9 * * 7-1", "01-02T09 01-08T09 01-09T09"),
        ("0 22-2/2 * * *", "01-01T22 01-02T00 01-02T02"),
        ("0 9 2 dec-feb *", "01-02T09 02-02T09 12-02T09"),
        ("0 9 31-2 * *", "01-02T09 01-31T09 02-01T09"),
        ("@Midnight", "01-02T00 01-03T00 01-04T00"),
        (" @WEEKLY ", "01-08T00 01-15T00 01-22T00"),
        ("CRON_TZ=Asia/Tokyo 0 9 * * *", "01-02T00 01-03T00 01-04T00"),
        ('TZ="Eastern Standard Time"\n@daily', "01-02T05 01-03T05 01-04T05"),
    ],
)
def test_a_pasted_line_runs_when_it_would_at_its_source(line, runs):
    times = islice(occurrences(timing_of(line), SUNDAY_MS), 3)
    assert [show_instant(time_ms) for time_ms in times] == [f"2040-{run}:00:00Z" for run in runs.split()]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("@every 1h", "give `every` in place of `cron`, as '1h'"),
        ("@reboot", "is not a time"),
        ("@fortnightly", "no macro '@fortnightly': expected one of @hourly"),
        ("@daily backup.sh", "leave out 'backup.sh'"),
        ("0 9 15W * *", "'15W': the nearest weekday is not supported"),
        ("0 9 L-3 * *", "days before the last"),
        ("0 9 * * friL", "such as 5L"),
        ("H/15 * * * *", "Jenkins"),
        ("? 9 * * *", "bad minute '.': only day-of-month and day-of-week"),
        ("*/0 * * * *", "a step must be 1 or more"),
        ("0 24 * * *", "bad hour '24': expected 0 to 23"),
        ("0 9 * * monday", "'monday': expected 0 to 7 or sun to sat"),
        ("0 9 30 feb *", "none of its months has that day"),
        ("0 0 9 ? * 2-6", "Sunday in Quartz"),
        ("0 12 * * ? *", "as at AWS"),
        ("0 0 9 * * ? 2041", "no field for the year"),
        ("0 9 1 1 * 2041", "no field for the year"),
        ("0 9 * * mon, wed", "a space ends a field"),
        ("0 9 * * * /usr/bin/backup --all", "user or command"),
        ("CRON_TZ=CST 0 9 * * *", "expected a time zone"),
        ("CRON_TZ=Asia/Tokyo 0 9 * * *", "its zone is Asia/Tokyo, but `zone` is Europe/Berlin"),
    ],
)
def test_a_refusal_names_its_cause(line, message):
    with pytest.raises(InvalidRequest, match=f"^cron: .*{message}"):
        timing_of(line, "Europe/Berlin")


@pytest.mark.parametrize(
    ("line", "start"),
    [
        (
            "*/90 * * * *",
            "*/90 means minute 0, and then starts again: for an even interval, give `every` as 90m",
        ),
        ("0/45 * * * * *", "0/45 means second 0, 45, and"),
        ("0 */5 * * *", "*/5 means hour 0, 5, ..., 20, and"),
        ("0 9 */14 * *", "*/14 means day-of-month 1, 15, 29, and"),
        ("0 9 15,30 * *", "a month without a day 30"),
        ("0 9 29 2 *", "a month without a day 29"),
        ("0 9 1-7 * mon", "it runs when either day field matches"),
        ("0 9 * * fri#5", "most months have no fifth"),
    ],
)
def test_a_line_that_misleads_has_a_warning(line, start):
    [warning] = warnings_about(line)
    assert warning.startswith(start)


@pytest.mark.parametrize("line", ["*/15 */6 * */3 *", "0 9 31 jan,mar *", "0 9 25-31 * *", "0 9 L * *"])
def test_a_line_that_means_what_it_says_has_no_warning(line):
    assert warnings_about(line) == []


@pytest.mark.long
def test_the_command_prints_the_warning_and_three_runs_in_the_lines_zone(shared_daemon, queue_name):
    options = ["--cron", "CRON_TZ=Asia/Tokyo 0 9 31 * *", "--start", "2140-01-01T00:00Z"]
    result = shared_daemon.cli("recur", queue_name, "r", *options)
    runs = [f"2140-{month}-31T09:00:00+09:00" for month in ("01", "03", "05")]
    assert (result.returncode, result.stdout) == (0, "r: created, next " + "\n  then ".join(runs) + "\n")
    assert "a month without a day 31" in result.stderr
    assert shared_daemon.cli("recur", queue_name, "r").stdout.endswith(f"Next runs: {', '.join(runs)}\n")
