"""The timer on the real clock, and the one task that flushes it.

Resuming a task costs up to half as much again as a callback. So the task only owns an alarm: a callback that flushes
with it as the current task, and that ends when it does.
"""

from __future__ import annotations

import asyncio
from asyncio import _enter_task, _leave_task
from collections.abc import Callable, Hashable
from contextvars import Context
from math import ceil, inf
from threading import get_ident
from time import monotonic
from types import FunctionType
from typing import Any, Self

from jobserver._log import log
from jobserver._tasks import run_to_the_end
from jobserver.timer import _checks
from jobserver.timer._calendar import Calendar
from jobserver.timer._checks import NOT_PLAIN, Seconds
from jobserver.timer._driver import FATAL
from jobserver.timer._job import Job
from jobserver.timer._queue import CONTENT, DUE
from jobserver.timer._slots import MAX_JOBS_IN_SLOT, BareJob, SlotQueue
from jobserver.timer._tasks import LoopDriver, running_loop
from jobserver.timer._timer import ErrorHandler, Timer

TASK_GRACE_SECONDS = 5.0
LONGEST_SLEEP = 3600.0


class JobTimer(Timer):
    """A timer on the running event loop. Most programs want `JobTimer.instance()`.

    A job's error goes to `on_error(exc, job)`, or to the log. An `async def` job runs as a task.
    """

    _driver: LoopDriver
    _queue: SlotQueue

    def __init__(self, on_error: ErrorHandler | None = None) -> None:
        driver = LoopDriver(on_error, self._arm)
        if on_error is not None:
            _checks.function("on_error", on_error)
        queue = SlotQueue(self, driver, self._arm)
        super().__init__(driver, queue, Calendar(queue))
        self._loop = driver.loop
        self._flush = queue.flush
        self._shared = False
        self._flush_task: asyncio.Task[None] | None = None
        self._alarm: asyncio.Handle | None = None
        self._alarm_at = inf

    @classmethod
    def instance(cls) -> JobTimer:
        """The running loop's shared timer. To pause, scale or clear your jobs, put them on a `child()`."""
        loop = running_loop()
        # Kept on the loop, because a table of loops would keep each one alive through its timer.
        timer: JobTimer | None = getattr(loop, "_jobserver_timer", None)
        if timer is None:
            timer = vars(loop)["_jobserver_timer"] = JobTimer()
            timer._shared = True
        return timer

    def after(
        self, delay: Seconds, fn: Callable[..., object] | None = None, *args: Any, key: Hashable | None = None
    ) -> Job:
        """Call `fn(*args)` once, after `delay`. With no `fn` it is a cooldown: see `remaining`.

        A job that already has this `key` is cancelled.
        """
        # A bare job is made and filed here, with few calls. Anything else, errors included, takes the general way.
        if key is None and fn is not None and get_ident() == self._driver.thread and not self._closed:
            queue = self._queue
            span: Any = delay if type(delay) is float or type(delay) is int else 0.0
            try:
                tick = ceil((monotonic() * queue.gain + queue.offset + span * 1e6) / 1e3)
            except (ValueError, OverflowError):
                span = 0.0
            if span > 0.0:
                if type(fn) is not FunctionType or fn.__code__.co_flags & NOT_PLAIN:
                    _checks.function("fn", fn, True)
                slot = queue.open.get(tick)
                if slot is None or len(slot[CONTENT]) >= MAX_JOBS_IN_SLOT:
                    slot = queue.open_slot(tick)
                job = BareJob()
                job._fn = fn
                job._args = args
                job._entry = slot
                job._due = slot[DUE]  # shared, so the job needs no float of its own
                slot[CONTENT].append(job)
                queue.bare += 1
                return job
        return super().after(delay, fn, *args, key=key)

    def flush(self) -> int:
        """Run what is due now, and count it. The flush task does this for you."""
        self._driver.check_thread()
        self._check_outside_job("flush")
        self._driver.collect()
        before = self._driver.fired
        try:
            Context().run(self._flush, False)
        finally:
            self._arm()
        return self._driver.fired - before

    def close(self) -> None:
        """Cancel every job for good. Tasks that jobs have started run on."""
        try:
            super().close()
        finally:
            if self._closed and self._flush_task is not None and not self._loop.is_closed():
                self._flush_task.cancel()

    async def __aenter__(self) -> Self:
        self._check_owned("close")
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self.close()
        ending = self._end_tasks(self._driver.tasks - {asyncio.current_task()})
        await (run_to_the_end(ending) if asyncio.CancelledError in exc_info else ending)

    async def _end_tasks(self, tasks: set[asyncio.Task[Any]]) -> None:
        try:
            if tasks:
                await asyncio.wait(tasks, timeout=TASK_GRACE_SECONDS)
        finally:
            for task in tasks:
                task.cancel()
        if self._flush_task is not None:
            tasks.add(self._flush_task)
        if tasks:
            await asyncio.wait(tasks, timeout=TASK_GRACE_SECONDS)

    def _check_owned(self, action: str) -> None:
        if self._shared:
            raise RuntimeError(f"JobTimer.instance() is shared, so it refuses {action}; use a child() of it")

    def _own_jobs(self) -> list[Any]:
        return super()._own_jobs() + self._queue.bare_jobs()

    def _own_count(self) -> int:
        return super()._own_count() + self._queue.bare

    def _set_speed(self, speed: float) -> None:
        self._queue.set_speed(speed)
        self._calendar.arm()

    # The flush task

    def _arm(self) -> None:
        if self._closed or self._loop.is_closed():
            return
        if self._flush_task is None or self._flush_task.done():
            if self._queue.first() is not None:  # even an empty slot, as a later one wouldn't call this again
                self._start_flush_task()
        elif (at := self._queue.next_alarm()) < self._alarm_at:
            self._set_alarm(at)

    def _start_flush_task(self) -> None:
        async def live() -> None:
            await asyncio.sleep(0)
            await asyncio.Future()

        def ended(task: asyncio.Task[None]) -> None:
            if task is self._flush_task:
                self._set_alarm(inf)
                self._driver.thread = 0  # the next call then fails the thread check, and that starts a new task

        # A loop may end at any moment. Started by hand and marked, the task then leaves neither
        # "never awaited" nor "destroyed but pending" behind.
        life = live()
        life.send(None)
        self._flush_task = asyncio.Task(life, loop=self._loop, name="JobTimer", context=Context())
        self._flush_task._log_destroy_pending = False  # type: ignore[attr-defined]
        self._flush_task.add_done_callback(ended)
        self._set_alarm(-inf)

    def _set_alarm(self, at: float) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm, self._alarm_at = None, at
        if at < inf:
            # Waking early is harmless, as a flush goes by monotonic() and not by the loop's clock.
            wait = at - monotonic()
            if wait > LONGEST_SLEEP:
                wait = LONGEST_SLEEP
            wait = ceil(wait * 1e3) / 1e3 if wait > 0.0 else 0.0  # uvloop would round down, or spin
            self._alarm = self._loop.call_later(wait, self._ring, context=Context())

    def _ring(self) -> None:
        self._alarm, task = None, self._flush_task
        if task is None or task.cancelling():
            return
        _enter_task(self._loop, task)
        try:
            self._flush(True)
        except FATAL:
            raise
        except BaseException as error:  # not a job's own, but such as a key's `__hash__` can raise
            log("error", "flush failed", exc_info=error)
        finally:
            _leave_task(self._loop, task)
            if not task.cancelling():
                self._set_alarm(self._queue.next_alarm())
            elif not self._closed:  # a job has cancelled its current task
                self._start_flush_task()
