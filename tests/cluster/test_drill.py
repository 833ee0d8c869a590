import pytest

from duebell.drill.tally import MUST_BE_ZERO
from tests.cluster import drill
from tests.support.cluster import TOKEN


@pytest.mark.long
async def test_nothing_is_lost_or_wrongly_charged_whatever_fails(tmp_path, monkeypatch):
    monkeypatch.setenv("DUEBELL_TOKEN", TOKEN)
    counts = await drill.run(tmp_path, 1300, per_second=40)
    assert [counts[name] for name in (*MUST_BE_ZERO, *drill.HARMS)] == [0] * 4 + [1] * 5
    assert counts["charged"] > 700
