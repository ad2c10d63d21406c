"""The page to play on, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.sessions.returning.stage import FLAGS
from tests.support import ServerProcess, wait_until
from tests.web.tabs import CachedPage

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


def test_a_typed_login_survives_a_reload_and_its_scrollback_is_shown_to_nobody_else(serve, new_page):
    _, wifi = serve(*FLAGS)
    page, box = (page := new_page(wifi.port)), page.get_by_role("textbox")

    def play_as(user):
        say(page, f"/login {user}:secret"), say(page, "/join r1"), say(page, f"role of {user}")
        shows(page, f"echo role of {user}")

    def remembered():
        box.press("ArrowUp")
        return str([lines(page), box.input_value()])

    play_as(7)
    page.reload()
    say(page, "/whoami")
    shows(page, "You are user7"), shows(page, "role of 7")
    say(page, "/quit")
    page.get_by_role("button", name="Connect again").click()
    expect(page.get_by_role("status")).to_have_text("Connected")
    assert "role of" not in remembered() and "/quit" not in remembered()

    play_as(8)
    wifi.target = serve(*FLAGS)[0].web_port
    page.reload()
    shows(page, "Your session had ended")
    assert "role of" not in remembered()


def test_a_login_from_an_input_method_is_neither_shown_nor_stored(serve, new_page):
    page = new_page(serve(*FLAGS)[1].port)
    shows(page, "Welcome")
    page.evaluate("void (WebSocket.prototype.send = () => {})")  # so that they stay unconfirmed, and are stored
    for command in ("\uff0flogin ", "\uff0f\uff4c\uff4f\uff47\uff49\uff4e\u3000", "\u30fblogin ", "\u3001login "):
        say(page, f"{command}7:secret")
    assert lines(page).count("/login ••••") == 4
    page.goto(f"{page.url}nothing")
    assert "secret" not in page.evaluate("JSON.stringify(sessionStorage)")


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
