import pytest
from playwright.sync_api import expect, sync_playwright

from tests.rig.browser import CHROMIUM, LAUNCH, VIEWPORT, login_link

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")  # no wider, since Playwright's event loop would stop async tests
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(**LAUNCH)


@pytest.fixture
def page(browser):
    """A fresh tab. A script's error, a breach of the policy or an outside request fails the test."""
    faults, own = [], ("http://127.0.0.1:", "blob:", "file:")
    with browser.new_context(viewport=VIEWPORT) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        yield page
    assert faults == []


@pytest.fixture
def visit(page):
    """Logs the page in with a token's link, and goes to a route."""

    def visit(api, route=""):
        page.goto(login_link(api))
        expect(page.locator("#link")).to_contain_text("Live")
        page.evaluate("route => location.hash = `#/${route}`", route)

    return visit
