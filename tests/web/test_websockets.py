import asyncio
import http.client
import socket

import pytest
from websockets.asyncio.client import connect

from jobserver import Room, Server
from tests.framed import TEXT, PacketClient, WebClient, frame, upgrade_request
from tests.internals import capture_writes, set_limits
from tests.support import ServerProcess, both_loops, metric, serving, until, wait_until


def open_socket(net, **options):
    scheme = "wss" if "ssl" in options else "ws"
    return connect(f"{scheme}://127.0.0.1:{net.server.web_port}", proxy=None, **options)


async def through(websocket, text):
    messages = [await websocket.recv()]
    while text not in str(messages[-1]):
        messages.append(await websocket.recv())
    return messages


class Mirror(Room):
    def on_message(self, session, text):
        self.broadcast(text, sender=session)

    def on_packet(self, session, packet_id, payload):
        self.broadcast_packet(packet_id, payload[::-1])


@pytest.mark.parametrize("secure", [False, True])
async def test_another_librarys_client_plays_beside_a_line_client(tls, secure):
    settings, options = (tls[0], {"ssl": tls[1]}) if secure else ({}, {})
    async with serving(Mirror, web_port=0, **settings) as net, open_socket(net, **options) as ann:
        bob = await net.connect("bob", **options)
        assert await ann.recv() == "* Welcome, guest-1. You are in the lobby; type /help for commands."
        assert "Sec-WebSocket-Extensions" not in ann.response.headers
        for message in ("/name 하늘", "/join r1", ["안녕", "\n하세요"], b"\7\0abc", "/encoding cp949"):
            await ann.send(message)
        assert (await through(ann, "! "))[-3:] == [
            *("<하늘> 안녕 하세요", b"\7\0cba", "! bad_encoding: text on a WebSocket is always UTF-8")
        ]
        assert await bob.chat(1) == ["<하늘> 안녕 하세요"]
        await (await ann.ping())
        await ann.send("/quit")
        assert ([message async for message in ann], ann.close_code) == (["* Bye."], 1000)


async def test_a_silent_peer_is_pinged_and_then_dropped_and_pongs_are_no_activity(monkeypatch):
    set_limits(monkeypatch, ping_sweep_seconds=0.1)
    async with serving(web_port=0, idle_timeout=3) as net, open_socket(net) as alive:
        dead = await asyncio.to_thread(WebClient, net.server.web_port)
        dead.answers_pings = False
        await asyncio.to_thread(dead.rest)
        dead.close()
        assert (dead.pings, dead.close_code) == (1, None)
        assert (await through(alive, "! "))[-1].startswith("! idle_timeout:")


@both_loops
def test_the_limits_the_metrics_and_the_shutdown_cover_the_web_port(loop):
    with ServerProcess("--web-port", 0, "--metrics-port", 0, "--max-sessions", 1, "--loop", loop) as server:
        assert f"Browsers on http://127.0.0.1:{server.web_port}/" in server.banner
        ann = server.open(WebClient)
        ann.ask("hi", "> hi")
        assert server.open(WebClient).rest() == ["! server_full: the server is full; try again later"]
        assert get(server.web_port, "/").status == 200
        counted = ("lines_in_total", 'disconnects_total{reason="server_full"}', 'disconnects_total{reason="dropped"}')
        assert [metric(server.metrics_port, f"jobserver_{name}") for name in counted] == [1, 1, 0]
        server.process.terminate()
        assert (ann.rest(), ann.close_code) == (["* Server is shutting down."], 1001)


async def test_a_flush_is_one_write_of_bytes_that_were_framed_once():
    async with serving(Room, web_port=0) as net, open_socket(net) as ann, open_socket(net) as bob:
        for client in (ann, bob):
            await client.send("/join r1")
            await through(client, "joined r1")
        writes = capture_writes(net.server)
        room = net.server.rooms["r1"]
        room.push(lambda: (room.broadcast("a"), room.broadcast("b")))
        await until(lambda: writes)
        assert writes == [b"\x81\x01a\x81\x01b"] * 2 and writes[0] is writes[1]


@pytest.fixture(scope="module")
def server():
    origins = ("--web-origin", "HTTPS://Game.example.com:443/", "--web-origin", "http://localhost:5173")
    with ServerProcess("--web-port", 0, "--packet-port", 0, "--metrics-port", 0, *origins) as server:
        yield server


