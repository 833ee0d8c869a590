import json
import re
import subprocess
import time

import pytest
from playwright.sync_api import expect

from duebell.payments import Sandbox
from tests.support.browser import chromium
from tests.support.daemon import DUEBELL, PATIENCE_S, Daemon
from tests.support.payments import ORDER
from tests.support.waiting import killed_at_the_end

CONFIG = """
auto_create_queues = true
queues.pay = { once = true, payments = true }
queues.limited = { rate_limit = "10/s" }
tokens.viewer = { secret_env = "VIEWER", scopes = ["read"] }
"""
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
VIEWS = ("Overview", "Forecast", "Events", "Dead", "Payments", "Reminders")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """No script may fail, break the content security policy, or ask another host."""
    faults = []
    with browser.new_context(timezone_id="Europe/Berlin", locale="en-GB") as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
        page.on(
            "request", lambda sent: re.match("http://127.0.0.1:|data:", sent.url) or faults.append(sent.url)
        )
        yield page
    assert faults == []


@pytest.fixture
def daemon(tmp_path):
    with Daemon(tmp_path, config=CONFIG, environment={"VIEWER": "viewer-token"}) as daemon:
        yield daemon


@pytest.fixture
def bell(daemon):
    with daemon.connect_sync() as bell:
        yield bell


@pytest.fixture
def visit(page, daemon):
    def visit(place, token=None):
        page.goto(f"{daemon.url}/#token={token or daemon.token}")
        expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        page.goto(f"{daemon.url}/#/{place}")
        return page.get_by_role("main")

    return visit


def act(page, label, verb=None):
    page.get_by_role("main").get_by_role("button", name=label, exact=True).click()
    page.get_by_role("dialog").get_by_role("button", name=verb or label).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def kill(queue, id, error):
    queue.schedule(id, due_ms=0, payload={"html": MARKUP, "big": 2**70})
    queue.claim().fail(error, permanent=True)


def leave_in_doubt(queue, id):
    queue.schedule(id, due_ms=0, payload=ORDER | {"party": MARKUP})
    [held] = queue.claim()
    held.begin()
    held.fail("no reply", cause="unknown")


def test_sign_in_find_and_cancel_by_keyboard_alone(page, daemon, bell):
    def press_on(name):
        for _ in range(30):
            if page.evaluate("document.activeElement.textContent") == name:
                return page.keyboard.press("Enter")
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {name}")

    bell.queue("q").schedule("a", delay="1h")
    page.goto(f"{daemon.url}/#/events?text=a")
    for token, shown in (("wrong", "does not know that token"), (daemon.token, "scheduled")):
        expect(page.get_by_label("Token")).to_be_focused()
        page.keyboard.type(f"{token}\n")
        expect(page.get_by_role("main")).to_contain_text(shown)
    press_on("a")
    expect(page.get_by_text("Attempt 1 is due")).to_be_visible()
    press_on("Cancel event")
    expect(page.get_by_role("button", name="Back")).to_be_focused()
    press_on("Cancel event")
    expect(page.get_by_role("status")).to_have_text("Cancelled. It will not run.")
    assert bell.queue("q").get("a").state == "cancelled"
    press_on("Sign out")
    expect(page.get_by_label("Token")).to_be_visible()


