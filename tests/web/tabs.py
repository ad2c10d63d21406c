"""What a player does with a browser's tabs."""

import pytest

from tests.support import wait_until
from tests.web import webkit


def hide(page):
    """Playwright keeps every page visible, so this only tells the page's scripts that it is hidden."""
    page.evaluate("""() => {
        Object.defineProperty(document, "hidden", { value: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }""")


def duplicate(page):
    """A window that a page opens gets a copy of its `sessionStorage`, as a duplicated tab does."""
    if isinstance(page, webkit.Tab):
        return page.duplicate()
    with page.expect_popup() as popup:
        page.evaluate("void open(location.href)")
    popup.value.wait_for_load_state()
    return popup.value


class CachedPage:
    """Playwright loses track of a page that comes out of the browser's cache, so this asks Chromium directly."""

    def __init__(self, page):
        if page.context.browser.browser_type.name == "firefox":
            pytest.skip("Firefox doesn't cache a page that has an open WebSocket")
        self._devtools = page.context.new_cdp_session(page)
        page.evaluate("addEventListener('pageshow', (event) => window.wasCached = event.persisted)")

    def go_back_to_it(self):
        history = self._devtools.send("Page.getNavigationHistory")
        previous = history["entries"][history["currentIndex"] - 1]
        self._devtools.send("Page.navigateToHistoryEntry", {"entryId": previous["id"]})
        wait_until(lambda: self.evaluate("window.wasCached"))

    def evaluate(self, expression):
        answer = self._devtools.send("Runtime.evaluate", {"expression": expression, "returnByValue": True})
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")
