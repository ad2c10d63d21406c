"""Dates under a `JobTimer`, while the system clock is stepped."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

import pytest

from jobserver import JobTimer
from jobserver.timer.core import _real
from tests.support import until

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
MINUTE, HOUR = timedelta(minutes=1), timedelta(hours=1)


class Machine:
    """Both of its clocks are patched, and move only when told."""

    def __init__(self, monkeypatch):
        self.monotonic, self.date, self.runs = 0.0, NOON.timestamp(), []
        monkeypatch.setattr(time, "time", lambda: self.date)
        monkeypatch.setattr(_real, "monotonic", lambda: self.monotonic)
        self.timer = JobTimer()

    def note(self):
        self.runs.append(self.timer.utcnow)

    def step(self, span):
        self.date += span.total_seconds()

    def wait(self, span):
        for _ in range(int(span.total_seconds())):
            self.monotonic += 1
            self.date += 1
            self.timer.flush()


@pytest.fixture
async def machine(monkeypatch):
    return Machine(monkeypatch)


async def test_dates_are_never_early_by_the_real_system_clock():
    timer, margins = JobTimer(), []
    fast = timer.child()
    fast.scale = 100
    before = datetime.now(UTC)
    assert before - timedelta(microseconds=1) <= timer.utcnow <= datetime.now(UTC) + timedelta(microseconds=1)
    for n in range(200):
        when = before + timedelta(microseconds=257 * n)
        (fast if n % 2 else timer).at(when, lambda when: margins.append(datetime.now(UTC) - when), when)
    await until(lambda: len(margins) == 200)
    assert min(margins) >= timedelta(0)


@pytest.mark.parametrize("scale", [1, 0.125, 4])
async def test_a_step_forward_is_noticed_within_a_minute_and_runs_each_job_once(machine, scale):
    machine.timer.at(NOON + 5 * HOUR, machine.note)
    machine.timer.child().cron("0 * * * *", machine.note, tz="UTC")
    delay = machine.timer.after(HOUR, pytest.fail)
    machine.timer.scale = scale
    machine.step(10 * HOUR)
    machine.wait(MINUTE)
    assert (len(machine.runs), delay.remaining) == (2, 3600 - 60 * scale)


async def test_a_step_back_makes_nothing_early_and_repeats_nothing(machine):
    machine.timer.cron("* * * * *", machine.note, tz="UTC", key="k")
    machine.timer.at(NOON + 2.5 * MINUTE, machine.note)
    machine.wait(2 * MINUTE)
    machine.step(-5 * MINUTE)
    machine.timer.cron("* * * * *", machine.note, tz="UTC", key="k")
    machine.wait(6 * MINUTE)
    assert machine.runs == [NOON + n * MINUTE for n in (1, 2, 2.5, 3)]


async def test_a_job_that_a_pause_holds_is_not_early_after_a_step_back(machine):
    child = machine.timer.child()
    child.at(NOON + MINUTE, machine.note)
    child.pause()
    machine.wait(2 * MINUTE)
    machine.step(-4 * MINUTE)
    child.resume()
    machine.wait(4 * MINUTE)
    assert machine.runs == [NOON + MINUTE]


async def test_a_paused_top_timer_runs_what_fell_due_once_afterwards(machine):
    machine.timer.cron("* * * * *", machine.note, tz="UTC")
    machine.timer.pause()
    machine.wait(2.5 * MINUTE)
    machine.timer.resume()
    machine.timer.flush()
    machine.wait(MINUTE)
    assert machine.runs == [NOON + 2.5 * MINUTE, NOON + 3 * MINUTE]


async def test_a_paused_top_timer_lists_its_dates_in_order(machine):
    jobs = [machine.timer.at(NOON + hours * HOUR) for hours in (3, 2, 1)]
    machine.timer.pause()
    assert machine.timer.jobs() == jobs[::-1]


async def test_an_async_cron_skips_a_run_while_its_last_is_unfinished(machine):
    gate = asyncio.Event()

    async def slow():
        machine.note()
        await gate.wait()

    machine.timer.cron("* * * * *", slow, tz="UTC")
    for _ in range(3):
        machine.wait(MINUTE)
        await asyncio.sleep(0)
    gate.set()
    assert machine.runs == [NOON + MINUTE]
