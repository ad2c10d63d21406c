"""JobTimer, on both loops."""

import asyncio
import contextvars
import gc
import math
import random
import subprocess
import sys
import threading
import time
import weakref
from datetime import timedelta

import pytest

from jobserver import JobTimer
from jobserver.timer import _flush_task, _realtime
from tests.support import both_loops, until


async def test_no_job_runs_early():
    timer, rng, margins = JobTimer.instance(), random.Random(1), []
    fast = timer.child()
    fast.scale = 3

    def check(due):
        margins.append(time.monotonic() - due)

    for _ in range(1000):
        delay = rng.random() * 0.05
        timer.after(delay, check, time.monotonic() + delay)
        fast.after(delay * 3, check, time.monotonic() + delay)
    await until(lambda: len(margins) == 2000)
    assert min(margins) >= 0


async def test_equal_delays_run_in_the_order_scheduled():
    ran = []
    for n in range(20_000):
        JobTimer.instance().after(0.01, ran.append, n)
    await until(lambda: len(ran) == 20_000)
    assert ran == sorted(ran)


@pytest.mark.parametrize("on", ["top", "child"])
@pytest.mark.parametrize("first_delay", [0.001, 0.019, 0.02])
async def test_a_key_that_is_pushed_later_gets_the_turn_of_its_last_call(on, first_delay):
    root, ran = JobTimer(), []
    timer = root if on == "top" else root.child()
    root.pause()  # so that equal delays tie
    timer.after(first_delay, ran.append, "replaced", key="k")
    timer.after(0.02, ran.append, "a")
    timer.after(0.02, ran.append, "b", key="k")
    timer.after(0.02, ran.append, "c")
    root.resume()
    await until(lambda: not root.pending)
    assert ran == ["a", "b", "c"]


async def test_repeats_are_never_early_and_keep_their_beat_through_a_stall():
    timer, runs = JobTimer(), [[] for _ in range(50)]
    start = timer.now
    jobs = [timer.every(0.02, lambda own: own.append(timer.now), own) for own in runs]
    time.sleep(0.1)
    assert timer.flush() >= 50
    await until(lambda: all(len(own) >= 4 for own in runs))
    assert all(now >= start + 0.1 + 0.02 * n for own in runs for n, now in enumerate(own))
    assert all(job.cancel() for job in jobs)


async def test_a_repeat_is_not_lost_when_its_neighbours_cancel_themselves():
    timer, ran = JobTimer(), []
    doomed = [timer.after(99, int) for _ in range(100)]
    timer.pause()  # so that both share their slots
    first = timer.every(0.01, lambda: [job.cancel() for job in (first, *doomed)])
    timer.every(0.01, ran.append, 1)
    timer.resume()
    await until(lambda: len(ran) > 2)


async def test_delays_and_functions_are_checked():
    timer = JobTimer()
    timer.pause()
    timer.after(1, int)
    job = timer.after(1, int)
    assert 0.998 < job.remaining <= 1
    assert timer.after(timedelta(seconds=1), int).remaining == pytest.approx(1)
    assert timer.after(math.inf, int).remaining == math.inf
    for delay, fn, error in ((math.nan, int, ValueError), ("1", int, TypeError), (1, 5, TypeError)):
        with pytest.raises(error):
            timer.after(delay, fn)
    timer.close()
    with pytest.raises(RuntimeError, match="closed"):
        timer.after(1, int)


async def test_a_postponed_job_waits_and_a_hastened_one_does_not():
    timer, ran = JobTimer(), []
    timer.after(0.001, ran.append, "postponed").reschedule(60)
    timer.after(60, ran.append, "hastened").reschedule(0.01)
    await until(lambda: ran)
    assert ran == ["hastened"]


async def test_the_flush_task_sleeps_and_wakes_for_an_earlier_job(monkeypatch):
    timer, wake_ups, ran = JobTimer(), [], []
    end = _flush_task._end
    monkeypatch.setattr(_flush_task, "_end", lambda sleep: (wake_ups.append(1), end(sleep)))
    timer.after(600, int)
    await asyncio.sleep(0.1)
    assert wake_ups == []
    timer.after(0.001, ran.append, 1)
    await until(lambda: ran and wake_ups)


