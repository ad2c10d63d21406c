"""`timer.job(key)` and `job.duration`: what a countdown bar is drawn from."""

import math
from datetime import timedelta

import pytest

from jobserver import FrameLoop, JobTimer, ManualTimer

HOUR = timedelta(hours=1)


def bar(job):
    return job.remaining, job.duration


@pytest.fixture
def timer():
    return ManualTimer()


def test_a_job_is_found_by_its_key_on_its_own_timer_until_it_ends(timer):
    job = timer.after(1, key="turn")
    timer.after(1)
    assert (timer.job("turn"), timer.job("other"), timer.job(None), timer.child().job("turn")) == (job, *[None] * 3)
    timer.advance(1)
    assert (timer.job("turn"), bar(job)) == (None, (0, 0))


def test_rescheduling_keeps_the_time_already_waited(timer):
    job = timer.after(10, key="turn")
    timer.advance(4)
    assert bar(job) == (6, 10)
    job.reschedule(job.remaining + 5)
    assert bar(job) == (11, 15)
    job.reschedule(math.inf)
    timer.advance(1)
    assert bar(job) == (math.inf, math.inf)
    job.reschedule(1)
    assert bar(job) == (1, 6)
    assert bar(timer.after(3, key="turn")) == (3, 3)


async def test_a_job_that_is_put_off_on_the_real_clock_shows_it_at_once():
    timer = JobTimer()
    timer.pause()
    job = timer.after(10)
    job.reschedule(25)
    assert bar(job) == (25, 25)


def test_it_is_in_the_time_of_the_jobs_timer(timer):
    child = timer.child()
    job = child.after(10)
    child.scale = 2
    timer.advance(1)
    child.pause()
    timer.advance(50)
    assert bar(job) == (8, 10)


def test_a_job_that_reschedules_itself_begins_a_new_wait(timer):
    job = timer.after(10, lambda: job.reschedule(3))
    timer.advance(11)
    assert bar(job) == (2, 3)


@pytest.mark.parametrize(("missed", "after_a_stall"), [("skip", (3, 4)), ("burst", (3, 4)), ("delay", (4, 4))])
def test_each_beat_of_a_repeat_is_a_wait(timer, missed, after_a_stall):
    job = timer.every(4, int, first=1, missed=missed)
    assert bar(job) == (1, 1)
    timer.advance(2)
    assert bar(job) == (3, 4)
    timer.jump(12)
    timer.flush()
    assert bar(job) == after_a_stall


def test_each_yield_of_a_script_is_a_wait(timer):
    job = timer.script(seconds for seconds in (2, 5))
    timer.advance(3)
    assert bar(job) == (4, 5)


def test_dates_count_real_seconds(timer):
    child = timer.child()
    child.scale = 10
    sale, day = child.at(timer.utcnow + 2 * HOUR), child.cron("0 5 * * *", int, tz="UTC")
    timer.advance(HOUR)
    sale.reschedule(3 * HOUR)
    assert (bar(sale), bar(day)) == ((3 * 3600, 4 * 3600), (4 * 3600, 5 * 3600))
    timer.advance(5 * HOUR)
    assert bar(day) == (23 * 3600, 24 * 3600)


def test_a_job_that_counts_frames(timer):
    job = FrameLoop(timer, fps=4).after_frames(8, int)
    timer.advance(0.5)
    assert bar(job) == (1.5, 2)
