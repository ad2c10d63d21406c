"""A job in a view."""

from math import inf

import pytest

from jobserver import ManualTimer, Room
from jobserver.testing import Sim
from tests.views.stage import Board, Scripted


@pytest.fixture
def game(new_sim):
    with new_sim(Board) as sim:
        ann = sim.connect()
        sim.advance(1)

        def do(code):
            """It runs 0.25 s before the view is read."""
            ann.call("do", code=f"match = timer.child('match'); {code}")
            return ann.view["shown"]

        yield sim, ann, do


def seen(countdown):
    return countdown.remaining, countdown.duration, countdown.paused


def test_it_runs_by_itself_and_is_the_same_object_while_it_does(game):
    sim, ann, do = game
    countdown = do("room.value = {'turn': [timer.after(30, print)]}")["turn"][0]
    assert seen(countdown) == (29.75, 30, False)
    sim.advance(10)
    assert seen(countdown) == (19.75, 30, False)
    view = ann.view
    do("pass")
    assert ann.view is view


def test_it_follows_pause_scale_and_reschedule_in_real_seconds(game):
    sim, ann, do = game
    do("room.value = match.child('fighter').after(30)")
    assert seen(do("match.pause()")) == (29.75, 30, True)
    sim.advance(100)
    assert seen(do("match.scale = 2")) == (14.875, 15, True)
    assert seen(do("match.resume()")) == (14.625, 15, False)
    assert seen(do("room.value.reschedule(4)")) == (1.75, 2.375, False)
    sim.advance(1.75)
    assert ann.view["shown"] is None


def test_a_cancelled_job_is_none(game):
    _, _, do = game
    do("room.value = [timer.after(30)]")
    assert do("room.value[0].cancel()") == [None]


def test_a_repeat_begins_anew_at_each_beat(game):
    sim, ann, do = game
    do("room.value = timer.every(2, list)")
    sim.advance(2.25)
    assert seen(ann.view["shown"]) == (1.5, 2, False)


def test_a_date_goes_on_through_a_pause_and_a_scale(game):
    _, _, do = game
    do("import datetime; room.value = match.at(timer.utcnow + datetime.timedelta(hours=1))")
    assert seen(do("match.scale = 3; match.pause()")) == (3599.5, 3600, False)


def test_a_job_that_never_ends(game):
    _, _, do = game
    assert seen(do("room.value = timer.after(float('inf'))")) == (inf, inf, False)


def test_a_pause_from_outside_the_rooms_jobs_shows_too():
    with Sim(Board) as sim:
        ann = sim.connect()
        ann.call("do", code="room.value = timer.after(30)")
        sim.rooms["r1"].timer.pause()
        sim.advance(5)
        assert seen(ann.view["shown"]) == (29.75, 30, True)


def test_a_job_of_a_timer_that_is_not_the_rooms():
    other = ManualTimer()
    other.advance(1000)
    with Sim(Board) as sim:
        ann = sim.connect()
        sim.rooms["r1"].value = other.after(30)
        sim.advance(0.25)
        assert seen(ann.view["shown"]) == (30, 30, False)


def test_a_room_with_no_view_has_no_clock_to_count_one_by():
    with (
        Sim(type("Game", (Scripted, Room), {})) as sim,
        pytest.raises(TypeError, match="only in a room that has a view"),
    ):
        sim.connect().call("do", code="result = timer.after(5)")


def test_a_result_or_an_event_may_hold_one_too(game):
    _, ann, _ = game
    result = ann.call("do", code="result = timer.after(5); me.emit('fuse', result)")
    assert seen(result) == seen(ann.read_events()[0][1]) == (4.75, 5, False)