@pytest.mark.parametrize("work", ["many", "many in a child", "chain"])
async def test_the_loop_gets_turns_however_much_is_due(work):
    timer, ran = JobTimer(), []

    def job():
        time.sleep(0.002)
        ran.append(1)
        if work == "chain" and len(ran) < 100:
            timer.after(0, job)

    owner = timer.child() if "child" in work else timer
    for _ in range(1 if work == "chain" else 100):
        owner.after(0, job)
    while (before := len(ran)) < 100:
        await asyncio.sleep(0)
        assert len(ran) - before <= 6


async def test_a_pause_inside_a_job_holds_back_the_rest_of_its_slot():
    timer = JobTimer()
    timer.after(0, timer.pause)
    timer.after(0, int)
    assert timer.flush() == 1
    timer.resume()
    assert timer.flush() == 1


async def test_the_singleton_refuses_what_would_harm_its_other_users():
    timer = JobTimer.instance()
    assert timer is JobTimer.instance() is not JobTimer()
    for action in (timer.pause, timer.clear, timer.close, lambda: setattr(timer, "scale", 2)):
        with pytest.raises(RuntimeError, match=r"child\(\)"):
            action()


@both_loops
def test_the_singleton_is_gone_with_its_loop(loop):
    async def main():
        JobTimer.instance().after(60, int)
        return weakref.ref(JobTimer.instance())

    with asyncio.Runner(loop_factory=__import__(loop).new_event_loop) as runner:
        ref = runner.run(main())
    gc.collect()
    assert ref() is None


async def test_errors_are_logged_and_harm_no_other_job(logs):
    timer, ran = JobTimer(), []

    def cancelled():
        raise asyncio.CancelledError

    async def later():
        raise KeyError

    for job in (lambda: 1 / 0, cancelled, later):
        timer.after(0, job)
    timer.after(0, ran.append, 1)
    await until(lambda: len(logs) == 3 and ran)
    assert [type(entry["exc_info"]) for entry in logs] == [ZeroDivisionError, asyncio.CancelledError, KeyError]
    assert "test_realtime.py:" in logs[2]["defined_at"]
    assert timer.stats().errors == 3


async def test_an_on_error_that_raises_is_logged(logs):
    timer = JobTimer(on_error=lambda error, job: [][0])
    timer.after(0, lambda: 1 / 0)
    timer.after(0, int)
    assert timer.flush() == 2
    assert logs[0]["event"] == "on_error failed"


async def test_an_async_job_is_active_until_its_task_ends_and_can_reschedule_itself():
    timer, seen = JobTimer(), []

    async def run():
        await asyncio.sleep(0)
        seen.append(job.active)
        if len(seen) == 1:
            job.reschedule(0.001)

    job = timer.after(0, run)
    await until(lambda: not job.active)
    assert (seen, timer.pending) == ([True, True], 0)


async def test_an_async_repeat_skips_beats_while_its_last_run_is_unfinished():
    timer, gate, started, beats = JobTimer(), asyncio.Event(), [], []

    async def slow():
        started.append(1)
        await gate.wait()

    job = timer.every(0.002, slow)
    timer.every(0.002, beats.append, 1)
    await until(lambda: len(beats) > 10)
    assert len(started) == 1
    gate.set()
    await until(lambda: len(started) > 1)
    job.cancel()


async def test_leaving_async_with_waits_for_tasks_and_then_cancels_them(monkeypatch):
    monkeypatch.setattr(_realtime, "TASK_GRACE_SECONDS", 0.3)
    ended = []

    async def work(seconds):
        try:
            await asyncio.sleep(seconds)
            ended.append("done")
        except asyncio.CancelledError:
            ended.append("cancelled")

    async with JobTimer() as timer:
        timer.after(0, work, 0.01)
        timer.after(0, work, 600)
        waiting = timer.after(600, int)
        timer.flush()
    assert (ended, waiting.active) == (["done", "cancelled"], False)


async def test_other_threads_push_in_order_and_are_refused_the_rest():
    timer, ran = JobTimer.instance(), []

    def elsewhere():
        for call in (JobTimer.instance, lambda: timer.after(1, int), lambda: timer.every(1, int)):
            with pytest.raises(RuntimeError, match=r"keep the timer.*push"):
                call()
        for n in range(10_000):
            timer.push(ran.append, n)

    await asyncio.to_thread(elsewhere)
    await until(lambda: len(ran) == 10_000)
    assert ran == sorted(ran)


