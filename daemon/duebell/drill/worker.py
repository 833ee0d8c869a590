"""One of the drill's worker processes."""

import os
import secrets

import anyio
from msgspec.structs import replace

from duebell.client.bell import connect
from duebell.payments.dispatcher import dispatch
from duebell.payments.gateway import Answer, Payment
from duebell.payments.stripe import StripeGateway

QUEUE = "drill"


class _Forgetful(StripeGateway):
    """Breaks the key rule, as code that makes a key for each attempt does."""

    async def send(self, payment: Payment) -> Answer:
        return await super().send(replace(payment, idempotency_key=secrets.token_hex(16)))


async def _work() -> None:
    kind = _Forgetful if os.environ["DRILL_BREAK_KEYS"] else StripeGateway
    with kind(os.environ["DRILL_API_KEY"], base_url=os.environ["DRILL_GATEWAY"]) as gateway:
        async with connect() as bell:
            await dispatch(gateway, bell.queue(QUEUE), rate_limit="1000/s", concurrency=8)


if __name__ == "__main__":
    anyio.run(_work)
