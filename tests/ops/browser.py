"""Headless Chromium, which may reach nothing but the loopback address."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.programs import program

_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def browser_page(**options):
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=_OFFLINE) as browser,
    ):
        yield browser.new_page(**{"viewport": {"width": 1280, "height": 800}, **options})
