from duebell.payments import Payment

ORDER = {"amount": 1999, "currency": "USD", "party": "cus_1", "method": "pm_1"}


def payment(id="a", **changes):
    return Payment(**{**ORDER, "queue": "q", "id": id, "idempotency_key": f"key-{id}", **changes})


def paid(sandbox):
    """The kinds of the objects that moved money, oldest first."""
    return [item["object"] for item in sandbox.books() if item.get("status", "succeeded") == "succeeded"]
