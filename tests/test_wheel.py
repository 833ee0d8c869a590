import sys

from tests.support.daemon import ROOT, Daemon

RUN_FROM_FOLDER = """
import sys
sys.path.insert(0, sys.argv.pop(1))
import duebell.cli, duebell_storage
assert all(module.__file__.startswith(sys.path[0]) for module in (duebell, duebell_storage))
duebell.cli.main()
"""


def test_the_wheel_holds_two_typed_packages_and_runs_outside_the_checkout(tmp_path, installed_wheel):
    packages = [path for path in installed_wheel.iterdir() if path.suffix != ".dist-info"]
    assert sorted(path.name for path in packages) == ["duebell", "duebell_storage"]
    assert all((path / "py.typed").exists() for path in packages)
    with Daemon(tmp_path, command=[sys.executable, "-c", RUN_FROM_FOLDER, installed_wheel]) as daemon:
        assert daemon.cli("schedule", "q", "a", "--in", "0s").stdout.startswith("a: created")
        assert daemon.request("GET", "/dashboard/app.js").status == 200
        assert (ROOT / "systemd/duebell.socket").read_text() in daemon.cli(
            "systemd", "install", "--dry-run"
        ).stdout
