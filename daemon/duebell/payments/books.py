"""The sandbox's side of the wire: Stripe's objects and idempotency keys, with faults. It does no I/O."""

import re
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass
from random import Random
from typing import Any

Object = dict[str, Any]
Reply = tuple[int, Object]

FAULTS = (
    "timeout_before_capture",
    "timeout_after_capture",
    "error_before_capture",
    "error_after_capture",
    "throttle",
    "conflict",
    "decline",
    "final_decline",
    "pending",
    "pending_then_decline",
)

_KINDS = {
    "payment_intents": ("pi", "payment_intent"),
    "transfers": ("tr", "transfer"),
    "refunds": ("re", "refund"),
}
_REVERSALS = re.compile(r"transfers/(\w+)/reversals")
_FILTERS = ("customer", "destination", "transfer_group", "payment_intent", "transfer")
_SEARCH = re.compile(r"metadata\['(\w+)'\]:'(.*)'")
_KEY_MEMORY_S = 86_400
_SEARCH_LAG_S = 60
_DECLINES = {
    "decline": {"decline_code": "insufficient_funds", "advice_code": "try_again_later"},
    "final_decline": {"decline_code": "stolen_card", "advice_code": "do_not_try_again"},
}


def error(status: int, type: str, code: str, **details: object) -> Reply:
    return status, {"error": {"type": type, "code": code, "message": code.replace("_", " "), **details}}


@dataclass
class _Stored:
    request: tuple[str, Mapping[str, str]]
    reply: Reply
    at: float


