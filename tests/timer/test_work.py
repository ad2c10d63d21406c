"""How much a call does, counted in lines run and bytes moved, not in time."""

import gc
import random
import sys
import tracemalloc

import pytest

from jobserver import JobTimer, ManualTimer
from jobserver.timer.core import COMPILED, _owner

JOBS = 10_000

counts_lines = pytest.mark.skipif(COMPILED, reason="compiled lines can't be counted: set JOBSERVER_NO_EXTENSIONS=1")


class LineCount:
    """The most lines that any one call has run."""

    def __init__(self):
        self.most = self.lines = 0

    def __call__(self, fn, *args, **options):
        self.lines, before = 0, sys.gettrace()
        gc.disable()
        sys.settrace(self.trace)
        try:
            return fn(*args, **options)
        finally:
            sys.settrace(before)
            gc.enable()
            self.most = max(self.most, self.lines)

    def trace(self, frame, event, argument):
        self.lines += 1
        return self.trace


@pytest.fixture(params=["real", "real child", "manual child", "paused child"])
async def timer(request):
    root = JobTimer() if "real" in request.param else ManualTimer()
    if "real" in request.param:
        root.pause()  # so that equal delays share a millisecond
    timer = root.child() if "child" in request.param else root
    if "paused" in request.param:
        timer.pause()
    return timer


@counts_lines
@pytest.mark.parametrize("spread", [0, 3600])
async def test_no_call_does_a_whole_sweep(timer, spread, monkeypatch):
    monkeypatch.setattr(_owner, "SPLIT_AT", 100)
    count, rng = LineCount(), random.Random(1)
    jobs = [count(timer.after, 600 + rng.random() * spread, int, key=n % 2 * n or None) for n in range(JOBS)]
    for job in jobs[::2]:
        count(job.reschedule, 300)
    rng.shuffle(jobs)
    for job in jobs:
        count(job.cancel)
    assert (timer.pending, count.most < JOBS / 10) == (0, True)


def test_no_call_moves_a_whole_table_of_keys(monkeypatch):
    monkeypatch.setattr(_owner, "SPLIT_AT", 100)
    timer, most = ManualTimer(), 0
    tracemalloc.start()
    try:
        for n in range(3 * JOBS):
            tracemalloc.reset_peak()
            timer.after(1, key=n)
            after, peak = tracemalloc.get_traced_memory()
            most = max(most, peak - after)
    finally:
        tracemalloc.stop()
    assert (timer.remaining(JOBS), most < JOBS * 2) == (1, True)


async def test_cancelled_jobs_give_their_memory_back_on_the_real_clock():
    timer = JobTimer()
    timer.pause()
    timer.after(600, int)
    tracemalloc.start()
    try:
        for n in range(JOBS):
            timer.after(600, int).cancel()
            timer.after(1 + n, int).cancel()
        assert tracemalloc.get_traced_memory()[0] < 60_000
    finally:
        tracemalloc.stop()


@counts_lines
def test_a_call_and_a_run_cost_the_same_at_any_depth():
    def lines(depth):
        timer = root = ManualTimer()
        for _ in range(depth):
            timer = timer.child()
        count = LineCount()
        count(lambda: (timer.after(1, int, key="k"), timer.after(2, int, key="k"), root.advance(2)))
        return count.most

    assert lines(1) == lines(50)


@counts_lines
def test_a_second_pause_costs_the_same_for_any_number_of_children():
    def lines(children):
        match = (root := ManualTimer()).child()
        for n in range(children):
            child = match.child()
            child.after(1 + n, int)
            child.scale = 1 + n % 2
        match.pause()
        root.flush()
        count = LineCount()
        count(lambda: (match.resume(), match.pause()))
        return count.most

    assert lines(1000) < 2 * lines(2)
