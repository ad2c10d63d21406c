"""How long a room stays open with nobody in it."""

import math
from datetime import timedelta
from functools import partial

import pytest

from jobserver import Room


class Waiting(Room):
    def __init__(self, name, events, empty_timeout):
        super().__init__(name)
        self.events, self.empty_timeout = events, empty_timeout
        self.timer.every(4, self.note, "beat")

    def note(self, what):
        self.events.append((what, self.timer.now))

    def on_admit(self, session):
        return "no" if session.name == "troll" else None

    def on_close(self):
        self.note(f"close, {self.timer.pending} pending")


@pytest.fixture
def events():
    return []


@pytest.fixture
def serve(new_sim, events):
    return lambda timeout, **options: new_sim(partial(Waiting, events=events, empty_timeout=timeout), **options)


@pytest.mark.parametrize("interval", [0.05, 1])
@pytest.mark.parametrize("timeout", [10, timedelta(seconds=10)])
def test_an_empty_room_runs_its_timers_and_closes_on_time(serve, events, timeout, interval):
    with serve(timeout, flush_interval=interval) as sim:
        ann = sim.connect()
        sim.advance(0.3)
        ann.close()
        sim.advance(20)
        assert (events, list(sim.rooms)) == ([("beat", 4), ("beat", 8), ("close, 1 pending", 10.3)], [])


def test_a_member_stops_the_countdown_and_it_starts_anew(serve, events):
    with serve(3) as sim:
        sim.connect().close()
        room = sim.rooms["r1"]
        sim.advance(2.9)
        bob = sim.connect()
        sim.advance(0.6)
        bob.close()
        assert sim.rooms["r1"] is room
        sim.advance(9)
        assert events == [("beat", 4), ("close, 1 pending", 6.5)]


def test_refused_joins_calls_and_the_games_timer_do_not_move_the_countdown(serve):
    with serve(3) as sim:
        sim.connect().close()
        sim.advance(2)
        sim.connect("troll"), sim.call_room("r1", "note", "call")
        sim.rooms["r1"].timer.clear(), sim.rooms["r1"].timer.pause()
        sim.advance(0.9)
        assert "r1" in sim.rooms
        sim.advance(0.1)
        assert "r1" not in sim.rooms


def test_a_join_after_the_timeout_and_before_the_flush_gets_a_new_room(serve):
    with serve(0.3, flush_interval=1) as sim:
        sim.connect().close()
        first = sim.rooms["r1"]
        sim.advance(0.4)
        assert not sim.connect().closed and sim.rooms["r1"] is not first


def test_a_room_that_a_call_made_counts_from_that_call(serve, events):
    with serve(5) as sim:
        sim.call_room("room:a", "note", "call")
        sim.advance(9)
        assert events == [("call", 0), ("beat", 4), ("close, 1 pending", 5)]


@pytest.mark.parametrize("timeout", [0, -1])
def test_with_no_timeout_it_closes_at_once(serve, timeout):
    with serve(timeout) as sim:
        sim.connect().close()
        sim.call_room("room:a", "note", "call")
        assert not sim.rooms


def test_a_timeout_that_raises_is_reported_and_counts_as_none(new_sim):
    class Odd(Room):
        empty_timeout = property(lambda self: self.sessions[0])

    with new_sim(Odd) as sim:
        ann = sim.connect("ann")
        with pytest.raises(IndexError):
            ann.send("/quit")
        assert (ann.read(), list(sim.rooms)) == (["* Bye."], [])


@pytest.mark.parametrize("interval", [0.05, 5])
def test_the_name_of_a_room_that_has_timed_out_is_free_for_another_kind(new_sim, events, interval):
    with new_sim({"a": partial(Waiting, events=events, empty_timeout=1), "b": Room}, flush_interval=interval) as sim:
        sim.connect(room="a:x").close()
        sim.advance(2)
        assert not sim.connect(room="b:x").closed


def test_an_endless_timeout_keeps_it_until_it_is_closed_but_not_if_nobody_ever_came(serve, events):
    with serve(math.inf) as sim:
        sim.connect("troll", "never"), sim.connect().close()
        sim.advance(1000)
        assert list(sim.rooms) == ["r1"]
        sim.rooms["r1"].close()
        sim.advance(1)
        assert not sim.rooms
