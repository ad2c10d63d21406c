"""What `Sim` offers a game's tests."""

import pytest

from jobserver import Room
from jobserver.testing import Sim


class Shooter(Room):
    def on_admit(self, session):
        return None if session.data.get("level", 1) > 0 else "too weak"

    def on_message(self, session, text):
        self.broadcast(text, sender=session)

    def on_packet(self, session, packet_id, payload):
        self.broadcast_packet(packet_id + 1, payload[::-1])
        session.send("hit")


def test_packets_and_lines_are_read_apart_and_neither_read_loses_the_other(new_sim):
    with new_sim(Shooter) as sim:
        ann, bob = sim.connect("ann", packets=True), sim.connect("bob")
        ann.send_packet(7, b"ab"), ann.send("안녕"), ann.send_packet(9, b""), ann.send("/whoami")
        sim.advance(0.25)
        assert ann.read() == ["hit", "안녕", "hit", "* You are ann#1."]
        assert (ann.read_packets(), ann.read_packets()) == ([(8, b"ba"), (10, b"")], [])
        assert (bob.read_packets(), bob.read()) == ([], ["<ann> 안녕"])


def test_a_packet_that_no_client_could_send_is_refused():
    with Sim(Shooter) as sim:
        with pytest.raises(RuntimeError, match="packets=True"):
            sim.connect().send_packet(7, b"")
        with pytest.raises(ValueError, match="packet_id"):
            sim.connect(packets=True).send_packet(1, b"")
        with pytest.raises(ValueError, match="a packet holds at most"):
            sim.connect(packets=True).send("x" * 40_000)


def test_a_client_starts_with_a_copy_of_its_data(new_sim):
    with new_sim(Shooter) as sim:
        data = {"level": 3, "bag": []}
        sim.connect(data=data)
        data["bag"].append("late")
        assert sim.rooms["r1"].sessions[0].data == {"level": 3, "bag": []}
        assert sim.connect(data={"level": 0}).read() == ["! refused: too weak"]


@pytest.mark.parametrize(("data", "complaint"), [([], "data must be a dict"), ({"a": Room}, r"data\['a'\] is of the")])
def test_data_that_could_not_travel_is_refused(data, complaint):
    with Sim(Shooter) as sim, pytest.raises(TypeError, match=complaint):
        sim.connect(data=data)


def test_now_counts_from_the_start():
    with Sim(Room) as sim:
        for _ in range(10):
            sim.advance(0.1)
        assert sim.now == 1


class Clock(Room):
    def __init__(self, name):
        super().__init__(name)
        self.beats = []
        self.timer.every(1, lambda: self.beats.append(self.timer.now))


def test_a_games_lobby_runs_from_the_start_and_the_first_room_still_flushes_on_round_numbers():
    with Sim({"game": Clock, "lobby": Clock}) as sim:
        sim.connect()
        sim.advance(2)
        assert sim.rooms["lobby"].beats == sim.rooms["r1"].beats == [1, 2]
