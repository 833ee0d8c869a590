"""The requests and answers about a queue's groups."""

from typing import Annotated

from msgspec import Meta, Struct

from duebell.wire.answers import Plain
from duebell.wire.names import Tag
from duebell.wire.requests import Limit, Request


class NamedGroup(Request):
    id: Tag


class GroupOverride(Request):
    """It replaces any earlier one. A limit that it leaves out is the queue's."""

    max_in_flight: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None
    rate_limit: str | None = None
    paused: bool = False
    keep_limits: bool = False
    """A limit that it leaves out stays as it is, so this can pause or resume a group and change no limit."""


class SetGroup(GroupOverride, kw_only=True):
    id: Tag


class ListGroups(Request):
    idle: bool = False
    """Whether to add the groups that have an override and no work."""
    limit: Limit = 100
    cursor: str | None = None


class Group(Struct, Plain):
    """One group's pending events, and the limits that are in force for it."""

    group: str | None
    """None for the events that were given no group."""
    scheduled: int
    in_flight: int
    in_doubt: int
    next_due_ms: int | None
    lag_ms: int
    blocked_by: str | None
    """Why its due events wait: "paused", "order", "max_in_flight" or "rate_limit"."""
    current: str | None
    """In an ordered group, the id of the event that has gone out and must finish first."""
    max_in_flight: int | None
    rate_limit: str | None
    paused: bool
    overridden: bool


class GroupPage(Struct, Plain):
    """Pass `cursor` back for the next page; it is None on the last."""

    groups: list[Group]
    cursor: str | None
