"""One library doing one piece of timer work, in a process of its own: `timer_side WORK SIDE JOBS SECONDS`.

Prints its figures as JSON. The garbage collector is left as Python sets it, unless the work says otherwise.
"""

from __future__ import annotations

import asyncio
import gc
import json
import random
import sys
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import psutil
import uvloop

from jobserver import FrameLoop, JobTimer

Figures = dict[str, float]
BEAT = 0.25
ROUNDS = 10


class CallLater:
    """`loop.call_later`. The other sides override what their library does differently."""

    def __init__(self) -> None:
        self.after: Callable[..., Any] = asyncio.get_running_loop().call_later

    def cancel_all(self, handles: list[Any]) -> None:
        for handle in handles:
            handle.cancel()

    def postpone_all(self, handles: list[Any], delay: float, fn: Callable[..., None]) -> None:
        after = self.after
        for index, handle in enumerate(handles):
            handle.cancel()
            handles[index] = after(delay, fn)

    def start_repeat(self, first: float, count_down: Countdown) -> None:
        after = self.after

        def rearm() -> None:
            after(BEAT, rearm)
            count_down.left -= 1
            if not count_down.left:
                count_down.done.set()

        after(first, rearm)


class Jobserver(CallLater):
    def __init__(self) -> None:
        self.after = JobTimer.instance().after

    def postpone_all(self, handles: list[Any], delay: float, fn: Callable[..., None]) -> None:
        for job in handles:
            job.reschedule(delay)

    def start_repeat(self, first: float, count_down: Countdown) -> None:
        JobTimer.instance().every(BEAT, count_down.callback(), first=first)


class Twisted(CallLater):
    """On its own reactor, which `main` runs in place of a loop."""

    def __init__(self) -> None:
        from twisted.internet import reactor

        self.after = reactor.callLater

    def postpone_all(self, handles: list[Any], delay: float, fn: Callable[..., None]) -> None:
        for call in handles:
            call.reset(delay)


class Pyglet(CallLater):
    """Ticked every millisecond. It cancels by function, so it can't do the work that needs handles."""

    def __init__(self) -> None:
        from pyglet.clock import Clock

        self.clock = clock = Clock()
        self.after = lambda delay, fn: clock.schedule_once(fn, delay)
        self.tick()

    def tick(self) -> None:
        self.clock.tick()
        asyncio.get_running_loop().call_later(0.001, self.tick)

    def start_repeat(self, first: float, count_down: Countdown) -> None:
        self.after(first, lambda _: self.clock.schedule_interval(count_down.callback(), BEAT))


class APScheduler(CallLater):
    def __init__(self) -> None:
        from apscheduler.executors.debug import DebugExecutor
        from apscheduler.schedulers.asyncio import AsyncIOScheduler

        # Jobs run inline, as on the other sides, and not on its thread pool.
        self.scheduler = AsyncIOScheduler(
            executors={"default": DebugExecutor()}, job_defaults={"misfire_grace_time": None}
        )
        self.scheduler.start()
        self.after = lambda delay, fn: self.scheduler.add_job(fn, "date", run_date=self.moment(delay))

    def moment(self, delay: float) -> datetime:
        return datetime.now() + timedelta(seconds=delay)

    def cancel_all(self, handles: list[Any]) -> None:
        for job in handles:
            job.remove()

    def postpone_all(self, handles: list[Any], delay: float, fn: Callable[..., None]) -> None:
        for job in handles:
            job.reschedule("date", run_date=self.moment(delay))

    def start_repeat(self, first: float, count_down: Countdown) -> None:
        self.scheduler.add_job(count_down.callback(), "interval", seconds=BEAT, next_run_time=self.moment(first))


class Signal:
    """An event that both an asyncio task and a Twisted coroutine can await."""

    def __init__(self) -> None:
        if "twisted.internet.reactor" in sys.modules:
            from twisted.internet.defer import Deferred

            self.waiter: Any = Deferred()
            self.set = lambda: self.waiter.callback(None)
        else:
            self.waiter = asyncio.get_running_loop().create_future()
            self.set = lambda: self.waiter.set_result(None)


class Countdown:
    def __init__(self, calls: int) -> None:
        self.left, self.done = calls, Signal()

    def callback(self) -> Callable[..., None]:
        def count(_: object = None) -> None:
            self.left -= 1
            if not self.left:
                self.done.set()

        return count


async def breathe(side: CallLater) -> None:
    """Give the library a turn, in which it may tidy up."""
    turn = Countdown(1)
    side.after(0.001, turn.callback())
    await turn.done.waiter


def delays(jobs: int, low: float, high: float) -> list[float]:
    rng = random.Random(1)
    return [rng.uniform(low, high) for _ in range(jobs)]


def cost(started: float, operations: int) -> Figures:
    return {"cost": (time.process_time() - started) / operations * 1e6}


