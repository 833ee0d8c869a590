"""Files in the layouts that Stripe, Adyen and PayPal document. None is a real export."""

import pytest

from duebell import InvalidRequest
from duebell.payments.statements import Dialect, read_statement

STRIPE = (
    "id,Amount,Amount Refunded,Currency,Captured,Status,Dispute Status,"
    "duebell_id (metadata),duebell_queue (metadata)"
)
ITEMIZED = "currency,gross,reporting_category,source_id," + ",".join(
    f"{kind}_metadata[duebell_{name}]"
    for kind in ("payment", "refund", "transfer")
    for name in ("id", "queue")
)
SETTLEMENT = "Psp Reference,Merchant Reference,Type,Gross Currency,Gross Debit (GC),Gross Credit (GC)"
ACCOUNTING = "Psp Reference,Merchant Reference,Record Type,Main Currency,Main Amount"
PAYPAL = "Type,Status,Currency,Gross,Transaction ID,Invoice Number"


@pytest.fixture
def read(tmp_path):
    def read(*lines, **dialect):
        (path := tmp_path / "export.csv").write_text("\n".join(lines))
        return read_statement(path, Dialect(**dialect), "q")

    return read


def brief(statement):
    return [(record.id, record.amount, record.status) for record in statement]


def test_stripes_payments(read):
    statement = read(
        STRIPE,
        "ch_1,30.00,0.00,eur,true,Paid,won,kept,q",
        "ch_2,30.00,12.50,eur,true,Paid,,part,q",
        "ch_3,30.00,12.50,eur,true,Partially Refunded,,said,q",
        "ch_4,30.00,30.00,eur,true,Refunded,,whole,q",
        "ch_5,30.00,0.00,eur,true,Paid,lost,disputed,q",
        "ch_6,30.00,0.00,eur,false,Paid,,held,q",
        ",30.00,,eur,,requires_payment_method,,abandoned,q",
        ",,,,,canceled,,empty,q",
        "ch_7,30.00,0.00,eur,true,Whatever,,a,other",
        "ch_8,30.00,0.00,eur,true,Paid,,,",
    )
    assert [(r.id, r.amount, r.refunded, r.status) for r in statement] == [
        ("kept", 3000, 0, "succeeded"),
        ("part", 3000, 1250, "succeeded"),
        ("said", 3000, 1250, "succeeded"),
        ("whole", -3000, 3000, "succeeded"),
        ("disputed", -3000, 0, "succeeded"),
        ("held", 3000, 0, "pending"),
        ("abandoned", 3000, 0, "declined"),
    ]
    assert statement.skipped == {"declined, with no amount": 1, "of another queue": 1, "of no queue": 1}


def test_a_refunded_amount_that_is_no_number_is_refused(read):
    with pytest.raises(InvalidRequest, match=r"export\.csv, line 2: refunded: expected a number"):
        read(STRIPE, "ch_1,30.00,half,eur,true,Paid,,a,q")


def test_stripes_itemized_report(read):
    statement = read(
        ITEMIZED,
        "eur,30.00,charge,ch_1,a,q,,,,",
        "eur,-10.00,refund,re_1,a,q,a-back,q,,",
        "eur,-5.00,refund,re_2,a,q,,,,",
        "eur,-12.00,transfer,tr_1,a,q,,,host,q",
        "eur,-1.00,transfer,tr_2,a,q,,,,",
        "eur,40.00,charge,ch_2,b,q,,,,",
        "eur,-40.00,dispute,dp_1,b,q,,,,",
        "eur,40.00,dispute_reversal,dp_1,b,q,,,,",
        "eur,-4.00,refund,re_3,b,q,b-back,q,,",
        "eur,4.00,refund_failure,re_3,b,q,b-back,q,,",
        "eur,-0.25,fee,,a,q,,,,",
        "eur,-42.00,payout,po_1,,,,,,",
    )
    assert brief(statement) == [
        ("a", 3000, "succeeded"),
        ("a-back", -1000, "succeeded"),
        ("a", -500, "succeeded"),
        ("host", 1200, "succeeded"),
        ("b", 4000, "succeeded"),
        ("b-back", -400, "declined"),
    ]
    assert statement.skipped == {
        "of no queue": 1,
        "money that went back and was returned": 3,
        "type 'fee'": 1,
        "type 'payout'": 1,
    }


@pytest.mark.parametrize(
    "columns",
    [{}, {"id": "Merchant Reference", "amount": "Gross Credit (GC)", "status": "Type"}, {"type": "Type"}],
)
def test_adyens_settlement_details(read, columns):
    statement = read(
        SETTLEMENT,
        "P1,a,Settled,EUR,,30.5",
        "P1,a,Refunded,EUR,5,",
        "P1,a,Refunded,EUR,5,",
        "P2,b,Chargeback,EUR,40,",
        "P1,a,PaymentCost,,,",
        ",,Fee,,,",
        ",,MerchantPayout,,,",
        columns=columns,
    )
    assert [(r.id, r.amount, r.reference) for r in statement] == [
        ("a", 3050, "P1"),
        ("a", -500, "P1"),
        ("a", -500, "P1"),
        ("b", -4000, "P2"),
    ]
    assert statement.skipped == {"type 'PaymentCost'": 1, "type 'Fee'": 1, "type 'MerchantPayout'": 1}


