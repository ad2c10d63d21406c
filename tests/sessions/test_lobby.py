"""What a server with a game's own kinds keeps closed: its lobby's chat, and saved rooms that are meant for calls."""

import pytest

from jobserver import Room, SavedRoom
from jobserver.games import Arena, Chat


class Duel(Room):
    quick_match = True

    def on_message(self, session, text):
        session.move(text)


class Bank(SavedRoom):
    def look(self):
        return len(self.sessions)


def test_the_lobby_passes_nothing_between_players_and_says_what_to_type(new_sim):
    with new_sim({"chat": Chat, "duel": Duel, "bank": Bank}) as sim:
        bob, ann = sim.connect("bob", "lobby"), sim.connect(room="lobby", packets=True)
        ann.send("/name ann"), ann.send("hello"), ann.send("/after 0 hello"), ann.send_packet(7, b""), ann.send("/quit")
        sim.advance(2)
        advice = "where nobody hears you; type /match duel or /join chat:NAME or /join duel:NAME"
        assert ann.read()[1:-1] == [f"! not_in_game: you are in the lobby, {advice}"] * 3
        assert bob.read() == []


@pytest.mark.parametrize("rooms", [{"lobby": Chat, "duel": Duel}, {"chat": Chat, "arena": Arena}, Arena])
def test_the_lobby_is_a_chat_room_on_request_and_with_the_bundled_kinds(new_sim, rooms):
    with new_sim(rooms) as sim:
        bob, ann = sim.connect("bob", "lobby"), sim.connect("ann", "lobby")
        ann.send("hello")
        sim.advance(1)
        assert bob.read()[-1] == "<ann> hello"


def answer(sim, client, line):
    client.send(line)
    sim.advance(1)
    return client.read()[-1]


def test_a_saved_room_that_does_not_say_who_may_enter_looks_as_if_it_did_not_exist(new_sim, logs):
    with new_sim({"bank": Bank, "duel": Duel}) as sim:
        sim.call_room("bank:42", "look")
        sim.advance(60)
        ann = sim.connect("ann", "duel:d")
        for target in ("bank:42", "42", "BANK: 42", "bank:43"):
            assert (
                answer(sim, ann, f"/join {target}") == f"! no_room: there is no room bank:{target[-2:]}; check the name"
            )
        assert list(sim.rooms) == ["d"]
        (entry,) = logs
        assert (entry["kind"], "on_admit" in entry["mend"]) == ("bank", True)

        assert answer(sim, ann, "42") == answer(sim, ann, "/join 42") == "* You joined 42."
        assert not sim.connect("bob", "bank:42").closed
        assert sim.call_room("bank:42", "look") == 2


@pytest.mark.parametrize("says", [{"on_admit": lambda *_: None}, {"open_on_join": True}, {"quick_match": True}])
def test_a_saved_room_that_says_who_may_enter_can_be_joined(new_sim, says):
    with new_sim({"bank": type("Heir", (type("Open", (Bank,), says),), {})}) as sim:
        sim.call_room("bank:42", "look")
        assert answer(sim, sim.connect("ann", "lobby"), "/join bank:42") == "* You joined 42."