async def fire(side: CallLater, jobs: int, seconds: float) -> Figures:
    waits, count_down, after = delays(jobs, 0, seconds), Countdown(jobs), side.after
    fn, started = count_down.callback(), time.process_time()
    for wait in waits:
        after(wait, fn)
    await count_down.done.waiter
    return cost(started, jobs)


async def memory(side: CallLater, jobs: int, seconds: float) -> Figures:
    waits, fn, process = delays(jobs, 600, 600 + seconds), Countdown(-1).callback(), psutil.Process()
    before = process.memory_info().rss
    for wait in waits:
        side.after(wait, fn)
    await breathe(side)
    return {"cost": (process.memory_info().rss - before) / jobs}


async def cancel(side: CallLater, jobs: int, seconds: float) -> Figures:
    waits, fn, after = delays(jobs, 60, 60 + seconds), Countdown(-1).callback(), side.after
    started = time.process_time()
    for _ in range(ROUNDS):
        side.cancel_all([after(wait, fn) for wait in waits])
        await breathe(side)
    return cost(started, jobs * ROUNDS)


async def postpone(side: CallLater, jobs: int, seconds: float) -> Figures:
    fn = Countdown(-1).callback()
    handles = [side.after(60.0, fn) for _ in range(jobs)]
    started = time.process_time()
    for _ in range(5 * ROUNDS):
        side.postpone_all(handles, 60.0, fn)
        await breathe(side)
    return cost(started, jobs * 5 * ROUNDS)


async def repeat(side: CallLater, jobs: int, seconds: float) -> Figures:
    runs = round(jobs * seconds / BEAT)
    count_down = Countdown(runs)
    for first in delays(jobs, 0, BEAT):
        side.start_repeat(first, count_down)
    started = time.process_time()
    await count_down.done.waiter
    return cost(started, runs)


async def lateness(side: CallLater, jobs: int, seconds: float) -> Figures:
    late: list[float] = []
    count = (count_down := Countdown(jobs)).callback()

    def note(due: float) -> None:
        late.append(time.monotonic() - due)
        count()

    start = time.monotonic() + 0.05 + jobs * 8e-6  # after the scheduling is over
    for wait in delays(jobs, 0, seconds):
        side.after(start + wait - time.monotonic(), note, start + wait)
    await count_down.done.waiter
    late.sort()
    return {"early": sum(each < 0 for each in late), "p50": late[jobs // 2] * 1e3, "p99": late[jobs * 99 // 100] * 1e3}


async def pause(side: CallLater, jobs: int, seconds: float) -> Figures:
    count_down, due = Countdown(jobs), time.monotonic() + 0.05 + jobs * 6e-6
    fn = count_down.callback()
    for _ in range(jobs):
        side.after(due - time.monotonic(), fn)
    longest = 0.0
    while count_down.left:
        before = time.monotonic()
        await asyncio.sleep(0)
        longest = max(longest, time.monotonic() - before)
    return {"cost": longest * 1e3}


async def longest_call(side: CallLater, jobs: int, seconds: float) -> Figures:
    """In CPU time and with the collector off, as neither a collection nor being descheduled is the call's own."""
    gc.disable()
    longest, top = 0.0, JobTimer.instance()

    def timed(call: Callable[..., Any], *args: Any, **options: Any) -> Any:
        nonlocal longest
        before = time.thread_time()
        result = call(*args, **options)
        longest = max(longest, time.thread_time() - before)
        return result

    for timer, keys in ((top, [None] * jobs), (top.child(), range(jobs))):
        waits = delays(jobs, 600, 600 + seconds)
        handles = [timed(timer.after, wait, print, key=key) for wait, key in zip(waits, keys, strict=True)]
        for job, wait in zip(handles[::4], waits, strict=False):
            timed(job.reschedule, wait)
        for job in handles:
            timed(job.cancel)
    return {"cost": longest * 1e3}


async def frames(side: CallLater, jobs: int, seconds: float) -> Figures:
    loop = FrameLoop(JobTimer.instance(), fps=60, update=lambda dt: None)
    await asyncio.sleep(seconds)
    return {"cost": loop.stats().updates}


WORK = {work.__name__: work for work in (fire, memory, cancel, postpone, repeat, lateness, pause, longest_call, frames)}
SIDES = {
    "compiled": Jobserver,
    "uncompiled": Jobserver,
    "compiled on asyncio": Jobserver,
    "uvloop": CallLater,
    "asyncio": CallLater,
    "Twisted": Twisted,
    "pyglet.clock": Pyglet,
    "APScheduler": APScheduler,
}


def main(work: str, side: str, jobs: str, seconds: str) -> None:
    async def measure() -> None:
        print(json.dumps(await WORK[work](SIDES[side](), int(jobs), float(seconds))))

    if side == "Twisted":
        from twisted.internet.task import react

        react(lambda reactor: measure())
    elif side.endswith("asyncio"):
        asyncio.run(measure())
    else:
        uvloop.run(measure())


if __name__ == "__main__":
    main(*sys.argv[1:])
