"""One-shot jobs, keys and errors, on the manual clock."""

import contextvars
import gc
import math
import threading
import tracemalloc
import weakref
from datetime import timedelta

import pytest

from jobserver import ManualTimer


@pytest.fixture
def timer():
    return ManualTimer()


def test_jobs_run_in_due_order_and_ties_in_the_order_scheduled(timer):
    ran = []
    for name, delay in (("c", 2), ("a", 0.1 + 0.2), ("b", 0.3), ("d", timedelta(seconds=2))):
        timer.after(delay, lambda name: ran.append((name, timer.now)), name)
    timer.advance(5)
    assert ran == [("a", 0.3), ("b", 0.3), ("c", 2), ("d", 2)]
    assert timer.now == 5


@pytest.mark.parametrize(("step", "steps"), [(0.1, 3), (1 / 30, 30), (1 / 60, 36000), (1 / 128, 3), (1 / 7, 7)])
def test_small_steps_add_up_exactly(timer, step, steps):
    job = timer.after(step * steps, lambda: None)
    for _ in range(steps - 1):
        timer.advance(step)
    assert job.active
    timer.advance(step)
    assert not job.active


@pytest.mark.parametrize("nested", [False, True])
def test_a_chain_of_delays_gathers_no_rounding(timer, nested):
    clock = timer.child().child() if nested else timer
    times = []

    def tick():
        times.append(clock.now)
        clock.after(1 / 60, tick)

    clock.after(1 / 60, tick)
    timer.advance(10)
    assert (len(times), times[-1]) == (600, 10)


def test_a_negative_delay_is_zero_and_still_not_inside_the_call(timer):
    ran = []
    timer.after(-5, ran.append, 1)
    assert ran == []
    assert timer.flush() == 1


def test_infinity_never_fires_and_can_be_rescheduled(timer):
    job = timer.after(math.inf, lambda: None)
    timer.advance(1e9)
    assert (job.remaining, timer.pending) == (math.inf, 1)
    job.reschedule(1)
    timer.advance(1)
    assert not job.active


async def coroutine():
    pass


@pytest.mark.parametrize(
    ("call", "error", "named"),
    [
        (lambda t: t.after(math.nan, print), ValueError, "delay"),
        (lambda t: t.after("1", print), TypeError, "delay"),
        (lambda t: t.after(1, "print"), TypeError, "fn"),
        (lambda t: t.after(1, None, "argument"), TypeError, "fn"),
        (lambda t: t.after(1, coroutine), TypeError, "spawn"),
        (lambda t: t.every(0.0009, print), ValueError, "interval"),
        (lambda t: t.every(1, None), TypeError, "fn"),
        (lambda t: t.every(1, print, first=math.nan), ValueError, "first"),
        (lambda t: t.every(1, print, times=0), ValueError, "times"),
        (lambda t: t.every(1, print, missed="drop"), ValueError, "missed"),
        (lambda t: t.every(1, print, condition=True), TypeError, "condition"),
        (lambda t: t.push(print, after=math.nan), ValueError, "after"),
        (lambda t: t.script(print), TypeError, "generator"),
        (lambda t: t.advance(-1), ValueError, "seconds"),
        (lambda t: setattr(t, "scale", 0), ValueError, "scale"),
    ],
)
def test_a_bad_argument_is_refused_by_name(timer, call, error, named):
    with pytest.raises(error, match=named):
        call(timer)
    assert timer.pending == 0


def test_an_async_job_behind_a_lambda_is_refused_when_it_runs(timer):
    timer.after(0, lambda: coroutine())
    with pytest.raises(TypeError, match="spawn"):
        timer.flush()


def test_a_key_replaces_its_job_and_no_function_is_a_cooldown(timer):
    first = timer.after(1, pytest.fail, key="hit")
    timer.after(1.5, key="hit")
    timer.advance(1)
    assert (first.active, timer.remaining("hit"), timer.child().remaining("hit")) == (False, 0.5, 0.0)
    timer.advance(0.5)
    assert (timer.remaining("hit"), timer.cancel("hit"), timer.pending) == (0.0, False, 0)


def test_a_refused_call_leaves_the_keyed_job_alone(timer):
    job = timer.after(1, key="hit")
    with pytest.raises(ValueError):
        timer.after(math.nan, key="hit")
    assert job.active


