"""Input runs in the room that it was sent to, or nowhere."""

import asyncio
import random
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobserver import Room
from tests.framed import WebClient
from tests.internals import is_changing_rooms, set_limits
from tests.support import serving
from tests.two_nodes import RemoteSim, loose_ends


class Table(Room):
    """The lobby is one too, so that a line which strays there is seen."""

    def __init__(self, name, heard):
        super().__init__(name)
        self.heard = heard

    def on_admit(self, session):
        return "members only" if self.name == "club" else None

    def on_message(self, session, text):
        match text.split():
            case ["close"] if self.name != "lobby":
                self.close()
            case ["move", name, target]:
                for member in self.sessions:
                    if member.name == name:
                        member.move(target)
            case _:
                self.heard.append((self.name, text))

    def on_packet(self, session, packet_id, payload):
        self.heard.append((self.name, payload))


@pytest.fixture
def heard():
    return []


@pytest.fixture
def kinds(heard):
    return dict.fromkeys(["table", "lobby"], partial(Table, heard=heard))


@pytest.fixture
def sim(new_sim, kinds):
    with new_sim(kinds) as sim:
        yield sim
        assert not loose_ends(sim)


def told(sim, client):
    """Errors as their codes."""
    sim.advance(1)
    return [line.partition(":")[0] if line[0] == "!" else line for line in client.read()]


def test_input_that_comes_too_late_for_a_room_runs_nowhere_but_commands_do(sim, heard):
    ann, wolf = sim.connect("ann"), sim.connect("wolf", packets=True)
    ann.send("close")
    sim.advance(0.02)
    wolf.send("I am the wolf"), wolf.send_packet(7, b"bite"), wolf.send("/whoami")
    wolf.send("/name lamb"), wolf.send("behind a command")
    assert told(sim, wolf) == [
        *("* Room r1 closed.", "! wrong_room", "* You joined lobby.", "* You are wolf#2.", "* You are now lamb.")
    ]
    assert told(sim, ann) == ["* Room r1 closed.", "* You joined lobby."]
    wolf.send("baa")
    assert (told(sim, wolf), heard) == ([], [("lobby", "baa")])


@pytest.mark.parametrize("command", ["/join club", "/join no good", "/match"])
@pytest.mark.parametrize("together", [False, True])
def test_input_behind_a_refused_join_runs_nowhere(sim, heard, command, together):
    ann = sim.connect("ann")
    lines = ["before", command, "secret", "/ping", "secret too"]
    for text in ["\n".join(lines)] if together else lines:
        ann.send(text)
    assert told(sim, ann)[1:] == ["! wrong_room", "* pong"]
    ann.send(command), ann.send("secret")
    assert told(sim, ann)[1:] == ["! wrong_room"]
    ann.send(command), ann.read(), ann.send("after")
    assert (told(sim, ann), heard) == ([], [("r1", "before"), ("r1", "after")])


def test_a_later_join_takes_the_input_behind_it_along(sim, heard):
    ann = sim.connect("ann")
    ann.send("close\n/name anne\nsecret\n/join club\nsecret\n/join r2\nhello")
    assert [line for line in told(sim, ann) if line[0] == "!"] == ["! wrong_room", "! refused", "! wrong_room"]
    assert heard == [("r2", "hello")]


@pytest.mark.parametrize(("target", "runs"), [("r2", []), ("club", [("r1", "secret")]), ("r1", [("r1", "secret")])])
def test_input_that_is_read_during_a_move_runs_only_if_the_player_stays(kinds, heard, target, runs):
    with RemoteSim(kinds, latency=0.04) as sim:
        ann = sim.connect("ann")
        sim.advance(1)
        ann.send(f"move ann {target}")
        while not is_changing_rooms(ann):
            sim.advance(0.01)
        ann.send("secret")
        assert (told(sim, ann).count("! wrong_room"), heard) == (1 - len(runs), runs)


@settings(max_examples=30)
@given(seed=st.integers(0, 2**32), latency=st.sampled_from([0, 0.03]))
def test_no_line_ever_runs_in_a_room_that_its_sender_did_not_mean(seed, latency):
    rng, heard = random.Random(seed), []
    with RemoteSim(dict.fromkeys(["table", "lobby"], partial(Table, heard=heard)), latency=latency) as sim:
        players = {name: sim.connect(name, "a") for name in ("p", "q", "r")}
        for _ in range(15):
            sim.advance(3)
            for name, player in players.items():
                player.read()
                meant = next(room.name for room in sim.rooms.values() if name in [each.name for each in room.sessions])
                for _ in range(4):
                    other, target = rng.choice("pqr"), rng.choice(["a", "b", "club"])
                    line = rng.choice(["close", f"move {other} {target}", f"/join {target}", "/encoding utf-8", "/who"])
                    meant = target if line.startswith("/join") else meant
                    player.send(f"{line}\nfor {meant}")
        sim.advance(3)
        said = [(room, text[4:]) for room, text in heard if text.startswith("for ")]
        assert said and all(room == meant for room, meant in said)
        assert not loose_ends(sim)


async def test_a_message_that_is_sent_apart_behind_a_refused_join_runs_nowhere(kinds, heard, monkeypatch):
    async with serving(kinds, web_port=0) as net:
        set_limits(monkeypatch, refusal_seconds=1)  # for a busy machine
        ann = await asyncio.to_thread(WebClient, net.server.web_port)
        ann.send("/ping", "/join club")
        await asyncio.to_thread(ann.through, "pong")
        ann.send("secret")
        assert [line[:9] for line in await asyncio.to_thread(ann.through, "wrong_room")] == ["! refused", "! wrong_r"]
        ann.send("hello", "/quit")
        await asyncio.to_thread(ann.rest)
        ann.close()
    assert heard == [("lobby", "hello")]


async def test_input_that_waits_for_its_rate_does_not_follow_into_the_next_room(kinds, heard):
    async with serving(kinds, max_rate=2) as net:
        wolf, ann = await net.connect("wolf"), await net.connect("ann")
        wolf.send(*["secret"] * 2000, "/ping")
        await wolf.through("too_fast")
        ann.send("move wolf r2")
        assert [line[:12] for line in await wolf.through("pong")] == ["* You joined", "! wrong_room", "* pong"]
        wolf.send("hello", "/quit")
        await wolf.rest()
    assert set(heard) == {("r1", "secret"), ("r2", "hello")}


class Bouncer(Room):
    closes = True

    def on_join(self, session):
        session.move("b" if self.name == "a" else "a")
        if self.closes and self.name != "lobby":
            self.close()


@pytest.mark.parametrize("closes", [False, True])
@pytest.mark.parametrize("lobby", [Room, Bouncer])
def test_rooms_cannot_pass_a_player_to_and_fro_for_ever(new_sim, logs, closes, lobby, monkeypatch):
    monkeypatch.setattr(Bouncer, "closes", closes)
    with new_sim({"bouncer": Bouncer, "lobby": lobby}) as sim:
        ann = sim.connect("ann", "a")
        sim.advance(60)
        lines = told(sim, ann)
        assert (lines.count("! too_many_moves"), sum("You joined" in line for line in lines)) == (1, 32 + closes)
        assert [(entry["log_level"], entry["session"]) for entry in logs] == [("error", "ann")]
        ann.send("/ping")
        assert ann.read() == ["* pong"]
