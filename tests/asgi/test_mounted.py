"""`server.asgi` under real hosts."""

import asyncio
import contextlib
import sys
import threading

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from starlette.testclient import WebSocketDenialResponse

from jobserver import Server
from jobserver.client import Client
from tests.asgi.hosts import SITE, Site, both_hosts
from tests.framed import TEXT, frame
from tests.support import http_get, wait_until
from tests.views.json_client import JsonClient


@pytest.fixture(scope="module")
def site(host, tmp_path_factory):
    with Site(host, tmp_path_factory.mktemp("site"), trusted_proxy="127.0.0.1", max_per_address=1) as site:
        yield site
        assert "Traceback" not in site.log_text()


@both_hosts
def test_the_files_are_served_under_the_prefix(site):
    assert http_get(site.port, "/play")[1] == http_get(site.port, "/play/?x=1")[1] != http_get(site.port, "/")[1]
    assert "export class Client" in http_get(site.port, "/play/jobserver.js")[1]
    asked = [("/play/", "HEAD"), ("/play/../_asgi.py", "GET"), ("/play/", "DELETE")]
    assert [http_get(site.port, *each)[0] for each in asked] == [200, 404, 405]


@both_hosts
def test_lines_and_packets_go_both_ways_and_a_quit_closes(site):
    ann = site.open()
    assert ann.message().startswith("* Welcome, guest-")
    ann.send("/join lines", "", "안녕", (7, b"abc"), "x" * 5000, "/quit")
    *_, said, packet, refusal, bye = ann.rest()
    assert (said.split()[1], packet, refusal[:15], bye) == ("안녕", (7, b"cba"), "! line_too_long", "* Bye.")
    assert (ann.close_code, ann.close_reason) == (1000, "quit")


@both_hosts
def test_a_message_far_over_the_limit_closes_the_connection(site):
    ann = site.open()
    ann.socket.sendall(frame(TEXT, length=2**21, mask=bytes(4)) + b"x" * 2**21)
    ann.rest()
    assert ann.close_code == 1009


@both_hosts
def test_what_was_sent_just_before_a_close_still_runs(site):
    ann, bob = site.open(), site.open()
    for client in (ann, bob):
        client.ask("/join last", "You joined")
    ann.send(*[f"{number}" for number in range(50)])
    ann.socket.shutdown(1)
    assert [line.split()[1] for line in bob.through("> 49")] == [f"{number}" for number in range(50)]


@both_hosts
def test_a_resume_loses_nothing(site):
    ann, bob = site.open("ann"), site.open("bob")
    for client in (ann, bob):
        client.ask("/join resumed", "You joined")
    ann.get_token().reset()
    bob.through("ann lost")
    bob.ask("meanwhile", "meanwhile")
    again = site.open("ann")
    assert (again.resume(ann), again.message()) == ("* Resumed 0", "<bob> meanwhile")


@both_hosts
def test_the_address_limit_counts_whom_a_trusted_proxy_names(site):
    first = site.open_json(room="far", X_Forwarded_For="8.8.8.8")
    assert first.do("me.address") == "8.8.8.8"
    second = site.open(X_Forwarded_For="8.8.8.8")
    second.send("/join far")
    assert second.rest()[-1].startswith("! server_full: too many sessions come from your address")


@both_hosts
def test_a_requests_variables_reach_identify_and_no_room(site):
    assert site.open_json("cy", "vars").do("[me.data['tenant'], me.data['scope'], TENANT.get()]") == [
        *("acme", "websocket", None)
    ]


@both_hosts
def test_a_slow_reader_is_cut_off_and_holds_up_nobody(site):
    slow, ann = site.open_slow(), site.open_json(room="loud")
    slow.ask("/join loud", "You joined")
    for _ in range(200):  # 100 MB, if nothing stopped it
        ann.do("room.broadcast('x' * 500_000, skip=me)")
        if site.disconnects("backlog"):
            break
    assert (site.disconnects("backlog"), ann.do("len(room.sessions)")) == (1, 1)


@both_hosts
def test_a_slow_reader_of_views_gets_the_present(site):
    slow, ann = JsonClient(site.open_slow()), site.open_json(room="busy")
    slow.ask("join", room="busy")
    for number in range(100):  # more than the kernel and the backlog take together
        ann.do(f"setattr(room, 'blob', '{number:4}' * 50_000)")
        ann.heard = b""
        slow.framed.send("")  # it is alive
    patches = 0
    while slow.next("patch", "stale")["type"] == "patch":
        patches, slow.heard = patches + 1, b""
        slow.framed.send("")
    assert patches < 90
    slow.send(type="sync")
    assert slow.next("room")["views"] == {"size": "  99" * 50_000}


