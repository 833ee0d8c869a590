"""The part of a `Queue` that is about its groups."""

from duebell.client.calls import Calls
from duebell.client.encoding import given
from duebell.wire import operations
from duebell.wire.groups import Group, GroupPage
from duebell.wire.names import IdLike, as_id


class GroupCalls:
    _calls: Calls

    async def list_groups(
        self, *, idle: bool = False, limit: int = 100, cursor: str | None = None
    ) -> GroupPage:
        """One page of the groups that have work, the longest wait first.

        With `idle`, those that only have an override follow.
        """
        fields = given(idle=idle or None, limit=limit, cursor=cursor)
        return await self._calls.call(operations.LIST_GROUPS, fields, GroupPage)

    async def get_group(self, group: IdLike) -> Group:
        """A group that was never used has no events, and the queue's limits."""
        return await self._calls.call(operations.GET_GROUP, {"id": as_id(group, "group")}, Group)

    async def set_group(
        self,
        group: IdLike,
        *,
        max_in_flight: int | None = None,
        rate_limit: str | None = None,
        paused: bool = False,
        keep_limits: bool = False,
    ) -> Group:
        """Override the queue's limits for one group, or pause it.

        This replaces any earlier override. With `keep_limits`, a limit that is not given stays as it is.
        """
        fields = given(
            id=as_id(group, "group"), max_in_flight=max_in_flight, rate_limit=rate_limit, paused=paused
        )
        fields |= given(keep_limits=keep_limits or None)
        return await self._calls.call(operations.SET_GROUP, fields, Group)

    async def reset_group(self, group: IdLike) -> Group:
        """Remove its override, which also resumes it."""
        return await self._calls.call(operations.RESET_GROUP, {"id": as_id(group, "group")}, Group)
