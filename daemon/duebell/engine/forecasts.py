"""Forecasts. The counting is done beside the actor, so that no delivery waits for it."""

from functools import partial

import anyio

from duebell.engine.actor import Actor
from duebell.engine.inbox import Command
from duebell.engine.turn import Turn
from duebell.errors import Unavailable
from duebell.rules import forecasting
from duebell.times import Rate, read_rate
from duebell.wire.forecasts import Forecast, ForecastRequest
from duebell.wire.reading import in_field
from duebell_storage.protocol import Store, StoreError
from duebell_storage.records import State


class Forecasts:
    def __init__(self, actor: Actor, store: Store) -> None:
        self._actor = actor
        self._store = store
        self._one_at_a_time = anyio.Lock()

    async def answer(self, queue: str, question: ForecastRequest) -> Forecast:
        rate = self._limit(queue) if question.rate is None else in_field("rate", read_rate, question.rate)

        async def look(turn: Turn) -> tuple[int, int]:
            await turn.store.refresh(queue)
            return turn.now.wall_ms, turn.store.counts(queue)[State.SCHEDULED]

        async with self._one_at_a_time:
            now_ms, total = await self._actor.ask(Command(queue, look, creates_queue=False))
            minutes = forecasting.minutes_of(question.span, now_ms)
            try:
                due, estimated = await self._store.due_by_minute(queue, before=minutes.stop, out_of=total)
            except StoreError as error:
                raise Unavailable(str(error)) from error
            return await anyio.to_thread.run_sync(
                partial(forecasting.forecast, due, minutes, now_ms, rate, estimated=estimated)
            )

    def _limit(self, queue: str) -> Rate | None:
        """The queue's or its gateway's, whichever is lower."""
        config = self._actor.config
        rates = [config.policy(queue).rate_limit]
        if gateway := config.gateways.get(queue):
            rates.append(read_rate(gateway.rate_limit))
        return min(filter(None, rates), key=lambda rate: rate.events / rate.period_ms, default=None)
