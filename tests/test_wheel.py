import subprocess
import sys
from zipfile import ZipFile

from tests.support.daemon import ROOT, Daemon

RUN_FROM_FOLDER = """
import sys
sys.path.insert(0, sys.argv.pop(1))
import duebell.cli, duebell_storage
assert all(module.__file__.startswith(sys.path[0]) for module in (duebell, duebell_storage))
duebell.cli.main()
"""


def test_the_wheel_holds_two_typed_packages_and_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    packages = [path for path in site.iterdir() if path.suffix != ".dist-info"]
    assert sorted(path.name for path in packages) == ["duebell", "duebell_storage"]
    assert all((path / "py.typed").exists() for path in packages)
    with Daemon(tmp_path, command=[sys.executable, "-c", RUN_FROM_FOLDER, site]) as daemon:
        assert daemon.cli("schedule", "q", "a", "--in", "0s").stdout.startswith("a: created")
        assert daemon.request("GET", "/dashboard/app.js").status == 200
        assert (ROOT / "systemd/duebell.socket").read_text() in daemon.cli(
            "systemd", "install", "--dry-run"
        ).stdout
