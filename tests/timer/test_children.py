"""Child timers and scripts."""

import gc
import sys
import weakref

import pytest

from jobserver import ManualTimer


@pytest.fixture
def root():
    return ManualTimer()


def test_time_runs_at_the_product_of_the_scales_and_stops_under_a_paused_ancestor(root):
    match = root.child()
    player = match.child()
    match.scale, player.scale = 2, 1.5
    seen = []
    player.after(6, lambda: seen.append((root.now, player.now)))
    root.advance(1)
    match.pause()
    root.advance(10)
    assert (player.now, match.paused, player.paused) == (3, True, False)
    match.resume()
    root.advance(5)
    assert seen == [(12, 6)]


@pytest.mark.parametrize("paused", ["own", "parent", "root"])
def test_a_pause_holds_back_jobs_due_at_the_same_moment(root, paused):
    match = root.child()
    player = match.child()
    timer = {"own": player, "parent": match, "root": root}[paused]
    player.after(1, timer.pause)
    death = player.after(1, int)
    root.advance(5)
    assert death.active
    timer.resume()
    assert root.flush() == 1


def test_clear_leaves_timers_usable_and_close_does_not(root):
    match = root.child()
    player, idle = match.child(), match.child()
    job = player.every(1, pytest.fail, key="poison")
    assert (root.pending, match.pending, idle.pending) == (1, 1, 0)
    match.clear()
    assert (job.active, root.pending, player.remaining("poison")) == (False, 0, 0)
    player.after(1, pytest.fail)
    match.close()
    match.close()
    root.advance(2)
    for timer in (match, player, idle):
        with pytest.raises(RuntimeError, match="closed"):
            timer.after(1, int)


def test_pause_resume_and_scale_take_the_same_steps_however_many_jobs_wait():
    def steps(jobs):
        child = ManualTimer().child()
        for n in range(jobs):
            child.after(1 + n, int)
        events = []

        def trace(frame, event, argument):
            events.append(event)
            return trace

        gc.collect()  # or a collection would trace other tests' finalizers
        before = sys.gettrace()
        sys.settrace(trace)
        child.pause()
        child.resume()
        child.scale = 2
        sys.settrace(before)
        return len(events)

    assert steps(1) == steps(10_000) > 0


@pytest.mark.parametrize("ending", ["cancel", "run"])
def test_a_child_lives_as_long_as_its_jobs(root, ending):
    child = root.child().child()
    job, ref = child.after(1, int), weakref.ref(child)
    del child
    assert ref() is not None
    job.cancel() if ending == "cancel" else root.advance(1)
    assert ref() is None


def test_a_script_starts_as_a_job_and_waits_what_it_yields(root):
    seen = []

    def script():
        for wait in (1.5, 0, 2):
            seen.append(root.now)
            yield wait
        seen.append(root.now)

    job = root.script(script())
    assert seen == []
    root.advance(9)
    assert (seen, job.active) == ([0, 1.5, 1.5, 3.5], False)


@pytest.mark.parametrize("by", ["cancel", "clear", "key", "itself"])
def test_ending_a_script_closes_its_generator(root, by):
    seen = []

    def script():
        try:
            yield 1
            job.cancel()
            yield 1
            seen.append("ran on")
        finally:
            seen.append("closed")

    generator = script()
    job = root.script(generator, key="k")
    root.advance(0.5)
    {"cancel": job.cancel, "clear": root.clear, "key": lambda: root.after(0, key="k"), "itself": int}[by]()
    root.advance(9)
    assert (seen, root.pending) == (["closed"], 0)


def test_a_bad_yield_is_raised_in_the_script(root):
    def script():
        yield "soon"

    job = root.script(script())
    with pytest.raises(TypeError, match="what a script yields") as raised:
        root.flush()
    assert "script" in [entry.name for entry in raised.traceback]
    assert not job.active


def test_clear_finishes_even_if_a_script_raises_as_it_closes(root):
    def script():
        try:
            yield 1
        finally:
            raise KeyError

    root.script(script())
    root.script(script())
    root.flush()
    root.after(5, int)
    with pytest.raises(KeyError):
        root.clear()
    assert root.pending == 0


@pytest.mark.parametrize("scale", [1, 0.5, 3])
@pytest.mark.parametrize("born_after", range(4))
def test_rounding_never_shows_in_a_child(root, scale, born_after):
    root.advance(born_after / 30)
    child, ran = root.child(), []
    child.scale = scale
    child.every(scale / 30, ran.append, 1)
    for step in range(1, 100):
        root.advance(1 / 30)
        assert len(ran) == step


@pytest.mark.parametrize("jobs", [1, 2000])
def test_a_first_pause_holds_overdue_jobs_whatever_happens_above(jobs):
    root, ran = ManualTimer(), []
    match = root.child()
    player = match.child()
    for n in range(jobs):
        player.after(1, ran.append, n)
    root.jump(2)
    match.pause()
    root.flush()
    player.pause()
    match.resume()
    root.advance(1)
    assert ran == []
    player.resume()
    assert (root.flush(), ran) == (jobs, list(range(jobs)))


def test_a_first_scale_does_not_bring_a_job_into_the_flush_that_scheduled_it():
    root, ran = ManualTimer(), []
    child = root.child()
    root.after(0, lambda: (child.after(0, ran.append, 1), setattr(child, "scale", 2)))
    assert (root.flush(), ran) == (1, [])
    assert (root.flush(), ran) == (1, [1])
