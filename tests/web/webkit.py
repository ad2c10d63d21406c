"""WebKitGTK, driven over WebDriver, as Playwright can drive only its own build of WebKit.

A `Tab` has the few methods of Playwright's page that the client's tests need. It has no locators.
"""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import urllib.error
import urllib.request

import pytest

from tests.support import TIMEOUT, wait_until
from tests.web.browsers import installed

# As in Playwright, a function is called and a promise is awaited. JSON keeps the driver's own conversions out of it.
EVALUATE = """
    const value = (%s);
    const result = value instanceof Function ? value(arguments[0]) : value;
    return Promise.resolve(result).then((settled) => JSON.stringify([settled]));
"""

# Run once a page has loaded, so it is only for scripts that a test imports afterwards.
PREPARE = """() => {
    window.errors = [];
    addEventListener("error", (event) => errors.push(event.message));
    addEventListener("unhandledrejection", (event) => errors.push(String(event.reason)));

    const [realNow, realSet, realClear] = [performance.now.bind(performance), setTimeout, clearTimeout];
    const timeouts = new Map();
    const fire = (id) => {
        const timeout = timeouts.get(id);
        clearTimeout(id);
        timeout?.action();
    };
    let ahead = 0;
    performance.now = () => realNow() + ahead;
    window.clearTimeout = (id) => (timeouts.delete(id), realClear(id));
    window.setTimeout = (action, delay = 0) => {
        const id = realSet(() => window.isPaused || fire(id), delay);
        timeouts.set(id, { action, due: performance.now() + delay });
        return id;
    };
    window.runFor = async (milliseconds) => {
        for (const end = ahead + milliseconds; ahead < end; ) {
            ahead = Math.min(ahead + 250, end);
            for (const [id, { due }] of [...timeouts]) if (due <= performance.now()) fire(id);
            await new Promise((resolve) => realSet(resolve));
        }
    };
}"""


class WebDriverError(Exception):
    pass


@contextlib.contextmanager
def launch():
    """WebKitGTK has no headless mode, so it gets a screen of its own."""
    driver, xvfb = installed("WebKitWebDriver"), installed("Xvfb")
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
        _running([xvfb, "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE, text=True) as screen,
    ):
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "DISPLAY": f":{int(screen.stdout.readline())}",
            "NO_AT_BRIDGE": "1",  # there is no desktop to look for
            "WEBKIT_DISABLE_COMPOSITING_MODE": "1",  # nor a GPU
        }
        with socket.create_server(("127.0.0.1", 0)) as spare:  # not `free_port`, which tests count on being closed
            port = spare.getsockname()[1]
        with _running([driver, f"--port={port}"], env=environment):
            wait_until(lambda: _is_listening(port))
            with contextlib.closing(WebKit(port)) as browser:
                yield browser


@contextlib.contextmanager
def _running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def _is_listening(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0


class WebKit:
    """Its first window stays open and unused, as the session would end with the last one."""

    def __init__(self, port):
        self._url = f"http://127.0.0.1:{port}/session"
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        wanted = {"timeouts": {"script": 3_600_000}}  # it runs on the page's `setTimeout`, which tests hurry
        self._url += "/" + self.send("POST", "", capabilities={"alwaysMatch": wanted})["sessionId"]
        self._first = self.send("GET", "/window")
        self.tabs, self.errors = [], []

    def send(self, method, path, **parameters):
        body = json.dumps(parameters).encode() if method == "POST" else None
        request = urllib.request.Request(self._url + path, body, method=method)
        try:
            with self._opener.open(request, timeout=3 * TIMEOUT) as response:
                return json.load(response)["value"]
        except urllib.error.HTTPError as error:
            with error:
                raise WebDriverError(json.load(error)["value"]) from None

    def new_page(self):
        self.send("POST", "/window", handle=self._first)
        return Tab(self, self.send("POST", "/window/new", type="window")["handle"])

    def close_tabs(self):
        """Gives their scripts' errors."""
        for tab in self.tabs.copy():
            tab.close()
        errors, self.errors = self.errors, []
        return errors

    def close(self):
        self.send("DELETE", "")


class Tab:
    def __init__(self, browser, handle):
        self._browser, self._handle, self.clock = browser, handle, Clock(self)
        browser.tabs.append(self)

    def evaluate(self, expression, argument=None):
        return json.loads(self._send("POST", "/execute/sync", script=EVALUATE % expression, args=[argument]))[0]

    def goto(self, url):
        self._navigate("/url", url=url)

    def reload(self):
        self._navigate("/refresh")

    def type(self, selector, keys):
        (element,) = self._send("POST", "/element", using="css selector", value=selector).values()
        self._send("POST", f"/element/{element}/value", text=keys.replace("\n", "\ue007"))

    def duplicate(self):
        before = self._send("GET", "/window/handles")
        self.evaluate("addEventListener('keydown', () => open(location.href), { once: true })")
        self.type("body", "x")  # only a player's own action may open a window
        (handle,) = wait_until(lambda: set(self._send("GET", "/window/handles")) - set(before))
        copy = Tab(self._browser, handle)
        wait_until(lambda: copy.evaluate("location.host && document.readyState === 'complete'"))
        copy.evaluate(PREPARE)
        return copy

    def locator(self, selector):
        pytest.skip("it needs Playwright's locators, which WebKitGTK's driver lacks")

    def close(self):
        self._browser.tabs.remove(self)
        self._collect_errors()
        self._send("DELETE", "/window")

    def _navigate(self, path, **parameters):
        self._collect_errors()
        self._send("POST", path, **parameters)
        self.evaluate(PREPARE)

    def _collect_errors(self):
        self._browser.errors += self.evaluate("window.errors ?? []")

    def _send(self, method, path, **parameters):
        self._browser.send("POST", "/window", handle=self._handle)
        return self._browser.send(method, path, **parameters)


class Clock:
    def __init__(self, tab):
        self._tab = tab

    def run_for(self, milliseconds):
        self._tab.evaluate("runFor", milliseconds)

    def pause_at(self, seconds):
        """Timeouts then fire only in `run_for`."""
        self.run_for(seconds * 1000 - self._tab.evaluate("isPaused = true, Date.now()"))

    def set_system_time(self, seconds):
        """Only `Date.now` is changed."""
        self._tab.evaluate(
            "(time) => { const [now, by] = [Date.now, time - Date.now()]; Date.now = () => now() + by }", seconds * 1000
        )
