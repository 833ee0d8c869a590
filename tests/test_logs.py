import subprocess
import sys

from tests.support.waiting import PATIENCE_S

PROGRAM = """
import logging
from duebell.logs import log
logging.basicConfig(format="%(levelname)s %(name)s: %(message)s")
log.warning("the relay waits", cause="100% away")
"""


def test_a_programs_own_format_gives_the_time_and_level():
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM], capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert result.stderr == "WARNING duebell: the relay waits cause='100% away'\n"