def test_the_overview_is_live_says_why_a_queue_is_blocked_and_shows_when_the_daemon_is_away(
    page, daemon, bell, visit
):
    card = visit("overview").get_by_role("region", name="limited")
    assert daemon.token not in page.url
    expect(card).to_contain_text("Nothing is scheduled")
    bell.queue("limited").schedule_many({"id": id, "due_ms": 0} for id in "abc")
    expect(card).to_contain_text("3 events overdue. No consumer is subscribed.")
    bell.queue("limited").claim(1).ack()
    expect(card.get_by_role("img", name=re.compile(r"Throughput: at most [0.]*[1-9]"))).to_be_visible()
    card.get_by_role("button", name="Pause").click()
    page.get_by_role("dialog").get_by_role("button", name="Pause").click()
    expect(card).to_contain_text("2 events overdue. It is paused")
    daemon.kill()
    expect(page.get_by_role("alert")).to_contain_text("Duebell is away")
    page.get_by_role("navigation").get_by_role("link", name="Dead").click()
    expect(page.locator("main")).to_have_attribute("inert", "")
    daemon.start()
    expect(page.get_by_role("heading", name="Dead events")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_text("")


def test_an_event_is_found_by_tag_and_shown_exactly_then_moved_and_run(page, bell, visit):
    queue = bell.queue("q")
    queue.schedule("a", due_ms=0, payload={"html": MARKUP, "big": 2**70}, tags=["customer-7"])
    queue.claim().fail(MARKUP, retry_in="1h")
    main = visit("events")
    page.get_by_label("Id or tag").fill("customer-7")
    page.keyboard.press("Enter")
    main.get_by_role("link", name="a", exact=True).click()
    expect(main.locator(".timeline")).to_contain_text(MARKUP)
    assert json.loads(main.locator("pre").first.inner_text()) == {"html": MARKUP, "big": 2**70}
    assert main.locator("img, b").count() == 0

    main.get_by_role("button", name="Reschedule").click()
    page.get_by_label("Due at (Europe/Berlin)").fill("2020-07-01T09:00")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("That time has passed")
    page.get_by_label("Due at (Europe/Berlin)").fill("2040-07-01T09:00")
    page.keyboard.press("Enter")
    expect(main).to_contain_text("1 Jul 2040, 09:00:00")
    assert queue.get("a").due_ms == 2_224_738_800_000
    act(page, "Run now")
    assert [(event.attempt, event.payload["big"]) for event in queue.claim()] == [(2, 2**70)]


def test_an_id_stays_text_and_can_be_found_and_cancelled(page, bell, visit):
    id = f"a/b?c#d%2F 注 {MARKUP}"
    kill(queue := bell.queue("q"), id, f"no {id} here")
    expect(visit("dead").locator("pre")).to_have_text("no … here")
    main = visit("events")
    page.get_by_label("Id or tag").fill(id)
    page.keyboard.press("Enter")
    main.get_by_role("link", name=id).click()
    expect(main.get_by_role("heading", level=1)).to_contain_text(id)
    act(page, "Cancel event")
    assert queue.get(id).state == "cancelled"


def test_dead_events_are_grouped_by_error_and_retried_by_the_group(page, bell, visit):
    queue = bell.queue("q")
    for id, error in {"x1": "503 for x1 after 3012 ms", "x2": "503 for x2 after 4110 ms", "y": "404"}.items():
        kill(queue, id, error)
    main = visit("dead")
    expect(main.locator("pre")).to_have_text(["503 for … after … ms", "404"])
    act(page, "Retry 2", "Retry")
    assert [queue.get(id).state for id in ("x1", "x2", "y")] == ["scheduled", "scheduled", "dead"]
    main.get_by_role("button", name="Retry all 1").click()
    queue.claim().fail("unseen", permanent=True)
    page.get_by_role("dialog").get_by_role("button", name="Retry").click()
    expect(page.get_by_role("status")).to_have_text("Retried 1 event.")
    assert [queue.get(id).state for id in ("x1", "x2", "y")] == ["dead", "dead", "scheduled"]


def test_a_resolve_needs_the_id_typed_and_never_lands_on_a_later_try(page, bell, visit):
    def resolve(typed):
        dialog.get_by_label("It succeeded", exact=False).first.check()
        dialog.get_by_label("reference").fill("pi_1")
        dialog.get_by_label("type its id").fill(typed)
        dialog.get_by_role("button", name="Resolve").click()

    queue, dialog = bell.queue("pay"), page.get_by_role("dialog")
    leave_in_doubt(queue, "a")
    main = visit("payments")
    expect(main).to_contain_text(f"$19.99 charge, {MARKUP}")
    main.get_by_role("button", name="Resolve").click()
    resolve("b")
    expect(dialog).to_contain_text("To confirm, type a.")

    queue.resolve("a", queue.get("a").dispatch, "resend")
    [held] = queue.claim()
    held.begin()
    held.fail("no reply again", cause="unknown")
    resolve("a")
    expect(dialog).to_contain_text("it was tried again meanwhile")
    assert queue.get("a").state == "in_doubt"

    page.keyboard.press("Escape")
    expect(main).to_contain_text("no reply again")
    main.get_by_role("button", name="Resolve").click()
    resolve("a")
    expect(main).to_contain_text("Nothing is in doubt")
    assert [entry.reference for entry in queue.ledger().entries] == ["pi_1"]


def test_an_amount_is_shown_in_the_units_that_the_gateway_takes(bell, visit):
    shown = {
        "huf": "HUF 15,000.00",
        "IDR": "IDR 15,000.00",
        "cop": "COP 15,000.00",
        "ugx": "UGX 15,000.00",
        "isk": "ISK 15,000.00",
        "MGA": "MGA 1,500,000",
        "jpy": "¥1,500,000",
        "kwd": "KWD 1,500.000",
    }
    queue = bell.queue("pay")
    for currency in shown:
        queue.schedule(currency, due_ms=0, payload=ORDER | {"amount": 1_500_000, "currency": currency})
        [held] = queue.claim()
        held.begin()
        held.fail("no reply", cause="unknown")
    main = visit("payments")
    for text in shown.values():
        expect(main).to_contain_text(f"{text} charge")


def test_on_a_phone_a_read_only_token_sees_everything_and_no_action(page, daemon, bell, visit):
    queue, long_id = bell.queue("limited"), "x" * 100
    kill(queue, long_id, MARKUP * 10)
    leave_in_doubt(bell.queue("pay"), long_id)
    due_ms = (time.time_ns() // 10**6 // 60_000 + 30) * 60_000
    queue.schedule_many({"id": f"e{number}", "due_ms": due_ms} for number in range(1500))
    queue.set_deadline("trial", due_ms=due_ms * 2, before=["1d"])
    queue.set_recurring("digest", cron="0 9 1 1 *", start="2999-01-01T00:00Z")
    (daemon.folder / "statement.csv").write_text("id,amount,currency\nstray,1.00,usd\n")
    assert daemon.cli("reconcile", "pay", "--statement", "statement.csv").returncode == 3

    page.set_viewport_size({"width": 360, "height": 740})
    main = visit("overview", "viewer-token")
    for place, text in {
        "overview": "1,502 scheduled",
        "forecast?queue=limited&span=hour": "2 min 30 s",
        "events": "Choose a queue to page",
        f"event?queue=limited&id={long_id}": "Went dead",
        f"event?queue=pay&id={long_id}": "The outcome is unknown",
        "event?queue=limited&id=e1": "Attempt 1 is due",
        "dead": "1 event",
        "payments": "charge without event",
        "reminders?queue=limited": "1d before",
        "event?queue=limited&id=nothing": "has no such event",
        "dead?queue=..%2F..": "There is no queue named ../..",
    }.items():
        page.goto(f"{daemon.url}/#/{place}")
        expect(main).to_contain_text(text)
        assert {*main.get_by_role("button").all_inner_texts()} <= {"Find", "Show"}, place
        assert page.evaluate("document.documentElement.scrollWidth") == 360, place
        assert main.locator("img, b").count() == 0


def test_an_empty_daemon_says_what_to_do_in_light_and_in_dark(page, tmp_path):
    def colour():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    with Daemon(tmp_path) as daemon:
        policy = page.goto(f"{daemon.url}/#token={daemon.token}").headers["content-security-policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy
        for view in VIEWS:
            page.get_by_role("navigation").get_by_role("link", name=view).click()
            expect(page).to_have_title(f"{view} · Duebell")
            expect(page.locator(".empty pre")).to_contain_text(re.compile("duebell schedule|once = true"))
        light = colour()
        page.emulate_media(color_scheme="dark")
        assert colour() != light
        page.get_by_role("button", name="Light").click()
        page.reload()
        expect(page.get_by_role("button", name="Dark")).to_be_visible()
        assert colour() == light


def test_the_demo_prints_the_address_of_a_busy_dashboard_and_leaves_nothing(page, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    demo = subprocess.Popen([*DUEBELL, "demo"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    with killed_at_the_end(demo):
        page.goto(next(line for line in demo.stdout if "http" in line).strip())
        for name, counts in {
            "retries": "1 dead",
            "charges": r"\d in doubt",
            "reminders": r"[1-9]\d* done",
        }.items():
            expect(page.get_by_role("region", name=name)).to_contain_text(re.compile(counts))
        status = subprocess.run([*DUEBELL, "status"], capture_output=True, text=True)
        assert "no daemon is running" in status.stderr
        demo.terminate()
        assert (demo.wait(PATIENCE_S), demo.stderr.read(), list(tmp_path.iterdir())) == (0, "", [])


def test_a_timed_reconciliation_that_fails_shows_on_the_page_in_the_status_and_in_the_metrics(page, tmp_path):
    with Sandbox() as sandbox:
        gateway = f'{{ kind = "stripe", api_key_env = "KEY", base_url = "{sandbox.url}" }}'
        config = f'queues.pay = {{ once = true, reconcile_every = "1h", gateway = {gateway} }}'
        with Daemon(tmp_path, config=config, environment={"KEY": "sk_test_wrong"}) as daemon:
            for place in (f"token={daemon.token}", "/payments"):
                page.goto(f"{daemon.url}/#{place}")
                expect(page.get_by_role("main")).to_contain_text(
                    re.compile("reconciliation is failing: .*401")
                )
            assert "cannot reconcile: " in daemon.cli("status").stdout
            assert (
                b'duebell_reconciliation_failing{queue="pay"} 1.0' in daemon.request("GET", "/metrics").body
            )
