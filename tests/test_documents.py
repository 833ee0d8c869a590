"""The examples in the README and the docs are run, and their links followed."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from tests.support.daemon import PATIENCE_S, ROOT
from tests.support.waiting import killed_at_the_end

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "code", [pytest.param(code, id=page.name) for page in PAGES for code in blocks(page, "python")]
)
def test_a_python_example_prints_what_its_closing_comments_say(shared_daemon, tmp_path, code):
    command = [sys.executable, "-c", code]
    result = subprocess.run(
        command,
        env=shared_daemon.environment,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    expected = re.findall(r"^# (.*)", code, re.MULTILINE)
    assert expected
    assert (result.stderr, result.stdout.splitlines()) == ("", expected)


def test_the_first_screen_an_event_arrives_although_the_daemon_is_killed(daemon):
    [block] = (block for block in blocks(PAGES[0], "sh") if "duebell subscribe" in block)
    schedule, subscribe = (shlex.split(line.replace("10s", "3s"))[1:] for line in block.splitlines())
    assert daemon.cli(*schedule).returncode == 0
    with killed_at_the_end(daemon.spawn_cli(*subscribe)) as subscriber:
        assert "subscribed" in subscriber.stderr.readline()
        daemon.kill()
        daemon.start()
        event = json.loads(subscriber.stdout.readline())
    assert (event["id"], event["payload"]) == ("trial-42", {"user": 42})


def test_the_curl_example_is_a_request_that_works(daemon):
    [block] = (block for block in blocks(PAGES[0], "sh") if block.startswith("curl"))
    _, _, method, url, _, header, _, body = shlex.split(block.replace("\\\n", ""))
    name, value = header.replace("$(cat data/token)", daemon.token).split(": ")
    path = url.removeprefix("http://127.0.0.1:7368")
    assert daemon.request(method, path, body, {name: value}).json["outcome"] == "created"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
        if not target.exists() or (anchor and anchor not in anchors):
            broken.append((path, anchor))
    assert broken == []
