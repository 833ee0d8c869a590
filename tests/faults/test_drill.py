import json
import subprocess

import pytest

from tests.support.daemon import DUEBELL

pytestmark = pytest.mark.long


def drill(*options):
    result = subprocess.run(
        [*DUEBELL, "drill", "--json", *options], capture_output=True, text=True, timeout=240
    )
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)


def test_nothing_is_lost_or_wrongly_charged():
    status, counts = drill("--payments", "1200")
    harms = ("lost", "charged_twice", "charged_after_cancelled", "refunds_missing_or_extra")
    assert [counts[name] for name in harms] == [0, 0, 0, 0]
    assert counts.keys() >= {"refunded", "declined", "cancelled", "left_in_doubt"}
    assert (status, counts["charged"] > 800, counts["amended"] > 0) == (0, True, True)


def test_it_catches_the_double_charges_of_a_broken_key_rule():
    status, counts = drill("--payments", "500", "--break-key-rule")
    assert (status, counts["charged_twice"] > 0) == (3, True)
