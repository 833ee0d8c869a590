"""What applications put into payloads, and how they pass answers on."""

import json
from datetime import date

import anyio
import msgspec
import pydantic
import pytest
from django.utils.functional import lazy
from django.utils.safestring import mark_safe
from fastapi.encoders import jsonable_encoder

import duebell
from tests.support.engine import START_MS


class Trial(pydantic.BaseModel):
    ends: date
    score: float = 0


async def test_a_payload_may_hold_models_and_djangos_strings(queue):
    payload = [Trial(ends=date(2040, 1, 2)), mark_safe("<b>"), lazy(lambda: "Hallo", str)(), None]
    await queue.schedule("a", due_ms=0, payload=payload)
    assert (await queue.get("a")).payload == [{"ends": "2040-01-02", "score": 0}, "<b>", "Hallo", None]
    with pytest.raises(duebell.InvalidRequest, match="it has no nan"):
        await queue.schedule("b", due_ms=0, payload=Trial(ends=date.max, score=float("nan")))


async def test_fastapi_encodes_an_answer_as_the_daemon_does(queue):
    await queue.schedule("a", due_ms=0, payload={"n": 1})
    event = await queue.get("a")
    assert event.payload == event.to_dict()["payload"] == {"n": 1}
    for answer in (event, await queue.status(), await queue.list_events(), *await queue.claim()):
        assert jsonable_encoder(answer) == answer.to_dict() == json.loads(msgspec.json.encode(answer))


def test_every_public_answer_has_a_json_form():
    kinds = [getattr(duebell, name) for name in duebell.__all__]
    answers = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, msgspec.Struct)]
    assert duebell.Event in answers
    assert [kind.__name__ for kind in answers if not hasattr(kind, "to_dict")] == []


@pytest.mark.parametrize("method", ["consume", "consume_batches"])
async def test_a_handler_can_snooze_and_have_its_traceback_kept(bell, queue, clock, caplog, method):
    times = []

    async def handle(_):
        times.append(clock.now_ms() - START_MS)
        raise duebell.Snooze("30s") if len(times) < 3 else KeyError("secret")

    await queue.schedule("a", due_ms=0, max_attempts=1)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: getattr(queue, method)(handle, tracebacks=True))
        await bell.advance("1h")
        tasks.cancel_scope.cancel()
    [attempt] = (await queue.get("a")).attempts
    assert (times, attempt.number) == ([0, 30_000, 60_000], 1)
    assert "in handle" in attempt.traceback
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [KeyError]
