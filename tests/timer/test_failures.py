"""Nothing that a job does is silent, and nothing stops the timer."""

import asyncio
import functools
import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from jobserver import FrameLoop, JobTimer, ManualTimer
from tests.support import both_loops, until


def patrol():
    yield 1


async def async_patrol():
    yield 1


class Guard:
    def patrol(self):
        yield 1


@pytest.mark.parametrize("fn", [patrol, async_patrol, Guard().patrol, functools.partial(patrol), patrol()])
async def test_a_function_with_a_yield_is_refused_wherever_one_is_taken(fn):
    for timer in (JobTimer(), JobTimer().child(), ManualTimer()):
        kept = timer.after(1, int, key="k")
        for call in (
            lambda t: t.after(1, fn),
            lambda t: t.after(1, fn, key="k"),
            lambda t: t.every(1, fn),
            lambda t: t.every(1, int, condition=fn),
            lambda t: t.at(datetime.now(UTC), fn),
            lambda t: t.cron("* * * * *", fn, tz="UTC"),
            lambda t: t.push(fn),
            lambda t: FrameLoop(t, update=fn),
            lambda t: FrameLoop(t, render=fn),
            lambda t: JobTimer(on_error=fn),
            lambda t: ManualTimer(on_error=fn),
        ):
            with pytest.raises(TypeError, match="script"):
                call(timer)
        assert timer.jobs() == [kept]


@pytest.mark.parametrize("kind", [JobTimer, ManualTimer])
@pytest.mark.parametrize("hidden", [patrol, async_patrol])
async def test_a_job_that_returns_a_generator_is_an_error(kind, hidden):
    errors = []
    timer = kind(on_error=lambda error, job: errors.append(error))
    timer.after(0.001, lambda: hidden())
    timer.child().after(0.001, lambda: hidden())
    timer.every(0.001, lambda: timer.cancel("k") and hidden(), key="k")
    condition = timer.every(0.001, pytest.fail, condition=lambda: condition.cancel() and hidden())
    if kind is ManualTimer:
        timer.advance(1)
    await until(lambda: not timer.pending)
    assert [(type(error), "script" in str(error)) for error in errors] == [(TypeError, True)] * 4


class Abort(BaseException):
    pass


def abort(*_):
    raise Abort


async def test_any_error_but_an_exit_is_the_jobs_own(logs):
    def script():
        try:
            yield 600
        finally:
            abort()

    async def later():
        abort()

    timer, failing_handler = JobTimer(), JobTimer(on_error=abort)
    timer.after(0.001, abort)
    timer.after(0.001, later)
    timer.child().after(0, abort)
    timer.every(0.001, lambda: timer.cancel("steady") and abort(), key="steady")
    timer.every(0.001, int, condition=lambda: timer.cancel("asks") and abort(), key="asks")
    timer.after(0.002, timer.script(script()).cancel)
    failing_handler.after(0, abort)
    await until(lambda: len(logs) == 7)
    assert [type(entry["exc_info"]) for entry in logs] == [Abort] * 7
    await asyncio.gather(timer.sleep(0.001), failing_handler.sleep(0.001))


@both_loops
@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
def test_an_exit_is_not_swallowed(loop, error):
    def leave():
        raise error

    async def main():
        JobTimer(on_error=pytest.fail).child().after(0, leave)
        await asyncio.sleep(20)

    with pytest.raises(error), asyncio.Runner(loop_factory=__import__(loop).new_event_loop) as runner:
        runner.run(main())


async def test_a_job_that_cancels_its_current_task_stops_nothing():
    timer, ran = JobTimer(), []
    timer.after(0, lambda: ran.append(asyncio.current_task().cancel()))
    timer.after(0.01, ran.append, "later")
    await until(lambda: ran == [True, "later"])


async def test_a_key_or_a_function_that_breaks_later_stops_nothing(logs):
    class Awkward:
        broken = False

        def __hash__(self):
            return 1 // (not self.broken)

        def __call__(self):
            self.broken = True
            raise KeyError

        def __repr__(self):
            raise ValueError

        def __getattr__(self, name):
            raise (ValueError if self.broken else AttributeError)

    timer, ran, awkward = JobTimer(), [], Awkward()
    timer.after(0, awkward, key=awkward)
    timer.after(0, ran.append, 1)
    await until(lambda: ran)
    assert [entry["event"] for entry in logs] == ["job failed", "flush failed"]


@pytest.mark.parametrize("kind", [JobTimer, ManualTimer])
@pytest.mark.parametrize("scale", [1, 1.0001])
async def test_children_nest_to_any_depth(kind, scale):
    root, ran = kind(), []
    top = timer = root.child()
    for _ in range(sys.getrecursionlimit() + 100):
        timer = timer.child()
        timer.scale = scale
    timer.after(0.001, ran.append, 1)
    last = timer.after(600, int)
    top.pause()
    top.resume()
    if kind is ManualTimer:
        root.advance(1)
    await until(lambda: ran)
    assert (root.jobs(), top.stats().fired) == ([last], 1)
    top.close()
    assert root.pending == 0


async def test_the_log_names_the_key_and_the_timer_even_of_a_job_that_has_replaced_itself(logs):
    def tick():
        player.after(600, tick, key=("poison", 7))
        raise KeyError

    player = JobTimer().child("match").child().child("하늘")
    player.after(0, tick, key=("poison", 7))
    await until(lambda: logs)
    assert [logs[0][name] for name in ("key", "timer")] == ["('poison', 7)", "match/*/하늘"]
    assert logs[0]["function"] == tick.__qualname__


def embedded(setup, **options):
    program = f"""
import asyncio, logging, sys, structlog
from jobserver import JobTimer, Server
{setup}

def log_in():
    password = "hunter" + "2"
    raise ValueError("\\ud558\\ub298")

async def main():
    timer = JobTimer.instance()
    timer.child("ann").after(0, log_in, key="login")
    await timer.sleep(0.01)
    print("alive")

asyncio.run(asyncio.wait_for(main(), 20))
"""
    options = {"stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, encoding="utf-8", **options)


def test_without_a_structlog_configuration_errors_go_to_logging_with_no_local_variables():
    result = embedded("logging.basicConfig(format='%(name)s %(levelname)s %(message)s')")
    assert result.stdout == "alive\n"
    assert result.stderr.startswith("jobserver ERROR job failed function='log_in'")
    assert "key='login' timer='ann'\nTraceback" in result.stderr
    assert "hunter2" not in result.stderr


def test_an_entry_that_stdout_cannot_encode_goes_to_logging():
    result = embedded("structlog.configure()", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, errors="replace")
    assert result.stdout == "alive\n"
    assert "ValueError: \\ud558\\ub298" in result.stderr


@pytest.mark.parametrize("setup", ["", "structlog.configure(logger_factory=structlog.WriteLoggerFactory(sys.stderr))"])
def test_the_timer_outlives_the_reader_of_its_log(setup):
    reader, writer = os.pipe()
    os.close(reader)
    try:
        assert embedded(setup, stderr=writer).stdout == "alive\n"
    finally:
        os.close(writer)