def test_a_type_of_adyens_that_is_not_known_is_never_paid(read):
    with pytest.raises(InvalidRequest, match="line 2: type: 'Novel' is not known"):
        read(SETTLEMENT, "P1,a,Novel,EUR,,30.5")


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("columns", [{}, {"reference": ""}], ids=["references", "no references"])
@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ("1:Received 1:Authorised 1:SentForSettle 1:Settled", [(900, "succeeded")]),
        ("1:Received 1:Authorised", [(900, "pending")]),
        ("1:Received 1:Refused", [(900, "declined")]),
        ("1:Authorised 1:Expired", [(900, "declined")]),
        ("1:Authorised 1:SentForSettle 1:CaptureFailed", [(900, "declined")]),
        ("1:Received 1:Refused 2:Received 2:Authorised", [(900, "declined"), (900, "pending")]),
        ("1:Authorised 1:Settled 2:Authorised 2:Settled", [(900, "succeeded")] * 2),
        ("1:Authorised 1:Settled 2:Authorised", [(900, "pending"), (900, "succeeded")]),
        ("1:Settled 1:Settled", [(900, "succeeded")] * 2),
        ("1:Settled 1:SentForRefund 1:Refunded", [(-900, "succeeded"), (900, "succeeded")]),
        ("1:Settled 1:SentForRefund 1:RefundFailed", [(-900, "declined"), (900, "succeeded")]),
        ("1:Settled 1:Chargeback 1:ChargebackReversed", [(900, "succeeded")]),
        ("1:Settled 1:Refunded 1:ChargebackReversed", [(-900, "succeeded"), (900, "succeeded")]),
        ("1:Chargeback 1:ChargebackReversed 1:SecondChargeback", [(-900, "succeeded")]),
    ],
)
def test_the_stages_of_one_payment_are_one_record_and_two_payments_stay_two(
    read, history, expected, columns, order
):
    lines = [f"P{step.replace(':', ',a,')},EUR,9.00" for step in history.split()][::order]
    statement = read(ACCOUNTING, *lines, columns=columns)
    assert sorted((record.amount, record.status) for record in statement) == expected
    assert len(statement) + statement.skipped.total() == len(lines)


@pytest.mark.parametrize(
    ("lines", "statuses"),
    [
        (["pending,R1", "paid,R1"], ["succeeded"]),
        (["pending,R1", "paid,R2"], ["pending", "succeeded"]),
        (["pending,", "paid,"], ["pending", "succeeded"]),
        (["failed,", "captured,"], ["declined", "succeeded"]),
        (["Authorised,R1", "Settled,R2"], ["pending", "succeeded"]),
    ],
)
def test_only_lines_that_are_surely_of_one_payment_are_combined(read, lines, statuses):
    statement = read("id,amount,currency,status,reference", *(f"a,9.00,eur,{line}" for line in lines))
    assert [record.status for record in statement] == statuses


def test_a_refunded_line_beside_the_payments_own_is_a_refund(read):
    statement = read("id,amount,currency,status", "a,9.00,eur,paid", "a,2.00,eur,refunded", "a,-1,eur,paid")
    assert [record.amount for record in statement] == [900, -200, -100]


def test_paypals_activity(read):
    statement = read(
        PAYPAL,
        "General Authorization,Completed,EUR,30.00,T0,a",
        'Express Checkout Payment,Completed,EUR,"1,030.00",T1,a',
        "Website Payment,Refunded,EUR,40.00,T2,b",
        "Payment Refund,Completed,EUR,-40.00,T3,b",
        "Website Payment,Partially Refunded,EUR,50.00,T4,c",
        "Payment Refund,Completed,EUR,-5.00,T5,c",
        "Website Payment,Denied,EUR,60.00,T6,d",
        "Website Payment,Reversed,EUR,70.00,T7,e",
        "Website Payment,Completed,EUR,80.00,T8,",
        "General Withdrawal,Pending,EUR,-900.00,T9,",
    )
    assert brief(statement) == [
        ("a", 103_000, "succeeded"),
        ("b", 4000, "succeeded"),
        ("b", -4000, "succeeded"),
        ("c", 5000, "succeeded"),
        ("c", -500, "succeeded"),
        ("d", 6000, "declined"),
        ("e", -7000, "succeeded"),
        ("(line 10)", 8000, "succeeded"),
    ]
    assert statement.skipped == {"type 'General Authorization'": 1, "type 'General Withdrawal'": 1}
