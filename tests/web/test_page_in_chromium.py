"""What of the bundled page only Chromium's own protocol can drive: an input method, and the cache of pages."""

import pytest
from playwright.sync_api import expect

from tests.sessions.returning.stage import FLAGS
from tests.support import wait_until
from tests.web.playing import box, say, shows
from tests.web.tabs import CachedPage


@pytest.fixture(autouse=True)
def only_chromium(browser):
    if browser.browser_type.name != "chromium":
        pytest.skip("this needs Chromium's DevTools protocol")


@pytest.mark.parametrize("second_enter", [True, False], ids=["after the commit", "during the composition"])
def test_enter_during_korean_composition_sends_once(serve, new_page, second_enter):
    server, wifi = serve()
    page, bob = new_page(wifi.port), server.connect()
    devtools = page.context.new_cdp_session(page)
    shows(page, "Welcome")
    box(page).fill("안")
    devtools.send("Input.imeSetComposition", {"text": "녕", "selectionStart": 1, "selectionEnd": 1})
    if second_enter:
        devtools.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
        devtools.send("Input.insertText", {"text": "녕"})
    page.keyboard.press("Enter")
    expect(box(page)).to_have_value("")
    say(page, "end")
    assert [line.split()[1] for line in bob.chat(2)] == ["안녕", "end"]


def test_back_from_the_browsers_cache_it_shows_what_the_next_page_heard(serve, new_page):
    page = new_page(serve(*FLAGS)[1].port)
    say(page, "/login 7:secret"), say(page, "/join r1"), shows(page, "You joined r1")
    cached = CachedPage(page)
    page.goto(f"{page.url}?again")
    say(page, "meanwhile"), shows(page, "again 1")
    cached.go_back_to_it()
    cached.evaluate("input.value = 'back', form.requestSubmit()")
    wait_until(lambda: "again 2" in cached.evaluate("log.textContent"))
    assert [cached.evaluate("log.textContent").count(text) for text in ("echo meanwhile", "echo back")] == [1, 1]


def test_going_back_after_a_logout_does_not_log_in_again(serve, new_page):
    page = new_page(serve(*FLAGS)[1].port)
    say(page, "/login 7:secret"), shows(page, "Logged in as user7")
    cached = CachedPage(page)
    page.goto(f"{page.url}?again")
    say(page, "/quit"), shows(page, "Bye")
    cached.go_back_to_it()
    wait_until(lambda: "Your session had ended" in cached.evaluate("log.textContent"))
    cached.evaluate("input.value = '/whoami', form.requestSubmit()")
    wait_until(lambda: "You are guest" in cached.evaluate("log.textContent"))
    assert "user7" not in cached.evaluate("document.body.textContent")
