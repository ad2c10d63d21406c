import contextlib
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import TIMEOUT, ServerProcess
from tests.web.wifi import Wifi

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not installed, and these tests need a real browser")
    expect.set_options(timeout=TIMEOUT * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium,
            args=[*QUIET, "--no-proxy-server"],
            ignore_default_args=["--disable-back-forward-cache"],
        )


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
def new_page(browser, stack):
    """A script's error fails the test."""
    errors = []

    def new_page(port, path="/", **options):
        page = stack.enter_context(contextlib.closing(browser.new_context(**options))).new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.clock.install()  # it runs on by itself, and `run_for` hurries it
        page.goto(f"http://127.0.0.1:{port}{path}")
        return page

    yield new_page
    assert errors == []
