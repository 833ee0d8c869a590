"""Projects that are made from a guide's own code blocks, with Duebell installed from its wheel."""

import re
import subprocess
import sys
from zipfile import ZipFile

import pytest

from tests.support.daemon import ROOT


def files_of(page):
    """Blocks that have the same title are parts of one file."""
    files = {}
    text = (ROOT / "docs" / page).read_text()
    for path, block in re.findall(r'```\w+ title="(.+?)"\n(.*?)```', text, re.DOTALL):
        files[path] = files.get(path, "") + block
    return files


@pytest.fixture(scope="session")
def installed_wheel(tmp_path_factory):
    """A folder with the wheel unpacked in it. On PYTHONPATH, it comes before the checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(site := folder / "site")
    return site
