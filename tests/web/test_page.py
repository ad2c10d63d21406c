"""The bundled page: its lines, its connection, and who is playing."""

import socket

import pytest
from playwright.sync_api import expect

from tests.sessions.returning.stage import FLAGS
from tests.support import ServerProcess
from tests.web.playing import PHONE, box, button, lines, say, shows


def test_text_from_others_stays_text(serve, new_page):
    server, wifi = serve()
    page, markup = new_page(wifi.port), '<img src=x onerror="alert(1)"><b>&amp;</b>'
    shows(page, "Welcome")
    server.connect("bob").send(markup, "* You joined r9.", "! kicked: no", "x" * 3000)
    shows(page, "xxx")
    for _ in range(2):
        shows(page, "xxx")
        assert f"bob {markup}" in lines(page) and page.locator("#log img, #log b").count() == 0
        expect(page.get_by_role("banner")).to_contain_text("in lobby")
        assert page.evaluate("scroller.scrollWidth === scroller.clientWidth")
        page.reload()


def test_history_and_a_scrollback_that_holds_still_while_it_is_read(serve, new_page):
    server, wifi = serve(*FLAGS)
    page = new_page(wifi.port)
    for line in ("/login 7:secret", "/join r1", "do me.send('\\n'.join(map(str, range(1500))))"):
        say(page, line)
    expect(page.get_by_text("1499", exact=True)).to_be_in_viewport()
    assert len(lines(page)) == 1000
    say(page, "do [room.timer.after(n / 100, me.send, f'tick {n}\\n' * 5 + f'tock {n}') for n in range(100)]")
    expect(page.get_by_text("tock 99")).to_be_in_viewport()

    box(page).fill("draft")
    for key, text in [*[("ArrowUp", "do ")] * 2, *[("ArrowUp", "/join")] * 2, *[("ArrowDown", "d")] * 3]:
        box(page).press(key)
        assert box(page).input_value().startswith(text)
    assert box(page).input_value() == "draft"

    page.evaluate("scroller.scrollTop -= 2000")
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
        shows(page, "login_required")


def test_a_typed_login_survives_a_reload_and_its_scrollback_is_shown_to_nobody_else(serve, new_page):
    _, wifi = serve(*FLAGS)
    page = new_page(wifi.port)

    def play_as(user):
        say(page, f"/login {user}:secret"), say(page, "/join r1"), say(page, f"role of {user}")
        shows(page, f"echo role of {user}")

    def remembered():
        box(page).press("ArrowUp")
        return str([lines(page), box(page).input_value()])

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


def test_it_follows_the_newest_line_when_the_page_changes_shape(serve, new_page):
    page = new_page(serve()[1].port, **PHONE)
    for number in range(3):
        say(page, "/help"), say(page, "/help"), say(page, f"/join arena:pit{number}")
        expect(page.get_by_role("log").get_by_text("The match starts in")).to_have_count(number + 1)
        expect(button(page, "Hit")).to_be_visible()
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
    assert [sum(text in line for line in lines(page)) for text in ("anyone?", "not sent", "no /login")] == [1, 1, 1]


@pytest.fixture
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield unheard.getsockname()[1]


def test_a_line_typed_while_offline_shows_once(serve, new_page, closed_port):
    server, wifi = serve()
    page = new_page(wifi.port)
    shows(page, "Welcome")
    wifi.target = closed_port
    wifi.hang_up()
    expect(page.get_by_role("status")).to_have_text("Reconnecting")
    say(page, "anyone?"), say(page, "/whoami")
    assert lines(page)[-2:] == ["anyone? waiting", "/whoami waiting"]
    wifi.target = server.web_port
    expect(page.get_by_role("status")).to_have_text("Connected")
    say(page, "the end"), shows(page, "the end")
    assert [str(lines(page)).count(text) for text in ("anyone?", "/whoami", "waiting")] == [1, 1, 0]


def test_a_login_by_cookie_is_asked_for_and_its_lines_are_shown_to_nobody_else(serve, new_page):
    page = new_page(serve("--identify", "tests.asgi.site:identify", "--require-login")[1].port)
    shows(page, "Log in on this site first.")
    page.evaluate("document.cookie = 'user=ann'")
    button(page, "Connect again").click()
    expect(button(page, "Quick match")).to_be_visible()
    expect(page.get_by_role("banner").get_by_role("button")).to_have_count(0)
    say(page, "/whoami"), shows(page, "You are ann")
    page.reload()
    shows(page, "You are ann")
    page.evaluate("document.cookie = 'user=bob'")
    page.reload()
    expect(page.get_by_role("banner")).to_contain_text("bob in lobby")
    assert "You are ann" not in str(lines(page))