@both_hosts
def test_a_flood_is_slowed_and_waits_outside_the_server(site):
    flooder, ann, sent = site.open(), site.open_json(room="quiet"), []
    flooder.ask("/join flooded", "You joined")
    flooder.socket.settimeout(1)
    batch = frame(TEXT, b"x" * 1000) * 100

    def flood():
        with contextlib.suppress(TimeoutError):
            while len(sent) < 1000:
                sent.append(flooder.socket.sendall(batch))

    (thread := threading.Thread(target=flood)).start()
    assert [ann.do(f"{number}") for number in range(10)] == list(range(10))
    thread.join()
    assert len(sent) < 300  # of 100 KB: the rest didn't fit in the kernel's buffers
    flooder.socket.settimeout(20)
    assert flooder.through("! ")[-1].startswith("! too_fast")


@both_hosts
def test_a_silent_client_is_dropped_and_one_that_answers_is_not(site):
    async def watch():
        async with Client(f"{site.url}/play/", headers={"Cookie": "user=alive"}) as alive:
            await alive.join("watchful")
            dead = await asyncio.to_thread(site.open_json, "dead", "watchful")
            line = await anext(line async for line in alive.lines() if "lost" in line)
            assert (line, dead.next("ping")) == ("dead lost", {"type": "ping"})

    asyncio.run(watch())


@both_hosts
def test_a_shutdown_closes_rooms_in_order_and_players_are_put_back(host, tmp_path):
    if host == "hypercorn" and sys.version_info >= (3, 12):
        pytest.skip("there, Hypercorn ends the lifespan only once every connection has gone")
    with Site(host, tmp_path) as site:
        ann, guest = site.open_json("ann", "diary:d"), site.open_json(room="stage:s")
        ann.ask("call", name="write", args={"text": "dear diary"})
        site.stop()
        guest.framed.rest()
        assert (tmp_path / "departures.txt").read_text() == "guest-2 closed\n"
        assert "jobserver/" not in site.log_text() and "timed out" not in site.log_text()
    with Site(host, tmp_path, f"{SITE}:routed_by_hand") as site:
        room = site.open_json("ann").next("room")
        assert (room["room"], room["views"]) == ("diary:d", {"text": "dear diary"})
        site.stop()
        assert "jobserver/" not in site.log_text()


def test_a_server_that_cannot_start_stops_its_host(tmp_path):
    with pytest.raises(AssertionError, match="record must be a folder"):
        Site("uvicorn", tmp_path, f"{SITE}:routed_by_hand", record=__file__)


def test_a_server_that_stops_before_its_host_says_goodbye():
    server, app = Server(port=None), FastAPI()
    app.mount("/play", server.asgi)
    with TestClient(app) as http:
        for _ in range(2):
            http.portal.call(server.__aenter__)
            with http.websocket_connect("/play/") as ann:
                assert ann.receive_text().startswith("* Welcome")
                http.portal.call(server.__aexit__)
                assert (ann.receive_text(), ann.receive()["code"]) == ("* Server is shutting down.", 1001)


def test_a_server_that_was_never_entered_says_so(logs):
    app = FastAPI()
    app.mount("/play", Server(port=None).asgi)
    with TestClient(app) as http:
        assert http.get("/play/").status_code == 503
        with pytest.raises(WebSocketDenialResponse), http.websocket_connect("/play/"):
            pass
    assert "enter it in the app's lifespan" in logs[0]["event"]


@both_hosts
def test_connections_that_have_gone_leave_nothing_behind(site):
    ann = site.open_json(room="count")
    count = "len(__import__('asyncio').all_tasks())"
    before = ann.do(count)
    for number in range(20):
        guest = site.open()
        guest.message()
        guest.reset() if number % 2 else guest.send("/quit")
    wait_until(lambda: ann.do(count) <= before)


async def test_an_error_of_a_middleware_is_not_swallowed():
    async def receive():
        return pending.pop() if pending else await asyncio.Future()

    async def send(message):
        if message["type"] == "websocket.send":
            raise ZeroDivisionError

    pending = [{"type": "websocket.connect"}]
    async with Server(port=None) as server:
        with pytest.raises(ZeroDivisionError):
            await server.asgi({"type": "websocket", "path": "/", "headers": []}, receive, send)


def test_input_that_waits_for_its_rate_does_not_hold_up_the_hosts_shutdown(tmp_path):
    with Site("uvicorn", tmp_path) as site:
        flooder = site.open()
        flooder.ask("/join flooded", "You joined")
        flooder.send(*["x"] * 20_000)  # nearly three minutes' worth
        flooder.through("too_fast")
        site.stop()
        assert (tmp_path / "departures.txt").read_text() == "guest-1 closed\n"
