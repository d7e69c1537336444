"""The inspector, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=20_000)


@pytest.fixture
def page():
    """A script's error fails the test."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page, errors = browser.new_page(timezone_id="Asia/Kolkata"), []
        page.on("pageerror", errors.append)
        yield page
        browser.close()
    assert errors == []


def visit(page, stack, response=None, key=None, tab=""):
    page.goto("about:blank")
    fragment = f"#{response.headers['x-agentmem-request-id']}" if response else f"#{tab}"
    page.goto(stack.url.replace("/v1", "/ui") + fragment)
    if key:
        page.get_by_label("admin key").fill(key)
        page.get_by_role("button", name="Open").click()
