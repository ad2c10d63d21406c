import asyncio
import socket

import pytest

from jobserver.games import Chat, chat
from jobserver.testing import Sim
from tests.framed import PacketClient
from tests.support import serving, until


@pytest.fixture
def sim():
    with Sim(Chat) as sim:
        yield sim


def chat_of(client):
    return [line for line in client.read() if line.startswith("<")]


def test_everyone_hears_a_line_and_joins_and_leaves_are_announced(sim):
    ann, bob = sim.connect("ann"), sim.connect("bob")
    bob.send("안녕\n/quit")
    sim.advance(0.25)
    assert ann.read() == ["* bob joined.", "<bob> 안녕", "* bob left."]
    assert bob.read() == ["<bob> 안녕", "* Bye."]


def test_a_crowd_is_not_announced_and_a_room_holds_a_thousand(sim):
    clients = [sim.connect() for _ in range(1001)]
    clients[500].close()
    sim.advance(0.25)
    assert len(clients[0].read()) == 99
    assert clients[-1].read()[0].startswith("! room_full")


def test_a_crowded_lobby_refuses_chat(sim):
    clients = [sim.connect(room="lobby") for _ in range(1001)]
    clients[-1].send("hello")
    sim.advance(0.25)
    assert clients[-1].read()[0].startswith("! lobby_crowded")


@pytest.mark.parametrize(
    ("duration", "seconds"),
    [("2", 2), ("1.5", 1.5), ("1,5", 1.5), ("500ms", 0.5), ("2S", 2), ("3m", 180), ("1h", 3600)],
)
def test_after_speaks_when_due(sim, duration, seconds):
    ann = sim.connect("ann")
    ann.send(f"/After {duration} hi  there")
    sim.advance(seconds - 0.25)
    assert chat_of(ann) == []
    sim.advance(0.25)
    assert chat_of(ann) == ["<ann> hi  there"]


@pytest.mark.parametrize(
    "line",
    [f"/after {word} hi" for word in ("soon", "-1", "nan", "inf", "1e3", "1,500", "2d", "9" * 400)]
    + ["/after", "/after 2", "/every 999ms hi"],
)
def test_a_bad_duration_is_refused(sim, line):
    ann = sim.connect("ann")
    ann.send(line)
    sim.advance(0.25)
    assert ann.read()[0].startswith("! bad_duration:")


def test_timers_are_listed_cancelled_and_limited(sim):
    ann = sim.connect("ann")
    ann.send("/every 2s tick\n" * 17)
    sim.advance(0.5)
    assert ann.read()[-1].startswith("! too_many_timers")
    ann.send("".join(f"/cancel {n}\n" for n in range(2, 17)) + "/cancel ²\n/timers")
    sim.advance(3.5)
    assert ann.read()[-4:] == [
        "! bad_timer: you have no timer with that id; see /timers",
        "* Timer 1, due in 1.5 s, every 2 s: tick",
        *["<ann> tick"] * 2,
    ]


def test_timers_end_when_their_owner_leaves(sim):
    ann, bob = sim.connect("ann"), sim.connect("bob")
    ann.send("/every 1 tick\n/after 1 once\n/join r2")
    sim.advance(5)
    assert (chat_of(ann), chat_of(bob), sim.rooms["r1"].timer.pending) == ([], [], 0)


def test_a_rename_is_announced_to_the_others_unless_they_are_a_crowd(sim):
    ann, bob = sim.connect("ann"), sim.connect("bob")
    bob.send("/name 철수")
    sim.advance(0.25)
    assert (ann.read(), bob.read()) == (["* bob joined.", "* bob is now 철수."], ["* You are now 철수."])
    for _ in range(99):
        sim.connect()
    bob.send("/name bob")
    sim.advance(0.25)
    assert not [line for line in ann.read() if "is now" in line]


def test_the_lobby_announces_no_guest_who_is_dropped_at_once(sim):
    ann = sim.connect("ann", "lobby")
    probe = sim.connect(room="lobby")
    sim.advance(0.9)
    probe.close()
    sim.advance(5)
    assert (ann.read(), sim.rooms["lobby"].timer.pending) == ([], 0)


def test_a_guest_who_stays_is_announced_to_those_who_came_before(sim):
    ann, guest, bob = (sim.connect(name, "lobby") for name in ("ann", None, "bob"))
    sim.advance(1)
    guest.close()
    sim.advance(0.25)
    assert ann.read() == ["* bob joined.", "* guest-2 joined.", "* guest-2 left."]
    assert bob.read() == ["* guest-2 left."]


@pytest.mark.parametrize(
    ("line", "news"),
    [
        ("hi", "<guest-2> hi"),
        ("/name bob", "* guest-2 is now bob."),
        *[(line, "* guest-2 left.") for line in ("/join r1", "/quit")],
    ],
)
def test_a_guest_who_does_something_is_announced_first_and_once(sim, line, news):
    ann = sim.connect("ann", "lobby")
    sim.connect(room="lobby").send(line)
    sim.advance(0.25)
    assert ann.read() == ["* guest-2 joined.", news]
    sim.advance(5)
    assert ann.read() == []


async def test_neither_a_probe_nor_a_resume_shows_in_a_real_lobby(monkeypatch):
    monkeypatch.setattr(chat, "_ARRIVAL_SECONDS", 600)
    async with serving(packet_port=0) as net:

        def visit():
            phone = PacketClient(net.server.packet_port).get_token()
            phone.ask("/join r1", "You joined")
            socket.create_connection(("127.0.0.1", net.server.port)).close()
            again = PacketClient(net.server.packet_port)
            assert again.resume(phone).startswith("* Resumed")
            phone.close(), again.close()

        ann = await net.connect("ann", None)
        await asyncio.to_thread(visit)
        await until(lambda: len(net.server.rooms["lobby"].sessions) == 1)
        ann.send("done")
        assert await ann.through("done") == ["* guest-2 joined.", "* guest-2 left.", "<ann> done"]
