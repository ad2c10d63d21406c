"""The page to play on, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.returning.stage import FLAGS
from tests.support import ServerProcess

PHONE = {"viewport": {"width": 320, "height": 600}, "is_mobile": True, "has_touch": True}


def say(page, line):
    page.get_by_role("textbox").fill(line)
    page.keyboard.press("Enter")


def shows(page, text):
    expect(page.get_by_role("log")).to_contain_text(text)


def lines(page):
    return page.locator("#log p").all_text_contents()


def test_buttons_take_a_newcomer_into_a_match_with_a_telnet_player_and_a_reload_keeps_the_seat(serve, new_page):
    server, wifi = serve()
    page, bob = new_page(wifi.port, **PHONE), server.connect("bob")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.get_by_role("button", name="Choose a name").tap()
    page.keyboard.insert_text("하늘"), page.keyboard.press("Enter")
    page.get_by_role("button", name="Quick match").first.tap()
    shows(page, "You joined match-")
    bob.send("/match")
    shows(page, "bob enters the arena")
    page.reload()
    expect(page.get_by_role("banner")).to_contain_text("하늘 in a match Connected")
    shows(page, "Fight!")
    page.get_by_role("button", name="Hit").tap()
    assert [line for line in bob.through("하늘 hits Ogre") if "leaves" in line] == []
    assert [sum(text in line for line in lines(page)) for text in ("bob enters", "starts in 3")] == [1, 1]
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert {url.split("/")[2] for url in requests} == {f"127.0.0.1:{wifi.port}"}
    page.get_by_role("button", name="Leave").tap()
    expect(page.get_by_role("button", name="Rooms")).to_be_visible()


@pytest.mark.parametrize("second_enter", [True, False], ids=["after the commit", "during the composition"])
def test_enter_during_korean_composition_sends_once(serve, new_page, second_enter):
    server, wifi = serve()
    page, bob = new_page(wifi.port), server.connect()
    devtools = page.context.new_cdp_session(page)
    page.get_by_role("textbox").fill("안")
    devtools.send("Input.imeSetComposition", {"text": "녕", "selectionStart": 1, "selectionEnd": 1})
    if second_enter:
        devtools.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
        devtools.send("Input.insertText", {"text": "녕"})
    page.keyboard.press("Enter")
    expect(page.get_by_role("textbox")).to_have_value("")
    say(page, "end")
    assert [line.split()[1] for line in bob.chat(2)] == ["안녕", "end"]


def test_text_from_others_stays_text(serve, new_page):
    server, wifi = serve()
    page, markup = new_page(wifi.port), '<img src=x onerror="alert(1)"><b>&amp;</b>'
    shows(page, "Welcome")
    server.connect("bob").send(markup, "* You joined r9.", "! kicked: no", "x" * 3000)
    shows(page, "xxx")
    for _ in range(2):
        assert f"bob {markup}" in lines(page) and page.locator("#log img, #log b").count() == 0
        expect(page.get_by_role("banner")).to_contain_text("in lobby Connected")
        assert page.evaluate("scroller.scrollWidth === scroller.clientWidth")
        page.reload()


def test_history_and_a_scrollback_that_holds_still_while_it_is_read(serve, new_page):
    server, wifi = serve(*FLAGS)
    page, box = (page := new_page(wifi.port)), page.get_by_role("textbox")
    for line in ("/login 7:secret", "/join r1", "do me.send('\\n'.join(map(str, range(1500))))"):
        say(page, line)
    expect(page.get_by_text("1499", exact=True)).to_be_in_viewport()
    assert len(lines(page)) == 1000
    say(page, "do [room.timer.after(n / 100, me.send, f'tick {n}\\n' * 5 + f'tock {n}') for n in range(100)]")
    expect(page.get_by_text("tock 99")).to_be_in_viewport()

    box.fill("draft")
    for key, text in [*[("ArrowUp", "do ")] * 2, *[("ArrowUp", "/join")] * 2, *[("ArrowDown", "d")] * 3]:
        box.press(key)
        assert box.input_value().startswith(text)
    assert box.input_value() == "draft"

    page.mouse.move(300, 300), page.mouse.wheel(0, -2000)
    expect(page.get_by_text("tock 99")).not_to_be_in_viewport()
    server.connect(room="r1").send("do room.broadcast('news')")
    page.get_by_role("button", name="New lines").click()
    expect(page.get_by_text("news")).to_be_in_viewport()
    page.reload()
    assert "secret" not in page.evaluate("JSON.stringify(sessionStorage)")


def test_the_status_follows_the_connection_and_a_login_outlives_a_restart(serve, new_page):
    server, wifi = serve(*FLAGS, "--require-login")
    page, status = (page := new_page(wifi.port)), page.get_by_role("status")
    page.get_by_role("button", name="Log in").click()
    page.keyboard.insert_text("7:secret"), page.keyboard.press("Enter")
    shows(page, "Logged in as user7")
    server.process.kill()
    expect(status).to_have_text("Reconnecting")
    with ServerProcess(*FLAGS, "--require-login") as new:
        wifi.target = new.web_port
        expect(page.get_by_text("Logged in as user7")).to_have_count(2)
        new.connect().send("/login 7:secret")
        expect(status).to_have_text("Closed")
        page.get_by_role("button", name="Connect again").click()
        expect(page.get_by_text("Logged in as user7")).to_have_count(3)
        assert "secret" not in "".join(lines(page))
        say(page, "/quit")
        page.get_by_role("button", name="Connect again").click()
        say(page, "/whoami")
        shows(page, "! login_required")


def test_it_follows_the_newest_line_when_the_page_changes_shape(serve, new_page):
    page = new_page(serve()[1].port, **PHONE)
    for number in range(6):
        say(page, "/help"), say(page, "/help"), say(page, f"/join arena:pit{number}")
        expect(page.get_by_text("The match starts in 5.")).to_have_count(number + 1)
        expect(page.locator("#log p").last).to_be_in_viewport()
        say(page, "/leave")


def test_after_a_restart_it_takes_its_name_again_and_says_what_was_not_sent(serve, new_page):
    server, wifi = serve()
    page = new_page(wifi.port)
    say(page, "/login x"), say(page, "/name 하늘")
    shows(page, "You are now 하늘")
    server.process.kill()
    expect(page.get_by_role("status")).to_have_text("Reconnecting")
    say(page, "anyone?")
    wifi.target = serve()[0].web_port
    expect(page.get_by_text("You are now 하늘")).to_have_count(2)
    assert [sum(text in line for line in lines(page)) for text in ("anyone?", "not sent", "no logins")] == [1, 1, 1]


def test_it_has_a_dark_side(serve, new_page):
    port = serve()[1].port
    colour = "getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)"
    light, dark = (new_page(port, color_scheme=scheme).evaluate(colour) for scheme in ("light", "dark"))
    assert min(light) > 200 > 50 > max(dark)
