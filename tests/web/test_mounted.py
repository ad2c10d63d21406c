"""The JavaScript client on a site that has mounted the server, and logs its users in by a cookie."""

import pytest

from tests.asgi.hosts import Site, both_hosts
from tests.support import wait_until
from tests.web.wifi import Wifi

CONNECT = """async (url) => {
    const { Client } = await import(url);
    Object.assign(window, { client: new Client(), statuses: [], lines: [] });
    client.addEventListener("status", ({ detail }) => statuses.push(detail));
    client.addEventListener("status", () => (window.nameAtStatus = client.me?.name));
    client.addEventListener("line", ({ detail }) => lines.push(detail));
    window.joined = client.join("stage:r").then(() => client.me.user_id, (error) => error.code);
}"""


@pytest.fixture(scope="module")
def site(host, tmp_path_factory):
    with Site(host, tmp_path_factory.mktemp("site")) as site:
        yield site


def connect(page, user=None, script="/play/jobserver.js"):
    """After a reload, as the user whose cookie the site has now set."""
    if user is not None:
        page.evaluate("(user) => { document.cookie = `user=${user}; path=/` }", user)
    page.reload()
    page.evaluate(CONNECT, script)


@both_hosts
def test_a_cookie_logs_in_and_resumes_and_another_users_gets_its_own_session(site, new_page, stack, browser):
    ann, bob = (f"{name}-{browser.browser_type.name}" for name in ("ann", "bob"))
    stack.callback((wifi := Wifi(site.port)).close)
    page = new_page(wifi.port)
    connect(page)
    assert page.evaluate("joined") is None

    connect(page, ann)
    assert page.evaluate("async () => [await joined, statuses]") == [f"id-{ann}", ["connected"]]
    wifi.hang_up()
    page.evaluate("client.send('meanwhile')")
    page.wait_for_function("lines.some((line) => line.endsWith('meanwhile'))")
    assert page.evaluate("statuses") == ["connected", "reconnecting", "resumed"]

    connect(page)
    assert page.evaluate("async () => [await joined, statuses]") == [f"id-{ann}", ["resumed"]]
    assert page.evaluate("nameAtStatus") == ann
    connect(page, bob)
    assert page.evaluate("async () => [await joined, statuses]") == [f"id-{bob}", ["connected"]]
    connect(page, "")
    assert page.evaluate("async () => [await joined, statuses]") == [None, ["connected"]]


@pytest.mark.parametrize("host", ["uvicorn"], scope="module")
def test_a_page_of_a_foreign_origin_gets_nothing_with_a_users_cookie(site, new_page, stack):
    """Another port is another origin, and gets the same cookies."""
    stack.callback((elsewhere := Wifi(site.port)).close)
    page, refused = new_page(elsewhere.port), site.disconnects("bad_origin")
    connect(page, "victim", f"{site.url}/play/jobserver.js")
    page.wait_for_function("statuses.length")
    assert page.evaluate("[statuses, lines, client.me]") == [["reconnecting"], [], None]
    assert site.disconnects("bad_origin") > refused


def test_a_refused_client_is_closed_and_can_tell_why(new_page, tmp_path):
    with Site("uvicorn", tmp_path, require_login=1) as site:
        connect(page := new_page(site.port))
        assert page.evaluate("async () => [await joined, statuses, client.closeReason]") == [
            *("unavailable", ["closed"], "login_required")
        ]


@pytest.mark.parametrize("user", ["", "ann"])
def test_a_new_pages_first_move_works_though_the_tabs_last_session_has_ended(new_page, tmp_path, user):
    with Site("uvicorn", tmp_path, resume_timeout=0) as site:
        connect(page := new_page(site.port), user)
        user_id = page.evaluate("joined")
        page.reload()
        wait_until((tmp_path / "departures.txt").exists)
        page.evaluate(CONNECT, "/play/jobserver.js")
        assert page.evaluate("async () => [await joined, statuses, client.room]") == [user_id, ["reset"], "stage:r"]


@pytest.mark.parametrize("host", ["uvicorn"], scope="module")
def test_an_old_guest_tab_that_reconnects_leaves_the_users_session_alone(site, new_page, stack, browser):
    cy = f"cy-{browser.browser_type.name}"
    stack.callback((wifi := Wifi(site.port)).close)
    connect(page := new_page(wifi.port))
    assert page.evaluate("joined") is None
    page.evaluate("(user) => { document.cookie = `user=${user}; path=/` }", cy)
    (playing := site.open(cy)).through("joined")
    wifi.hang_up()
    page.wait_for_function("client.closeReason === 'replaced'")
    assert playing.ask("/whoami", "You are", "! ").startswith(f"* You are {cy}#")