@pytest.mark.parametrize(
    ("origin", "host", "status"),
    [
        ("http://localhost:8080", "localhost:8080", 101),
        ("https://192.168.0.7", "192.168.0.7", 101),
        ("http://[::1]:8080", "[::1]:8080", 101),
        ("https://game.example.com", "ws.example.com", 101),
        ("http://localhost:5173", "localhost:8080", 101),
        ("http://localhost:3000", "localhost:8080", 403),
        ("http://rebound.example", "rebound.example", 403),
        ("http://game.example.com", "127.0.0.1", 403),
        ("https://game.example.com.evil.example", "127.0.0.1", 403),
        ("null", "127.0.0.1", 403),
        ("http://[", "[", 403),
    ],
)
def test_which_pages_may_connect(server, origin, host, status):
    assert server.open(WebClient, Origin=origin, Host=host).status == status
    assert status == 101 or "--web-origin" in server.log_text()


async def test_a_star_lets_in_any_origin():
    async with serving(web_port=0, web_origin="*") as net, open_socket(net, origin="https://any.example") as ann:
        assert "Welcome" in await ann.recv()


def get(port, path, method="GET"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
    connection.request(method, path)
    response = connection.getresponse()
    response.body = response.read()
    return response


def test_the_page_and_the_client_are_served_and_nothing_else(server):
    page, script = get(server.web_port, "/?x=1"), get(server.web_port, "/jobserver.js")
    assert (page.status, page.getheader("Content-Type")) == (200, "text/html; charset=utf-8")
    assert (script.getheader("Access-Control-Allow-Origin"), b"export class Client" in script.body) == ("*", True)
    asked = [("/", "HEAD"), ("/../_http.py", "GET"), ("/", "DELETE")]
    assert [get(server.web_port, *each).status for each in asked] == [200, 404, 405]


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"hello\r\n", 400),
        (b"\x16\x03\x01", 400),
        (b"PROXY TCP4 8.8.8.8 10.0.0.1 1 2\r\n", 400),
        (b"POST / HTTP/1.1\r\nContent-Length: 5\r\n\r\n/quit", 400),
        (b"GET / HTTP/1.1\r\n" + b"Cookie: secret\r\n" * 66_000, 431),
        (upgrade_request(Sec_WebSocket_Version=8), 400),
    ],
    ids=["a line", "TLS", "PROXY", "a body", "too large", "an old version"],
)
def test_a_bad_request_is_answered_and_closed(server, request_bytes, status):
    with socket.create_connection(("127.0.0.1", server.web_port), 20) as sock, sock.makefile("rb") as file:
        sock.sendall(request_bytes)
        assert int(file.read().split()[1]) == status
    assert "secret" not in server.log_text()


async def test_a_request_counts_as_a_session_and_has_a_time_limit(monkeypatch):
    set_limits(monkeypatch, handshake_seconds=2)
    async with serving(web_port=0, metrics_port=0, max_sessions=1) as net:
        slow = await net.open(net.server.web_port)
        slow.send("GET / HTTP/1.1")
        await net.until_metric("jobserver_sessions", bool)
        assert (await (await net.open()).line()).startswith("! server_full")
        assert (await slow.rest())[0] == "HTTP/1.1 408 Request Timeout"
        await net.connect()


def test_a_browsers_post_to_the_other_ports_reaches_no_room(server):
    ann, post = server.connect(), b"POST / HTTP/1.1\r\nCookie: secret\r\n\r\n/name mallory\r\n"
    line, packets = server.connect(), server.open(PacketClient, first=post)
    line.socket.sendall(post)
    assert [client.rest()[-1].split(":")[0] for client in (line, packets)] == ["! wrong_protocol"] * 2
    wait_until(lambda: metric(server.metrics_port, 'jobserver_disconnects_total{reason="wrong_protocol"}') == 2)
    ann.send("end")
    assert [told for told in ann.through("> end")[:-1] if not told.endswith(("joined.", "left."))] == []


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"web_origin": "example.com"}, "must be like https://game.example.com"),
        ({"web_origin": "https://example.com/play"}, "must be like"),
        ({"trusted_proxy": "10.0.0.1/8"}, "has host bits set"),
        ({"proxy_protocol": True}, "needs --trusted-proxy"),
        ({"require_login": True}, "needs --authenticate"),
        ({"authenticate": "accounts"}, "write it as module:function"),
        ({"authenticate": "os:sep"}, "not a function"),
    ],
)
def test_a_bad_setting_is_named(settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        Server(**settings)


async def test_a_header_that_claims_far_too_much_closes_the_connection_at_once():
    async with serving(web_port=0) as net:
        ann = await asyncio.to_thread(WebClient, net.server.web_port)
        ann.socket.sendall(frame(TEXT, length=2**30))
        await asyncio.to_thread(ann.rest)
        ann.close()
    assert (ann.close_code, ann.pings) == (1009, 0)
