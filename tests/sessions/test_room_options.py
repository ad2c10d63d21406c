"""The options by which a room sets limits for its members."""

import math
from itertools import product

import pytest

from jobserver import Room
from jobserver.testing import Sim


class Patient(Room):
    resume_timeout = 200

    def on_message(self, session, text):
        self.timer.after(10, session.move, text)


class Hasty(Patient):
    resume_timeout = 15


@pytest.mark.parametrize(
    ("room", "moved_to", "seconds"),
    [("patient:p", None, 200), ("hasty:h", None, 15), ("patient:p", "hasty:h", 15), ("hasty:h", "lobby", 30)],
)
def test_a_dropped_player_keeps_a_seat_for_as_long_as_its_room_says(new_sim, room, moved_to, seconds):
    with new_sim({"patient": Patient, "hasty": Hasty}) as sim:
        ann = sim.connect("ann", room)
        if moved_to:
            ann.send(moved_to)
        ann.disconnect()
        sim.advance(seconds - 0.5)
        assert not ann.closed
        sim.advance(1)
        assert ann.closed


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *product(["max_rate", "resume_timeout"], [-1, math.nan, "fast"]),
        *product(["empty_timeout"], [math.nan, None, True, "60", [60]]),
        *product(["help"], [None, ["hit"], lambda room, session: None]),
    ],
)
def test_a_bad_option_is_refused_by_name(option, value):
    with Sim(type("Bad", (Room,), {option: value})) as sim, pytest.raises((TypeError, ValueError), match=option):
        sim.connect()


def test_a_help_that_turns_out_to_be_no_text_is_an_error_and_no_player_reads_it():
    with Sim(type("Bad", (Room,), {"help": property(lambda room: None)})) as sim:
        ann = sim.connect()
        ann.send("/help")
        with pytest.raises(TypeError, match="help must be a str"):
            sim.advance(1)
        assert ann.read()[-1].endswith("/quit")
