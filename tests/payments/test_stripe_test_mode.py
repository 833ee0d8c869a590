"""The scenario of `make test-stripe`, against the sandbox."""

import pytest

from tests.payments.stripe_test_mode import run


async def test_the_scenario_passes(sandbox, capsys):
    assert await run(sandbox.api_key, base_url=sandbox.url) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["ok"] * 6


async def test_a_wrong_answer_or_a_wrong_key_fails_it(sandbox, capsys):
    sandbox.inject("final_decline")
    assert await run(sandbox.api_key, base_url=sandbox.url) == 1
    assert "FAILED  a charge" in capsys.readouterr().out
    assert await run("sk_test_wrong", base_url=sandbox.url) == 1
    assert capsys.readouterr().out.startswith("FAILED  with AuthenticationError")


@pytest.mark.parametrize("key", ["sk_live_abc", "rk_live_abc", "sk_live_sk_test_", ""])
async def test_anything_but_a_test_key_is_refused_before_it_is_used(sandbox, capsys, key):
    sandbox.api_key = key
    assert (await run(key, base_url=sandbox.url), sandbox.books()) == (2, [])
    assert "Any other is refused" in capsys.readouterr().err
