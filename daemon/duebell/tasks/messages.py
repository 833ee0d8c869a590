"""A task's payload, which programs in any language may write; and its trace context."""

import sys
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module

from msgspec import Raw, Struct

from duebell.wire.answers import Leased


class Message(Struct, kw_only=True):
    """This is a released format. Fields that a worker does not know are ignored."""

    task: str
    args: list[Raw] = []
    kwargs: dict[str, Raw] = {}
    trace: dict[str, str] = {}


def current_trace() -> dict[str, str] | None:
    """A program that has not imported OpenTelemetry has no span, so it is not imported here either."""
    carrier: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        import_module("opentelemetry.propagate").inject(carrier)
    return carrier or None


def span_for(message: Message, delivery: Leased) -> AbstractContextManager[object]:
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        return nullcontext()
    attributes = {
        "messaging.system": "duebell",
        "messaging.destination.name": delivery.queue,
        "messaging.message.id": delivery.id,
        "duebell.attempt": delivery.attempt,
    }
    span: AbstractContextManager[object] = trace.get_tracer("duebell").start_as_current_span(
        message.task,
        context=import_module("opentelemetry.propagate").extract(message.trace),
        kind=trace.SpanKind.CONSUMER,
        attributes=attributes,
    )
    return span
