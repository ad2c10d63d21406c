"""A room whose jobs take longer than the time that they cover. A slow job here jumps the manual clock."""

from itertools import pairwise

import pytest

from jobserver import FrameLoop, Room
from jobserver.testing import Sim
from tests.internals import clock_of, is_at_rest, on_write, set_limits


class Run:
    def __init__(self, cost, flush_interval):
        self.cost, self.frame_times, self.writes, run = cost, [], [0.0], self

        class Shooter(Room):
            def on_join(self, session):
                run.frames = FrameLoop(self.timer, fps=20, update=self.update)

            def update(self, dt):
                run.frame_times.append(self.timer.now)
                clock_of(run.sim).jump(run.cost)
                self.broadcast("frame")

        self.sim = Sim(Shooter, flush_interval=flush_interval)
        self.client = self.sim.connect()
        on_write(self.client, lambda data: self.writes.append(self.sim.now))

    def until(self, time):
        while self.sim.now < time:
            clock_of(self.sim).jump(0.001)
            clock_of(self.sim).flush()


@pytest.fixture(autouse=True)
def pause_after_each_job(monkeypatch):
    set_limits(monkeypatch, sim_slice_seconds=-1)


@pytest.mark.parametrize("interval", [0.02, 0.05, 0.25])
@pytest.mark.parametrize("cost", [0.055, 0.07, 0.2])
def test_a_slow_room_sheds_frames_says_so_and_is_heard(cost, interval):
    run = Run(cost, interval)
    run.until(10)
    assert run.frames.measured_fps == pytest.approx(1 / cost, abs=1.5)
    assert run.frames.stats().dropped_frames + run.frames.stats().updates == pytest.approx(200, abs=5)
    assert run.frames.lag > 0
    assert max(later - time for time, later in pairwise(run.writes)) < max(0.5, interval + 2 * cost)


@pytest.mark.parametrize("interval", [0.05, 0.25, 1])
def test_a_room_that_keeps_up_stays_exact_even_after_one_slow_job(interval):
    run = Run(0.03, interval)
    run.until(5)
    run.cost, count = 0.6, len(run.frame_times)
    while len(run.frame_times) == count:
        run.until(run.sim.now + 0.001)
    run.cost = 0.03
    run.until(12)
    assert {round(later - time, 6) for time, later in pairwise(run.frame_times)} == {0.05}
    assert (run.frames.stats().dropped_frames, run.frames.lag) == (0, 0)


def test_a_room_that_closes_while_it_is_behind_is_left_alone():
    run = Run(0.07, 0.25)
    run.until(3)
    run.sim.rooms["r1"].empty_timeout = 1
    run.client.close()
    run.until(6)
    assert not run.sim.rooms and is_at_rest(run.sim)


def test_a_room_that_recovers_is_exact_and_on_its_grid_again():
    run = Run(0.07, 0.25)
    run.until(5)
    run.cost = 0.001
    run.until(6)
    dropped, run.writes = run.frames.stats().dropped_frames, []
    run.until(8)
    assert (run.frames.stats().dropped_frames, run.frames.lag, len(run.writes)) == (dropped, 0, 8)
