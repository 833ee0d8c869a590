"""A handler that works through a large request pauses now and then, so that the actor can run."""

import anyio
import pytest

from duebell import NotStarted
from duebell.engine.core.pacing import _WORK_PER_PAUSE, Pacer
from duebell.engine.features import intake
from tests.support.engine import numbered


async def test_small_pieces_add_up_to_a_pause_and_then_start_again():
    pacer, half = Pacer(anyio.Lock(), 0, lambda: None), _WORK_PER_PAUSE // 2
    for _ in range(2):
        assert [pacer.is_due(half), pacer.would_pause(half - 1), pacer.would_pause(half)] == [
            False,
            False,
            True,
        ]
        assert pacer.is_due(half)
        await pacer.pause()


@pytest.mark.parametrize("is_large", [False, True])
async def test_a_request_that_is_known_to_be_large_pauses_before_its_first_piece(is_large):
    assert Pacer(anyio.Lock(), _WORK_PER_PAUSE // 4 + is_large, lambda: None).is_due(1) == is_large


async def test_a_large_request_is_not_read_to_its_end_once_calls_are_refused(bell, queue, monkeypatch):
    def read_event(new, *rest):
        bell.engine.refuse_calls()
        read.append(new.id)
        return real_read(new, *rest)

    read, real_read = [], intake.read_event
    monkeypatch.setattr(intake, "read_event", read_event)
    with pytest.raises(NotStarted, match="Duebell is stopping"):
        await queue.schedule_many(numbered(20, payload="x" * (_WORK_PER_PAUSE // 4)))
    assert 0 < len(read) <= 4
