import contextlib

import pytest
from playwright.sync_api import BrowserContext, Locator, expect, sync_playwright

from tests.support import TIMEOUT, ServerProcess
from tests.web import browsers, webkit
from tests.web.wifi import Wifi


@pytest.fixture(scope="module", params=[browsers.CHROMIUM, browsers.FIREFOX])
def browser(request):
    """Not for the whole session: while Playwright runs, its event loop keeps async tests from starting theirs."""
    if request.param == "webkit":
        with webkit.launch() as browser:
            yield browser
        return
    expect.set_options(timeout=TIMEOUT * 1000)
    with sync_playwright() as playwright:
        yield getattr(browsers, request.param)(playwright)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    """Gives a server, and a network to its web port."""

    def serve(*flags):
        server = stack.enter_context(ServerProcess("--web-port", 0, "--flush-interval", 0.02, *flags))
        return server, stack.enter_context(contextlib.closing(Wifi(server.web_port)))

    return serve


@pytest.fixture
def new_page(browser, request):
    """A script's error fails the test. A test that asks for what can't be done in this browser is skipped."""
    return request.getfixturevalue("webkit_page" if isinstance(browser, webkit.WebKit) else "playwright_page")


@pytest.fixture
def webkit_page(browser, stack):  # `stack`, so that the servers outlast the tabs
    def new_page(port, path="/", **options):
        if options:
            pytest.skip(f"WebKitGTK's driver has no {' or '.join(options)}")
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{port}{path}")
        return page

    yield new_page
    assert browser.close_tabs() == []


@pytest.fixture
def playwright_page(browser, stack, monkeypatch):
    errors, is_firefox = [], browser.browser_type.name == "firefox"
    if is_firefox:
        monkeypatch.setattr(Locator, "tap", Locator.click)  # there, no click follows a tap
        monkeypatch.setattr(BrowserContext, "new_cdp_session", lambda *_: pytest.skip("it needs Chromium's DevTools"))

    def new_page(port, path="/", **options):
        if is_firefox and "color_scheme" in options:
            pytest.skip("Playwright can't set Firefox's colour scheme")
        page = stack.enter_context(contextlib.closing(browser.new_context(**options))).new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.clock.install()  # it runs on by itself, and `run_for` hurries it
        page.goto(f"http://127.0.0.1:{port}{path}")
        return page

    yield new_page
    assert [error for error in errors if not browsers.FIREFOX_NOTES.search(error.message)] == []
