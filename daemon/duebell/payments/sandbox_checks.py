"""The parameters that Stripe takes for each call, and the combinations of them that it refuses."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

Object = dict[str, Any]
Reply = tuple[int, Object]

# A parameter's shape is `str`, `int`, `bool`, a tuple of choices, a table of further parameters,
# or `dict` for an object or array whose contents are not checked.
_CREATE: Object = {"amount": int, "expand": dict, "metadata": dict}
_PAGE: Object = {"ending_before": str, "expand": dict, "limit": int, "starting_after": str}
_LIST: Object = {**_PAGE, "created": dict.fromkeys(("gt", "gte", "lt", "lte"), int)}
PARAMETERS: dict[str, Object] = {
    "POST payment_intents": {
        **_CREATE,
        "allowed_payment_method_types": dict,
        "amount_details": dict,
        "application_fee_amount": int,
        "automatic_payment_methods": {"allow_redirects": ("always", "never"), "enabled": bool},
        "capture_method": ("automatic", "automatic_async", "manual"),
        "confirm": bool,
        "confirmation_method": ("automatic", "manual"),
        "confirmation_token": str,
        "currency": str,
        "customer": str,
        "customer_account": str,
        "description": str,
        "error_on_requires_action": bool,
        "excluded_payment_method_types": dict,
        "hooks": dict,
        "mandate": str,
        "mandate_data": dict,
        "off_session": ("true", "false", "one_off", "recurring"),
        "on_behalf_of": str,
        "payment_details": dict,
        "payment_method": str,
        "payment_method_configuration": str,
        "payment_method_data": dict,
        "payment_method_options": dict,
        "radar_options": dict,
        "receipt_email": str,
        "return_url": str,
        "setup_future_usage": ("off_session", "on_session"),
        "shipping": dict,
        "statement_descriptor": str,
        "statement_descriptor_suffix": str,
        "transfer_data": {
            "amount": int,
            "description": str,
            "destination": str,
            "metadata": dict,
            "payment_data": dict,
        },
        "transfer_group": str,
        "use_stripe_sdk": bool,
    },
    "POST payment_intents/ID/cancel": {
        "cancellation_reason": ("abandoned", "duplicate", "fraudulent", "requested_by_customer"),
        "expand": dict,
    },
    "POST transfers": {
        **_CREATE,
        "currency": str,
        "description": str,
        "destination": str,
        "source_transaction": str,
        "source_type": ("bank_account", "card", "fpx"),
        "transfer_group": str,
    },
    "POST transfers/ID/reversals": {**_CREATE, "description": str, "refund_application_fee": bool},
    "POST refunds": {
        **_CREATE,
        "charge": str,
        "currency": str,
        "customer": str,
        "instructions_email": str,
        "origin": ("customer_balance",),
        "payment_intent": str,
        "reason": ("duplicate", "fraudulent", "requested_by_customer"),
        "refund_application_fee": bool,
        "reverse_transfer": bool,
    },
    "GET payment_intents": {**_LIST, "customer": str, "customer_account": str},
    "GET payment_intents/search": {"expand": dict, "limit": int, "page": str, "query": str},
    "GET transfers": {**_LIST, "destination": str, "transfer_group": str},
    "GET transfers/ID/reversals": _PAGE,
    "GET refunds": {**_LIST, "charge": str, "payment_intent": str},
}
_NEEDED = {
    "POST payment_intents": ("amount", "currency", "customer", "payment_method"),
    "POST transfers": ("amount", "currency", "destination"),
    "GET payment_intents/search": ("query",),
}
_ONLY_WITH_CONFIRM = ("error_on_requires_action", "mandate", "mandate_data", "off_session", "return_url")
_NEVER_TOGETHER = (("charge", "payment_intent"), ("ending_before", "starting_after"))
_MOST_AMOUNT = 99_999_999


class Refused(Exception):
    """Stripe would refuse the request before it ran, and so would not store the answer under its key."""

    def __init__(self, message: str, *, status: int = 400, **details: object) -> None:
        self.reply = error(status, "invalid_request_error", message, **details)


def error(status: int, type: str, message: str, **details: object) -> Reply:
    return status, {"error": {"type": type, "message": message, **details}}


def read_parameters(call: str, form: Mapping[str, str]) -> Object:
    """The form's fields, nested and with their types. `call` is a key of `PARAMETERS`."""
    given: Object = _typed(_nested(form), PARAMETERS[call], "")
    for name in _NEEDED.get(call, ()):
        if name not in given:
            raise Refused(f"The parameter {name} is required.", code="parameter_missing", param=name)
    if "destination" not in given.get("transfer_data", {"destination": ""}):
        param = "transfer_data[destination]"
        raise Refused(f"The parameter {param} is required.", code="parameter_missing", param=param)
    for name, most in (("amount", _MOST_AMOUNT), ("limit", 100)):
        if not 1 <= given.get(name, 1) <= most:
            raise Refused(f"The {name} must be 1 to {most}.", code="parameter_invalid_integer", param=name)
    for param, message in _conflicts(call, given):
        raise Refused(message, param=param)
    return given


