"""What a call can raise, and what a handler can raise to say how it failed."""

from datetime import timedelta
from typing import ClassVar

NO_SUCH_ROUTE = "urn:duebell:no-such-route"
"""The `type` of a problem document that has no class of its own."""


class DuebellError(Exception):
    """The base of every error that Duebell raises. The message names the cause."""

    status: ClassVar[int] = 500
    """The HTTP status that stands for it."""
    type: ClassVar[str] = "about:blank"
    """The `type` of its HTTP problem document."""


class InvalidRequest(DuebellError, ValueError):
    """The input is wrong, and nothing was changed."""

    status = 422


class TooLarge(InvalidRequest):
    """The input is past a size limit, and nothing was changed."""

    status = 413


class Unauthorized(DuebellError):
    """The token is missing or wrong."""

    status = 401


class Forbidden(DuebellError):
    """The token does not allow this call, or this queue."""

    status = 403


class NotFound(DuebellError):
    """There is no such queue or event."""

    status = 404


class NoSuchQueue(NotFound):
    """There is no such queue."""

    type = "urn:duebell:no-such-queue"


class QueueInUse(DuebellError):
    """The queue cannot be deleted, and nothing was changed."""

    status = 409
    type = "urn:duebell:queue-in-use"


class Unavailable(DuebellError):
    """The daemon is unreachable, overloaded or unable to write. The call may still have taken effect."""

    status = 503


class NotStarted(Unavailable):
    """The call is known to have done nothing."""

    type = "urn:duebell:not-started"


def partly_done(refusal: NotStarted) -> Unavailable:
    """What a call of several steps raises when one is refused after another has changed something."""
    return Unavailable(f"{refusal}; a part of this call was done")


class ConfigError(DuebellError):
    """The config is wrong. The message names the key."""


class TaskFailed(DuebellError):
    """A task has no result, because it is dead or was cancelled."""


class Retry(Exception):
    """Raise in a handler to fail the attempt and choose when the next one comes."""

    after: timedelta | str | None = None

    def __init__(self, message: str = "", *, after: timedelta | str | None = None) -> None:
        super().__init__(message)
        self.after = after


class Snooze(Exception):
    """Raise in a handler to have the event come again after `delay`, at no cost in attempts."""

    def __init__(self, delay: timedelta | str) -> None:
        super().__init__(delay)
        self.delay = delay


class Permanent(Exception):
    """Raise in a handler to make the event dead at once, with no more attempts."""
