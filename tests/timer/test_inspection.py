"""Named children, `jobs()` and a job's fields."""

import gc
import math

import pytest

from jobserver import FrameLoop, JobTimer, ManualTimer


@pytest.fixture
def root():
    return ManualTimer()


def test_a_named_child_lasts_until_it_is_closed(root):
    root.child("하늘").child("buffs").scale = 2
    root.child("하늘").pause()
    root.clear()
    gc.collect()
    player = root.child("하늘")
    assert (player.name, player.paused, player.child("buffs").scale) == ("하늘", True, 2)
    player.close()
    fresh = root.child("하늘")
    player.close()
    assert (fresh is player, fresh.paused, root.child("하늘") is fresh) == (False, False, True)
    assert (root.name, root.child().name, root.child() is root.child()) == (None, None, False)
    with pytest.raises(TypeError, match="name must be a str"):
        root.child(7)


def test_jobs_are_listed_by_when_they_will_really_run(root):
    fast, held = root.child(), root.child()
    fast.scale = 10
    held.pause()
    frames = FrameLoop(root, fps=1, update=int)
    for timer, delay in ((held, 2), (held, 1), (root, math.inf), (root, 4), (fast, 20)):
        timer.after(delay, print, delay)
    frames.after_frames(3, print, "frames")
    assert [job.args for job in root.jobs()] == [(), (20,), ("frames",), (4,), (math.inf,), (1,), (2,)]
    assert [job.args for job in held.jobs()] == [(1,), (2,)]


async def test_a_job_shows_its_fields_and_lets_go_of_all_but_its_key():
    def script():
        yield 1

    timer, generator = JobTimer(), script()
    child = timer.child()
    jobs = [
        timer.script(generator),
        timer.after(1, print, "a", 2),
        child.after(2, key="hit"),
        child.every(3, print, key=("poison", 1)),
    ]
    assert timer.jobs() == jobs
    assert [(job.key, job.fn, job.args, job.timer) for job in jobs] == [
        (None, generator, (), timer),
        (None, print, ("a", 2), timer),
        ("hit", None, (), child),
        (("poison", 1), print, (), child),
    ]
    timer.clear()
    assert [job.key for job in jobs] == [None, None, "hit", ("poison", 1)]
    assert {(job.fn, job.args, job.timer) for job in jobs} == {(None, (), None)}


@pytest.mark.parametrize("name", [None, "buffs"])
def test_counts_outlive_the_children_that_made_them(name):
    match = ManualTimer(on_error=lambda error, job: None)
    player = match.child()
    player.child().child(name).child(name).after(1, lambda: 1 / 0)
    match.advance(1)
    gc.collect()
    assert [(timer.stats().fired, timer.stats().errors) for timer in (match, player)] == [(1, 1)] * 2


def test_a_paused_child_that_nobody_holds_keeps_its_jobs(root):
    child = root.child()
    child.after(1, int)
    child.pause()
    del child
    root.advance(5)
    gc.collect()
    root.jobs()[0].timer.resume()
    root.advance(1)
    assert root.stats().fired == 1