def _conflicts(call: str, given: Object) -> Iterator[tuple[str, str]]:
    for one, other in _NEVER_TOGETHER:
        if one in given and other in given:
            yield one, f"Give only one of {one} and {other}."
    metadata = given.get("metadata", {})
    if len(metadata) > 50 or any(
        len(key) > 40 or not isinstance(value, str) or len(value) > 500 for key, value in metadata.items()
    ):
        yield "metadata", "Metadata has at most 50 keys of 40 characters, with texts of 500 as their values."
    if call != "POST payment_intents":
        return
    if len(given.get("statement_descriptor_suffix", "")) > 22:
        yield "statement_descriptor_suffix", "The suffix has at most 22 characters."
    if not given.get("confirm"):
        yield from ((name, f"{name} needs confirm=true.") for name in _ONLY_WITH_CONFIRM if name in given)
        return
    if given.get("error_on_requires_action"):
        yield "error_on_requires_action", "It cannot be used with automatic payment methods."
    is_off_session = given.get("off_session", "false") != "false"
    if is_off_session and "setup_future_usage" in given:
        yield "setup_future_usage", "An off-session payment cannot set up future usage."
    may_redirect = given.get("automatic_payment_methods", {}).get("allow_redirects") != "never"
    if may_redirect and not is_off_session and "return_url" not in given:
        yield "return_url", "To confirm on-session, give a return_url or allow no redirects."


def _nested(form: Mapping[str, str]) -> Object:
    root: Object = {}
    for field, value in form.items():
        if not re.fullmatch(r"[^\[\]]+(\[[^\[\]]*\])*", field):
            raise Refused(f"The parameter {field} is unknown.", code="parameter_unknown", param=field)
        *parents, last = field.replace("]", "").split("[")
        place = root
        for name in parents:
            if not isinstance(place := place.setdefault(name, {}), dict):
                raise Refused(f"{name} is given both as a value and as an object.", param=field)
        place[last] = value
    return root


def _typed(value: Any, shape: Any, param: str) -> Any:
    if isinstance(value, dict) != (shape is dict or isinstance(shape, dict)):
        raise Refused(f"{param} has the wrong type.", param=param)
    if isinstance(shape, dict):
        names = {name: f"{param}[{name}]" if param else name for name in value}
        for name, full in names.items():
            if name not in shape:
                raise Refused(f"The parameter {full} is unknown.", code="parameter_unknown", param=full)
        return {name: _typed(value[name], shape[name], full) for name, full in names.items()}
    if shape is int:
        if not re.fullmatch(r"[0-9]{1,18}", value):
            raise Refused(f"{param} must be an integer.", code="parameter_invalid_integer", param=param)
        return int(value)
    choices = ("true", "false") if shape is bool else shape
    if isinstance(choices, tuple) and value not in choices:
        raise Refused(f"{param} must be one of {', '.join(choices)}.", param=param)
    return value == "true" if shape is bool else value
