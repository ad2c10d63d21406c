"""jobserver.js, in Chromium."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.returning.stage import FLAGS, value
from tests.support import ROOT, ServerProcess, wait_until

BEGIN = """async ([port, credential]) => {
    const { Client } = await import(`http://127.0.0.1:${port}/jobserver.js`);
    window.client = new Client(`ws://127.0.0.1:${port}`, { credential: eval(credential) });
    window.seen = { line: [], packet: [], status: [] };
    for (const type in seen) client.addEventListener(type, ({ detail }) => seen[type].push(detail));
}"""


class Game:
    def __init__(self, page, port, credential="undefined"):
        self.page, self.run = page, page.evaluate
        self.run(BEGIN, [port, credential])

    def send(self, *lines):
        self.run("lines => lines.forEach(line => client.send(line))", list(lines))

    def lines_through(self, text):
        wait_until(lambda: any(text in line for line in self.run("seen.line")))
        return self.run("seen.line.splice(0)")

    def statuses_through(self, last, hurry=False):
        wait_until(lambda: (hurry and self.page.clock.run_for(500)) or self.run("seen.status.at(-1)") == last)
        return self.run("seen.status.splice(0)")


@pytest.fixture
def new_game(new_page):
    return lambda port, credential="undefined": Game(new_page(port, "/nothing"), port, credential)


def seated(game):
    game.send("/join r1")
    game.lines_through("You joined r1")
    assert game.statuses_through("connected") == ["connected"]
    return game


def test_a_page_of_another_origin_imports_it_logs_in_and_sends_lines_and_packets(serve, new_page):
    server, elsewhere = serve(*FLAGS, "--web-origin", "*", "--require-login")
    game = Game(new_page(elsewhere.port, "/nothing"), server.web_port, "async () => '7:secret'")
    game.send("/join r1", "안녕")
    game.run("client.sendPacket(0x1234, new Uint8Array([9, 1, 2]).subarray(1)), client.send('end')")
    assert game.lines_through("echo end")[1:5] == [
        *("* Logged in as user7.", "* You joined lobby.", "* You joined r1.", "echo 안녕")
    ]
    assert game.run("seen.packet.map(({ id, payload }) => [id, ...payload])") == [[0x1235, 1, 2, 1, 2]]
    for mistake in ("send(7)", "send('/resume')", "sendPacket(2, new ArrayBuffer(0))", "sendPacket(7, 'text')"):
        assert game.run(f"() => {{ try {{ client.{mistake} }} catch (error) {{ return error.name }} }}")
    bob = server.connect()
    bob.send("/login 8:secret", "/join r1")
    game.run("client.close()")
    assert game.statuses_through("closed") == ["connected", "closed"]
    wait_until(lambda: "quit" in value(bob, "room.events"))


def test_it_notices_a_dead_link_and_nothing_is_lost_or_repeated(serve, new_game):
    server, wifi = serve(*FLAGS)
    game, bob = seated(new_game(wifi.port)), server.connect(room="r1")
    game.send("before")
    game.lines_through("again 1")
    game.page.clock.run_for(4000)  # for a ping, whose answer is counted and not shown
    wifi.fail()
    game.send("into the void")
    bob.ask("do room.broadcast('missed')", "missed")
    assert game.statuses_through("reconnecting", hurry=True) == ["reconnecting"]
    game.send("queued")
    wifi.mend()
    assert game.statuses_through("resumed", hurry=True) == ["resumed"]
    assert game.lines_through("again 3") == ["missed", "echo into the void", "again 2", "echo queued", "again 3"]


def test_a_stream_in_both_directions_survives_many_cuts(serve, new_game):
    _, wifi = serve(*FLAGS)
    game = seated(new_game(wifi.port))
    game.run("window.sent = 0, window.sender = setInterval(() => client.send(`${++sent}`), 5)")
    for _ in range(5):
        wifi.hang_up()
        game.statuses_through("resumed", hurry=True)
    sent = game.run("clearInterval(sender), sent")
    expected = [line for number in range(1, sent + 1) for line in (f"echo {number}", f"again {number}")]
    assert game.lines_through(f"again {sent}") == expected


def test_a_reload_resumes_with_what_was_still_unsent(serve, new_game):
    server, wifi = serve(*FLAGS)
    game = seated(new_game(wifi.port))
    wifi.fail(), wifi.mend()
    game.send("last words")
    game.run("client.sendPacket(7, new Uint8Array([200]))")
    wifi.hang_up(), game.page.reload()
    again = Game(game.page, wifi.port)
    assert again.statuses_through("resumed") == ["resumed"]
    again.send("end"), again.lines_through("echo end")
    assert value(server.connect(room="r1"), "room.heard") == ["last words", (7, b"\xc8"), "end"]


def test_a_reload_with_another_credential_is_another_user_and_none_is_stored(serve, new_game):
    _, wifi = serve(*FLAGS)
    game = seated(new_game(wifi.port, "'7:secret'"))
    game.send("/login 9:secret"), game.page.reload()
    assert "secret" not in game.run("JSON.stringify(sessionStorage)")
    other = Game(game.page, wifi.port, "'8:secret'")
    assert (other.statuses_through("connected"), other.lines_through("Logged in")[1]) == (
        ["connected"],
        "* Logged in as user8.",
    )


def test_a_drop_just_after_a_mistyped_login_is_only_a_drop(serve, new_game):
    _, wifi = serve(*FLAGS)
    game = seated(new_game(wifi.port))
    game.send("/login 7:wrong"), game.lines_through("! login_failed"), wifi.hang_up()
    assert game.statuses_through("resumed") == ["reconnecting", "resumed"]


def test_after_a_restart_it_logs_in_again_and_drops_its_queue(serve, new_game):
    server, wifi = serve(*FLAGS)
    game = seated(new_game(wifi.port, "() => `${window.logins = (window.logins ?? 0) + 1}:secret`"))
    server.process.terminate()
    game.statuses_through("reconnecting")
    game.send("/join stale")
    with ServerProcess(*FLAGS) as new:
        wifi.target = new.web_port
        assert game.statuses_through("reset", hurry=True) == ["reset"]
        game.send("/ping")
        logged_in = f"* Logged in as user{game.run('logins')}."
        assert game.run("logins") > 1
        assert [line for line in game.lines_through("pong") if "guest-" not in line][-3:] == [
            logged_in,
            "* You joined lobby.",
            "* pong",
        ]


def test_it_stays_closed_after_a_kick_a_takeover_a_quit_or_a_failed_login(serve, new_game):
    server, wifi = serve(*FLAGS)
    kicked, replaced, quitter = (seated(new_game(wifi.port, f"'{user}:secret'")) for user in range(3))
    kicked.send("do me.kick('one\\ntwo')"), server.connect().send("/login 1:secret"), quitter.send("/quit")
    refused = new_game(wifi.port, "'3:wrong'")
    for game, last in ((kicked, "two"), (replaced, "! replaced"), (quitter, "Bye"), (refused, "! login_failed")):
        assert game.statuses_through("closed") == ["closed"]
        game.page.clock.run_for(60_000)
        assert (last in game.lines_through(last)[-1], game.run("seen.status")) == (True, [])


def test_it_waits_for_a_place_on_a_full_server(serve, new_game):
    server, wifi = serve(*FLAGS, "--max-sessions", 1)
    bob, game = server.connect(), new_game(wifi.port)
    game.lines_through("! server_full")
    bob.ask("/quit", "Bye")
    assert game.statuses_through("connected", hurry=True) == ["reconnecting", "connected"]


def test_the_page_in_the_docs_gets_into_a_match_and_keeps_its_seat(serve, new_page, stack, tmp_path):
    site = stack.enter_context(
        ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    )
    threading.Thread(target=site.serve_forever, daemon=True).start()
    stack.callback(site.shutdown)
    server, _ = serve("--web-origin", f"http://127.0.0.1:{site.server_port}")
    source = (ROOT / "docs/browsers.md").read_text().split("```html")[1].split("```")[0]
    (tmp_path / "index.html").write_text(source.replace("localhost:8080", f"127.0.0.1:{server.web_port}"))
    page = new_page(site.server_port)
    expect(page.locator("#log")).to_contain_text("You joined match-")
    page.reload()
    expect(page.locator("#link")).to_have_text("resumed")
