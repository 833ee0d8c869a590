"""Forecasts. The counting is done beside the actor, so that no delivery waits for it."""

from functools import partial

import anyio

from duebell.config import Config
from duebell.engine.core.call import Call
from duebell.engine.core.turn import Turn
from duebell.rules import forecasting
from duebell.times import Rate, read_rate
from duebell.wire.forecasts import Forecast, ForecastRequest
from duebell.wire.reading import in_field
from duebell_storage.protocol import Store
from duebell_storage.records import State


async def forecast(call: Call, request: ForecastRequest) -> Forecast:
    queue = call.queue
    rate = (
        _limit(call.actor.config, queue)
        if request.rate is None
        else in_field("rate", read_rate, request.rate)
    )

    async def count(turn: Turn) -> tuple[int, int]:
        await turn.refresh(queue)
        return turn.now.wall_ms, turn.store.counts(queue)[State.SCHEDULED]

    async def read(store: Store) -> Forecast:
        now_ms, total = await call.run(count)
        minutes = forecasting.minutes_of(request.span, now_ms)
        due, estimated = await store.due_by_minute(queue, before=minutes.stop, out_of=total)
        compute = partial(forecasting.forecast, due, minutes, now_ms, rate, estimated=estimated)
        return await anyio.to_thread.run_sync(compute)

    return await call.actor.read_beside(read)


def _limit(config: Config, queue: str) -> Rate | None:
    """The queue's or its gateway's, whichever is lower."""
    rates = [config.policy(queue).rate_limit]
    if gateway := config.gateways.get(queue):
        rates.append(read_rate(gateway.rate_limit))
    return min(filter(None, rates), key=lambda rate: rate.events / rate.period_ms, default=None)
