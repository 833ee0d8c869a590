"""What `duebell reconcile` takes and says about its files, and how the command line shows amounts."""

import json

import pytest

from duebell import InvalidRequest
from duebell.cli.statements import dialect_of, read_files
from tests.support.daemon import Daemon
from tests.support.payments import ORDER


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    config = "queues.q = { once = true, payments = true }"
    with Daemon(tmp_path_factory.mktemp("books"), config=config) as daemon, daemon.connect_sync() as bell:
        bell.queue("q").schedule("a", due_ms=0, payload=ORDER | {"amount": 500_000, "currency": "ugx"})
        [held] = bell.queue("q").claim()
        held.begin()
        held.ack({"reference": "pi_1"})
        yield daemon


def dialect(columns=(), statuses=(), currency_decimals=()):
    return dialect_of(columns, statuses, currency_decimals, decimal=None, units=None, encoding=None)


def test_the_ledger_shows_an_amount_and_its_value(daemon):
    line = daemon.cli("ledger", "q").stdout.splitlines()[1]
    assert line.split()[1:] == ["a", "charge", "500000", "ugx", "cus_1", "pi_1", "5000.00", "UGX"]


def test_a_statement_in_shillings_agrees_and_the_columns_are_named(daemon):
    (daemon.folder / "ugx.csv").write_text("id,amount,currency\na,5000.00,ugx\n")
    result = daemon.cli("reconcile", "q", "--statement", "ugx.csv")
    assert (result.returncode, result.stdout.startswith("Everything agrees")) == (0, True)
    assert result.stderr.splitlines() == [
        "ugx.csv: used the columns id='id', amount='amount', currency='currency'.",
        "ugx.csv: read 1 line: succeeded (1).",
        "ugx.csv: has no status column, so took 1 line for paid.",
        "ugx.csv: was read as ascii.",
    ]


def test_json_holds_only_findings_and_the_options_reach_the_reader(daemon):
    (daemon.folder / "own.csv").write_text(
        "Order,amount,currency,status\na,500000.00,ugx,Booked\nb,1.00,usd,Booked\nc,1.00,usd,Draft\n"
    )
    options = "--column id=Order --status booked=succeeded --status Draft=skip --currency-decimals UGX=0"
    result = daemon.cli("reconcile", "q", "--statement", "own.csv", "--json", *options.split())
    assert [(f["kind"], f["id"]) for f in map(json.loads, result.stdout.splitlines())] == [
        ("charge_without_event", "b")
    ]
    assert "used the columns id='Order', amount='amount'" in result.stderr
    assert "own.csv: skipped 1 line: status 'Draft' (1)." in result.stderr


def test_with_two_files_a_heading_must_be_in_one_of_them(tmp_path):
    (statement := tmp_path / "s.csv").write_text("id,amount,currency\na,1.00,usd\n")
    (ledger := tmp_path / "l.csv").write_text("id,Order,amount,currency,Stage\n7,a,1.00,usd,paid\n")

    def read(column):
        return read_files("q", statement, ledger, dialect([column]), ledger_units=None)

    assert [record.id for records in read("id=Order") for record in records] == ["a", "a"]
    with pytest.raises(InvalidRequest, match=r"--column amount: neither .* has a column Amout"):
        read("amount=Amout")
    with pytest.raises(InvalidRequest, match=r"s\.csv: there is no column Stage"):
        read("status=Stage")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": ["amount="]}, "--column: expected"),
        ({"columns": ["status"]}, "--column: expected"),
        ({"columns": ["sum=Total"]}, "--column: expected"),
        ({"statuses": ["succeeded"]}, "--status: expected"),
        ({"statuses": ["Booked=good"]}, "one of succeeded, pending, declined, refunded, skip"),
        ({"currency_decimals": ["ugx=100"]}, "--currency-decimals: expected"),
    ],
)
def test_a_wrong_option_is_refused_with_its_form(options, cause):
    with pytest.raises(InvalidRequest, match=cause):
        dialect(**options)