async def test_jobs_do_not_inherit_context_variables():
    variable, seen = contextvars.ContextVar("request", default=None), []
    variable.set("secret")

    async def look():
        seen.append(variable.get())

    JobTimer.instance().after(0, look)
    JobTimer.instance().after(0, lambda: seen.append(variable.get()))
    await until(lambda: len(seen) == 2)
    assert seen == [None, None]


@both_loops
def test_a_loop_that_ends_with_jobs_waiting_leaves_no_warning(loop):
    program = f"""
import {loop} as library
from jobserver import JobTimer
async def main(): JobTimer.instance().every(60, print)
library.run(main())
loop = library.new_event_loop()
loop.run_until_complete(main())
loop.call_soon(lambda: (JobTimer().after(0, print), loop.stop()))
loop.run_forever()
loop.close()
"""
    result = subprocess.run([sys.executable, "-X", "dev", "-c", program], capture_output=True, text=True)
    assert (result.returncode, [line for line in result.stderr.splitlines() if " took " not in line]) == (0, [])


async def test_a_condition_that_raises_cancelled_error_stops_nothing():
    errors, future = [], asyncio.get_running_loop().create_future()
    future.cancel()
    JobTimer(on_error=lambda error, job: errors.append(error)).every(0.001, pytest.fail, condition=future.result)
    await until(lambda: len(errors) > 1)


async def test_after_every_task_was_cancelled_the_next_call_revives_the_timer():
    timer, ran = JobTimer(), []
    timer.after(0.001, ran.append, 1)
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.wait(others)
    timer.after(600, int)
    await until(lambda: ran)


async def test_the_timer_is_revived_even_if_all_its_jobs_had_been_cancelled():
    timer, ran = JobTimer(), []
    timer.after(0.001, int).cancel()
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.wait(others)
    timer.after(0.01, ran.append, 1)
    await until(lambda: ran)


async def test_a_first_scale_moves_many_jobs_within_one_flush():
    root = JobTimer()
    child = root.child()
    for _ in range(5000):
        child.after(600, int)
    child.scale = 2
    child.after(0, int)
    assert root.flush() == 1


@both_loops
def test_the_timer_follows_its_loop_to_another_thread(loop):
    async def instance():
        return JobTimer.instance()

    loop, ran = __import__(loop).new_event_loop(), threading.Event()
    timer = loop.run_until_complete(instance())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    timer.push(timer.after, 0.001, ran.set)
    try:
        assert ran.wait(20)
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


async def test_jobs_run_in_the_flush_task_even_after_one_has_cancelled_it():
    timer, tasks = JobTimer(), []

    def job():
        tasks.append(asyncio.current_task())
        assert "flush_task" in tasks[-1].get_stack()[-1].f_code.co_filename
        tasks[-1].cancel()

    timer.every(0.001, job, times=2)
    await until(lambda: len(tasks) == 2)
    assert ([task.get_name() for task in set(tasks)], timer.stats().errors) == (["JobTimer"] * 2, 0)


@both_loops
def test_jobs_go_on_when_a_loop_that_one_has_stopped_is_run_again(loop):
    async def start():
        JobTimer.instance().after(0, sys.exit)
        JobTimer.instance().after(0.01, done.set_result, "ran")

    loop = __import__(loop).new_event_loop()
    done = loop.create_future()
    try:
        with pytest.raises(SystemExit):
            loop.run_until_complete(start())
            loop.run_until_complete(done)
        assert loop.run_until_complete(done) == "ran"
    finally:
        loop.close()


async def test_jobs_of_one_millisecond_keep_their_order_whenever_they_were_scheduled(monkeypatch):
    now, ran = 0.0, []
    monkeypatch.setattr("jobserver.timer.core._real.monotonic", lambda: now)
    timer = JobTimer()
    idle = timer.after(1, int)
    for now in (0.0, 0.5, 10.0, 50.0, 58.0, 59.0, 59.5, 59.9):
        timer.after(60.0005 - now, ran.append, now)
        idle.reschedule(60.0005 - now)
        timer.flush()
    now = 60.001
    assert (timer.flush(), len(ran), ran) == (9, 8, sorted(ran))
