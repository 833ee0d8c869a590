import pytest

from duebell import InvalidRequest
from duebell.payments.statements import Dialect, read_statement

CLEAN = "id,amount,currency,status,note\n007,1234.50,usd,paid,café\nb,20,eur,failed,\nc,1500,jpy,pending,\n"


@pytest.fixture
def read(tmp_path):
    def read(data, **dialect):
        (path := tmp_path / "books.csv").write_bytes(data.encode() if isinstance(data, str) else data)
        return [(r.id, r.amount, r.currency, r.status) for r in read_statement(path, Dialect(**dialect))]

    return read


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN + "Total,2754.50,,,\n",
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1234.50", "1.234,50"),
        "Payments, March\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
        CLEAN.replace("id,amount,currency", " Event ID , AMOUNT,Currency ").replace("1234.50", '"$1,234.50"'),
    ],
)
def test_a_file_is_read_the_same_however_it_was_saved(read, data):
    expected = [
        ("007", 123_450, "usd", "succeeded"),
        ("b", 2000, "eur", "declined"),
        ("c", 1500, "jpy", "pending"),
    ]
    assert read(data) == expected


@pytest.mark.parametrize(
    ("text", "dialect", "expected"),
    [
        ("19.9", {}, 1990),
        ("(19.99)", {}, -1999),
        ("-19,99 €", {}, -1999),
        ("USD 1'234.50", {}, 123_450),
        ("1\u00a0234,50", {}, 123_450),
        ("12,34,567.00", {}, 123_456_700),
        ("1,234,567", {"units": "major"}, 123_456_700),
        ("1,234", {"decimal": ".", "units": "major"}, 123_400),
        ("1999", {"units": "minor"}, 1999),
    ],
)
def test_amounts(read, text, dialect, expected):
    assert read(f"id;amount;currency\na;{text};usd", **dialect)[0][1] == expected


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a;1,234;usd;paid", "could be read two ways: say --decimal"),
        ("a;1999;usd;paid", "--units minor or --units major"),
        ("a;1.2E+3;usd;paid", "expected a number"),
        ("a;0.005;usd;paid", "more than 2 decimals"),
        ("a;1,2,3.00;usd;paid", "fit no way"),
        ("a;;usd;paid", "expected a number"),
        ("a;1.00;$;paid", "currency: expected three letters"),
        ("a;1.00;usd;disputed", "status: 'disputed' is none of"),
        ("a;1;00;usd;paid", "more cells than the header"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_its_line(read, row, cause):
    with pytest.raises(InvalidRequest, match=f"line 3: .*{cause}"):
        read(f"id;amount;currency;status\n\n{row}")


def test_other_headings_can_be_named(read):
    with pytest.raises(InvalidRequest, match="found no header with the columns"):
        read("Order,amount,currency\na,1.00,usd")
    assert read("id,Order,amount,currency\nch_1,a,1.00,usd", columns={"id": "order"})[0][0] == "a"
    with pytest.raises(InvalidRequest, match="no column Stat"):
        read("id,amount,currency,State\na,1.00,usd,failed", columns={"status": "Stat"})


def test_lines_of_other_queues_are_left_out_and_a_refunded_one_went_back(tmp_path):
    (path := tmp_path / "s.csv").write_text(
        "id,amount,currency,status,duebell_queue\na,1.00,usd,refunded,q\na,2.00,usd,paid,other\n"
    )
    assert [record.amount for record in read_statement(path, Dialect(), "q")] == [-100]