def test_an_error_is_raised_with_the_other_jobs_still_queued(timer):
    ran = []
    timer.child().after(1, lambda: 1 / 0)
    timer.after(1, ran.append, "next")
    with pytest.raises(ZeroDivisionError):
        timer.advance(2)
    assert (ran, timer.pending, timer.now) == ([], 1, 1)
    assert timer.flush() == 1


def test_on_error_gets_the_error_and_a_repeat_goes_on():
    seen = []
    timer = ManualTimer(on_error=lambda error, job: seen.append((type(error), job)))
    job = timer.child().every(1, lambda: 1 / 0)
    timer.advance(2)
    assert seen == [(ZeroDivisionError, job)] * 2
    stats = timer.stats()
    assert (stats.pending, stats.fired, stats.errors) == (1, 2, 2)


def test_a_running_job_is_active_and_can_reschedule_itself(timer):
    seen = []

    def run():
        seen.append((timer.now, job.active))
        if len(seen) == 1:
            job.reschedule(2)

    job = timer.after(1, run)
    timer.advance(9)
    assert seen == [(1, True), (3, True)]
    assert not job.cancel()
    with pytest.raises(RuntimeError, match="finished"):
        job.reschedule(1)


@pytest.mark.parametrize("call", [lambda t: t.flush(), lambda t: t.advance(1)])
def test_a_job_cannot_drive_its_own_timer(timer, call):
    timer.after(0, call, timer)
    with pytest.raises(RuntimeError, match="inside a job"):
        timer.flush()


def test_what_a_job_schedules_waits_for_the_next_flush(timer):
    child = timer.child()
    timer.after(0, lambda: (timer.after(0, int), child.after(0, int)))
    child.after(0, int)
    assert [timer.flush() for _ in range(3)] == [2, 2, 0]


def test_advance_finishes_a_zero_delay_chain_and_raises_on_an_endless_one(timer):
    def chain(left):
        if left:
            timer.after(0, chain, left - 1)

    chain(5000)
    timer.advance(1)
    assert timer.pending == 0
    chain(math.inf)
    with pytest.raises(RuntimeError, match=r"zero-delay.*chain"):
        timer.advance(1)
    chain(3)
    timer.advance(1)


def test_jump_runs_nothing_and_late_jobs_see_the_present(timer):
    seen = []
    timer.after(1, lambda: seen.append(timer.now))
    timer.jump(3)
    assert seen == []
    timer.advance(0)
    assert seen == [3]


@pytest.mark.parametrize("ending", ["cancel", "run"])
def test_an_ended_job_lets_go_at_once(timer, ending):
    class Thing:
        def __call__(self, *args):
            return True

    things = [Thing(), Thing(), Thing()]
    refs = [weakref.ref(thing) for thing in things]
    timer.after(99, int)
    job = timer.every(1, things[0], things[1], condition=things[2], times=1)
    del things
    job.cancel() if ending == "cancel" else timer.advance(1)
    assert [ref() for ref in refs] == [None] * 3


@pytest.mark.parametrize("churn", ["cancel", "earlier", "there and back", "key", "pause"])
def test_memory_follows_live_jobs(timer, churn):
    child = timer.child()
    job = child.after(1e6, int)
    action = {
        "cancel": lambda n: child.after(n, int).cancel(),
        "earlier": lambda n: job.reschedule(1e6 - n),
        "there and back": lambda n: (job.reschedule(1), job.reschedule(1e6 - timer.now), timer.advance(2)),
        "key": lambda n: child.after(n + 1, key="buff"),
        "pause": lambda n: (child.pause(), setattr(child, "scale", n + 1), child.resume()),
    }[churn]
    tracemalloc.start()
    try:
        for n in range(10_000):
            action(n)
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 30_000
    finally:
        tracemalloc.stop()


def test_jobs_do_not_see_the_callers_context_variables(timer):
    variable, seen = contextvars.ContextVar("request", default=None), []
    variable.set("secret")
    timer.after(0, lambda: seen.append(variable.get()))
    timer.flush()
    assert seen == [None]


def test_another_thread_may_only_push(timer):
    seen = []

    def elsewhere():
        timer.push(seen.append, "pushed", after=1)
        with pytest.raises(RuntimeError, match="push"):
            timer.after(0, int)
        seen.append("refused")

    thread = threading.Thread(target=elsewhere)
    thread.start()
    thread.join()
    timer.advance(1)
    assert seen == ["refused", "pushed"]
