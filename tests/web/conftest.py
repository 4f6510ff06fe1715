import shutil

import pytest

from tests.support import need

_OFF = ["gpu", "quic", "background-networking", "component-update", "sync"]


@pytest.fixture(scope="module")
def browser():
    """One Chromium for a file's tests. Playwright runs an event loop, so it must not outlast them."""
    from playwright.sync_api import expect, sync_playwright

    path = need(shutil.which("chromium") or shutil.which("chromium-browser"), "needs chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{flag}" for flag in _OFF)]
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        yield browser
        browser.close()