class Books:
    def __init__(self, chances: Mapping[str, float], *, seed: int, settle_s: float) -> None:
        self.objects: dict[str, Object] = {}
        self.script: deque[str] = deque()
        self._chances = chances
        self._random = Random(seed)
        self._settle_s = settle_s
        self._keys: dict[str, _Stored] = {}
        self._index: defaultdict[tuple[str, str], list[Object]] = defaultdict(list)
        self._pending: deque[tuple[float, Object, bool]] = deque()

    def settle(self, now: float) -> None:
        while self._pending and self._pending[0][0] <= now:
            _, item, succeeds = self._pending.popleft()
            item.update({"status": "succeeded"} if succeeds else _declined("decline"))

    def post(
        self, path: str, fields: Mapping[str, str], key: str | None, now: float
    ) -> tuple[Reply | None, bool]:
        """The reply, or None to hang up; and whether it is a replay."""
        fault = self._next_fault()
        if fault == "timeout_before_capture":
            return None, False
        if fault == "throttle":
            return error(429, "invalid_request_error", "rate_limit"), False
        if fault == "conflict":
            return error(409, "invalid_request_error", "idempotency_key_in_use"), False
        stored = self._keys.get(key or "")
        if is_replay := bool(stored and now - stored.at < _KEY_MEMORY_S):
            assert stored is not None
            if stored.request != (path, fields):
                return error(400, "idempotency_error", "parameters_differ"), False
            reply = stored.reply
        elif refusal := self._refusal(path, fields):
            return refusal, False
        else:
            reply = self._run(path, fields, fault, now)
            if key:
                self._keys[key] = _Stored((path, fields), reply, now)
        return None if fault == "timeout_after_capture" else reply, is_replay

    def get(self, path: str, fields: Mapping[str, str], now: float) -> Reply:
        if path == "payment_intents/search" and (match := _SEARCH.fullmatch(fields.get("query", ""))):
            indexed = (
                o for o in self._index["object", "payment_intent"] if now - o["created"] >= _SEARCH_LAG_S
            )
            found = [item for item in indexed if item["metadata"].get(match[1]) == match[2]]
            return 200, {"object": "search_result", "data": found, "has_more": False}
        kind, fields = _kind_of(path, fields)
        if kind is None:
            item = self.objects.get(path.rpartition("/")[2])
            return (200, dict(item)) if item else error(404, "invalid_request_error", "resource_missing")
        place = next(((name, fields[name]) for name in _FILTERS if name in fields), ("object", kind[1]))
        first, last = float(fields.get("created[gte]", 0)), float(fields.get("created[lte]", "inf"))
        items = [
            o
            for o in reversed(self._index[place])
            if o["object"] == kind[1] and first <= o["created"] <= last
        ]
        if after := fields.get("starting_after"):
            items = items[[item["id"] for item in items].index(after) + 1 :]
        limit = min(int(fields.get("limit", 10)), 100)
        return 200, {
            "object": "list",
            "data": [dict(o) for o in items[:limit]],
            "has_more": len(items) > limit,
        }

    def _next_fault(self) -> str | None:
        if self.script:
            return self.script.popleft()
        draw = self._random.random()
        for fault, chance in self._chances.items():
            if (draw := draw - chance) < 0:
                return fault
        return None

    def _refusal(self, path: str, fields: Mapping[str, str]) -> Reply | None:
        kind, fields = _kind_of(path, fields)
        undone = self.objects.get(fields.get("payment_intent") or fields.get("transfer") or "")
        if kind is None or (kind[0] in ("re", "trr") and undone is None):
            return error(404, "invalid_request_error", "resource_missing")
        if not re.fullmatch(r"[1-9][0-9]{0,7}", fields.get("amount", "")):
            return error(400, "invalid_request_error", "parameter_invalid_integer")
        if undone is None:
            needed = (
                ("currency", "destination") if kind[0] == "tr" else ("currency", "customer", "payment_method")
            )
            missing = next((name for name in needed if not fields.get(name)), None)
            return (
                error(400, "invalid_request_error", "parameter_missing", param=missing) if missing else None
            )
        given_back = sum(item["amount"] for item in self._index[undone["object"], undone["id"]])
        if (
            undone.get("status", "succeeded") != "succeeded"
            or given_back + int(fields["amount"]) > undone["amount"]
        ):
            return error(400, "invalid_request_error", "charge_already_refunded")
        return None

    def _run(self, path: str, fields: Mapping[str, str], fault: str | None, now: float) -> Reply:
        if fault == "error_before_capture":
            return error(500, "api_error", "internal_error")
        item = self._create(path, fields, now)
        if item["object"] == "payment_intent":
            if fault in _DECLINES:
                item.update(_declined(fault))
                return 402, {"error": {**item["last_payment_error"], "payment_intent": dict(item)}}
            if fault in ("pending", "pending_then_decline"):
                item["status"] = "processing"
                self._pending.append((now + self._settle_s, item, fault == "pending"))
        return (
            error(500, "api_error", "internal_error") if fault == "error_after_capture" else (200, dict(item))
        )

    def _create(self, path: str, fields: Mapping[str, str], now: float) -> Object:
        kind, fields = _kind_of(path, fields)
        assert kind is not None
        item: Object = {name: value for name, value in fields.items() if "[" not in name}
        item["metadata"] = {
            name[9:-1]: value for name, value in fields.items() if name.startswith("metadata[")
        }
        item.update(id=f"{kind[0]}_{len(self.objects):08}", object=kind[1], created=int(now))
        item["amount"] = int(fields["amount"])
        if kind[0] in ("pi", "re"):
            item["status"] = "succeeded"
        if undone := self.objects.get(fields.get("payment_intent") or fields.get("transfer") or ""):
            item["currency"] = undone["currency"]
            if kind[0] == "trr":
                undone["amount_reversed"] = undone.get("amount_reversed", 0) + item["amount"]
        self.objects[item["id"]] = item
        for name in ("object", *_FILTERS):
            if name in item:
                self._index[name, item[name]].append(item)
        return item


def _kind_of(path: str, fields: Mapping[str, str]) -> tuple[tuple[str, str] | None, Mapping[str, str]]:
    """The id prefix and object name of what lives at a path, and the fields, with any that it implies."""
    if match := _REVERSALS.fullmatch(path):
        return ("trr", "transfer_reversal"), {**fields, "transfer": match[1]}
    return _KINDS.get(path), fields


def _declined(fault: str) -> Object:
    decline = {"type": "card_error", "code": "card_declined", "message": "declined", **_DECLINES[fault]}
    return {"status": "requires_payment_method", "last_payment_error": decline}
