"""The `defaults` and `queues` tables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

from msgspec import Meta

from duebell.config.keys import DURATION, RATE, SECRET_NAME, SPAN, Positive, Text, read_keys
from duebell.config.settings import GatewayConfig, WebhookConfig
from duebell.errors import ConfigError
from duebell.rules.policy import Backoff, GroupPolicy, Policy, Reason
from duebell.times import show_duration
from duebell.wire.names import NAME_RULE, Name, is_name

_POLICY_KEYS = {
    "lease": SPAN,
    "max_attempts": Positive,
    "backoff": dict,
    "retention": DURATION,
    "spread": DURATION,
    "rate_limit": RATE,
    "max_in_flight": Positive,
}
_QUEUE_KEYS = {
    **dict.fromkeys(("once", "payments"), bool),
    **dict.fromkeys(("notify_queue", "key_namespace"), Name),
    **dict.fromkeys(("key_window", "reconcile_every"), SPAN),
    **dict.fromkeys(("gateway", "webhook", "groups"), dict),
    "notify_after": DURATION,
    "notify_on": list[str],
    "after_late_cancel": Literal["flag", "refund"],
}
_NEEDS = {
    **dict.fromkeys(("gateway", "payments", "key_window", "key_namespace", "notify_after"), "once"),
    "after_late_cancel": "payments",
    "reconcile_every": "gateway",
    "notify_on": "notify_queue",
}
_NEEDED = {"gateway": "a gateway", "notify_queue": "a notify_queue"}
_Count = Annotated[int, Meta(ge=1, le=10_000)]
_ONCE_RETENTION_MS = 400 * 86_400_000
_WEBHOOK_TIMEOUT_MS = 15_000


def read_queues(defaults_table: object, tables: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a `Config` that these two tables give."""
    defaults = _policy(read_keys(defaults_table, "defaults.", **_POLICY_KEYS), "defaults.", Policy())
    policies, gateways, webhooks = {}, {}, {}
    for name, table in tables.items():
        if not is_name(name):
            raise ConfigError(f"queues.{name}: a queue's name is {NAME_RULE}")
        policies[name] = _read_queue(name, table, defaults)
        if "gateway" in table:
            gateways[name] = _read_gateway(table["gateway"], f"queues.{name}.gateway.")
        if "webhook" in table:
            webhooks[name] = _read_webhook(table["webhook"], f"queues.{name}.webhook.", policies[name])
    for name, policy in list(policies.items()):
        if policy.notify_queue is not None:
            target = policies.setdefault(policy.notify_queue, defaults)
            if target.once or target.notify_queue:
                raise ConfigError(
                    f"queues.{name}.notify_queue: must be an ordinary queue that notifies no other"
                )
    return {"defaults": defaults, "queues": policies, "gateways": gateways, "webhooks": webhooks}


def _read_queue(name: str, table: object, defaults: Policy) -> Policy:
    path = f"queues.{name}."
    values = read_keys(table, path, **_POLICY_KEYS, **_QUEUE_KEYS)
    if values.pop("webhook", None) is not None and "gateway" in values:
        raise ConfigError(f"{path}webhook: a queue has a gateway or a webhook, and not both")
    if "gateway" in values and not values.setdefault("payments", True):
        raise ConfigError(f"{path}payments: cannot be false on a queue with a gateway")
    for key, needs in _NEEDS.items():
        if (key in values or f"{key}_ms" in values) and not values.get(needs):
            raise ConfigError(f"{path}{key}: goes only with {_NEEDED.get(needs, f'{needs} = true')}")
    if "notify_on" in values:
        values["notify_on"] = frozenset(values["notify_on"])
        if unknown := values["notify_on"].difference(reasons := get_args(Reason)):
            raise ConfigError(f"{path}notify_on: {min(unknown)!r:.60} is not one of {', '.join(reasons)}")
    if "groups" in values:
        values["groups"] = _read_groups(values["groups"], f"{path}groups.")
    if values.get("once"):
        values["charges_need_method"] = values.pop("gateway", {}).get("kind") == "stripe"
        values["refund_late_cancels"] = values.pop("after_late_cancel", None) == "refund"
        values.setdefault("retention_ms", max(defaults.retention_ms, _ONCE_RETENTION_MS))
        values["key_scope"] = f"{values.pop('key_namespace', '')}\n{name}"
    policy = _policy(values, path, defaults)
    if policy.groups and policy.groups.ordered and policy.spread_ms:
        raise ConfigError(f'{path}spread: would shuffle the events of an ordered group: set it to "0s"')
    return policy


def read_backoff(table: object, path: str, base: Backoff) -> Backoff:
    given = read_keys(
        table,
        path,
        initial=DURATION,
        factor=Annotated[float, Meta(ge=1, le=1000)],
        max=DURATION,
        jitter=Annotated[float, Meta(ge=0, le=1)],
    )
    backoff = replace(base, **given)
    if backoff.max_ms < backoff.initial_ms:
        longest, first = show_duration(backoff.max_ms), show_duration(backoff.initial_ms)
        raise ConfigError(f"{path}max: is {longest}, and cannot be shorter than initial, {first}")
    return backoff


def _policy(values: dict[str, Any], path: str, base: Policy) -> Policy:
    backoff = read_backoff(values.pop("backoff", {}), f"{path}backoff.", base.backoff)
    return replace(base, backoff=backoff, **values)


def _read_groups(table: object, path: str) -> GroupPolicy:
    groups = GroupPolicy(**read_keys(table, path, ordered=bool, max_in_flight=Positive, rate_limit=RATE))
    if groups.ordered and groups.max_in_flight not in (None, 1):
        raise ConfigError(f"{path}max_in_flight: an ordered group has one event out at a time")
    return groups


def _read_gateway(table: Mapping[str, Any], path: str) -> GatewayConfig:
    kinds = {"kind": Text, "api_key_env": SECRET_NAME, "base_url": Text, "rate_limit": RATE}
    read_keys(table, path, **kinds, concurrency=_Count, options=dict)
    if table.get("kind") != "stripe" and ":" not in table.get("kind", ""):
        raise ConfigError(f'{path}kind: expected "stripe", or an import path such as "shop.pay:MyGateway"')
    if table["kind"] == "stripe" and "api_key_env" not in table:
        raise ConfigError(f"{path}api_key_env: is needed, to name the variable that holds the key")
    return GatewayConfig(**table)


def _read_webhook(table: object, path: str, policy: Policy) -> WebhookConfig:
    kinds = {"url": Text, "secret_env": [SECRET_NAME], "authorization_env": SECRET_NAME, "timeout": SPAN}
    values = read_keys(table, path, "url", "secret_env", **kinds, batch_size=_Count, concurrency=_Count)
    if not _is_web_address(values["url"]):
        raise ConfigError(f"{path}url: expected http:// or https://, a host, and no password or spaces")
    timeout_ms = values.setdefault("timeout_ms", min(_WEBHOOK_TIMEOUT_MS, policy.lease_ms // 2))
    if timeout_ms >= policy.lease_ms:
        raise ConfigError(f"{path}timeout: must be shorter than the lease, {show_duration(policy.lease_ms)}")
    if policy.once:
        values["batch_size"] = 1
    return WebhookConfig(**values)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname and parts.hostname.encode("idna")) and parts.port != 0
    except ValueError:
        return False
    is_plain = url.isprintable() and " " not in url and "@" not in parts.netloc
    return parts.scheme in ("http", "https") and has_host and is_plain
