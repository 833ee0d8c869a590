"""A real Chromium, which reaches nothing but loopback."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import PATIENCE_S, needed

expect.set_options(timeout=PATIENCE_S * 500)


@contextmanager
def chromium():
    path = needed("chromium", "chromium")
    with sync_playwright() as playwright:
        options = [
            "--disable-gpu",
            "--disable-quic",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        with playwright.chromium.launch(executable_path=path, args=options) as browser:
            yield browser
