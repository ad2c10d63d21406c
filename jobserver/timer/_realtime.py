"""The timer on the real clock, and the one task that flushes it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Hashable, Iterator
from contextvars import Context
from math import ceil, inf
from threading import get_ident
from time import monotonic
from typing import Any, Self

from jobserver._log import describe, log
from jobserver.timer._checks import Seconds
from jobserver.timer._core import TimerCore
from jobserver.timer._job import JOB_ERRORS, Job
from jobserver.timer._queue import Slot
from jobserver.timer._repeat import Repeat
from jobserver.timer._root import SLICE_SECONDS, ErrorHandler, RootTimer

TASK_GRACE_SECONDS = 5.0
LONGEST_SLEEP = 3600.0
PUSHES_PER_TURN = 2000


class JobTimer(RootTimer):
    """A timer on the running event loop. Most programs want `JobTimer.instance()`.

    A job's error goes to `on_error(exc, job)`, or to the log. An `async def` job runs as a task.
    """

    _rate = 1e3
    _grace = 0.0
    _runs_tasks = True

    def __init__(self, on_error: ErrorHandler | None = None) -> None:
        self._loop = _running_loop()
        super().__init__(on_error)
        self._queue.spare = 4096
        self._gain, self._offset = self._rate, -self._anchor  # ticks = monotonic() * gain + offset
        self._shared = self._collecting = False
        self._flush_task: asyncio.Task[None] | None = None
        self._alarm: asyncio.Future[None] | None = None
        self._alarm_at = inf
        self._tasks: set[asyncio.Task[Any]] = set()

    @classmethod
    def instance(cls) -> JobTimer:
        """The running loop's shared timer. To pause, scale or clear your jobs, put them on a `child()`."""
        loop = _running_loop()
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
        # The common case, inlined: a positive number of seconds and no key.
        # Anything else, errors included, goes to the general code.
        if key is None and callable(fn) and get_ident() == self._thread:
            span: Any = delay
            try:
                tick = ceil(monotonic() * self._gain + self._offset + span * 1e3)
            except (TypeError, ValueError, OverflowError):
                span = 0.0
            if span > 0.0:
                queue = self._queue
                slot = queue.slots.get(tick)
                if slot is None:
                    if self._closed:
                        self._check_open()
                    slot = queue.open(tick, tick - 1.0, self)
                    if queue.ticks[0] == tick:
                        self._arm()
                job = Job()
                job._fn = fn
                job._args = args
                job._slot = slot
                job._due = slot.opens  # shared, so the job needs no float of its own
                slot.append(job)
                queue.live += 1
                return job
        return super().after(delay, fn, *args, key=key)

    def flush(self) -> int:
        """Run what is due now, and count it. The flush task does this for you."""
        self._check_thread()
        return self._flush_now()

    def close(self) -> None:
        """Cancel every job for good. Tasks that jobs have started run on."""
        try:
            super().close()
        finally:
            if self._closed:
                self._queue.sweep()  # with no slots left, `after` is sure to check
                self._ring()

    async def __aenter__(self) -> Self:
        self._check_owned("close")
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self.close()
        tasks = self._tasks - {asyncio.current_task()}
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

    def _on_own_thread(self) -> bool:
        if asyncio._get_running_loop() is not self._loop:
            return self._thread in (get_ident(), 0) and not self._loop.is_running()
        if get_ident() != self._thread:  # the loop has moved, or the flush task has ended
            self._thread = get_ident()
            self._arm()
        return True

    def _takes_push_directly(self) -> bool:
        return asyncio._get_running_loop() is self._loop  # a loop at rest may start in any thread, at any time

    # The clock

    def _source(self) -> float:
        return monotonic() * 1e3

    def _ticks(self) -> float:
        return monotonic() * self._gain + self._offset

    def _retime(self, paused: bool, scale: float) -> None:
        super()._retime(paused, scale)
        self._gain, self._offset = self._speed * self._rate, self._base - self._anchor * self._speed

    # The flush task

    def _arm(self) -> None:
        if self._flush_task is None or self._flush_task.done():
            if self._queue.ticks and not self._closed and not self._loop.is_closed():
                self._start_flush_task()
        elif self._alarm is not None and self._next_due() < self._alarm_at:
            self._ring()

    def _start_flush_task(self) -> None:
        # A loop may end at any moment. Started by hand and marked, the task then leaves neither
        # "never awaited" nor "destroyed but pending" behind.
        flushes = self._flush_forever()
        flushes.send(None)
        self._flush_task = asyncio.Task(flushes, loop=self._loop, name="JobTimer", context=Context())
        self._flush_task._log_destroy_pending = False  # type: ignore[attr-defined]
        # If someone cancels every task, the next call fails the thread check, and that starts a new one.
        self._flush_task.add_done_callback(lambda _: setattr(self, "_thread", 0))

    async def _flush_forever(self) -> None:
        await asyncio.sleep(0)
        while not self._closed:
            now = monotonic()
            self._flush(now * 1e3, now + SLICE_SECONDS)
            self._alarm_at = self._next_due()
            wait = self._alarm_at / 1e3 - monotonic()
            if wait <= 0.0 or self._closed:
                await asyncio.sleep(0)
                continue
            # Waking early is harmless, as the flush goes by monotonic() and not by the loop's clock.
            self._alarm = self._loop.create_future()
            wait = ceil(min(wait, LONGEST_SLEEP) * 1e3) / 1e3  # uvloop would round down, or spin
            handle = self._loop.call_later(wait, self._ring) if self._alarm_at < inf else None
            try:
                await self._alarm
            finally:
                if handle is not None:
                    handle.cancel()

    def _ring(self) -> None:
        alarm, self._alarm = self._alarm, None
        if alarm is not None and not alarm.done() and not self._loop.is_closed():
            alarm.set_result(None)

    def _hand_over(self, action: Callable[[], object]) -> None:
        if self._loop.is_closed():
            raise RuntimeError("this timer's event loop has closed")
        super()._hand_over(action)
        if not self._collecting:
            self._collecting = True
            self._loop.call_soon_threadsafe(self._collect_some, context=Context())

    def _collect_some(self) -> None:
        self._collecting = False
        self._collect(PUSHES_PER_TURN)
        if self._inbox and not self._collecting:
            self._collecting = True
            self._loop.call_soon(self._collect_some)

    # Running

    def _run_slot(self, slot: Slot, jobs: Iterator[Job], closes: float, deadline: float) -> None:
        # `Job._run` and `Repeat._run` for their plain cases, inlined: calls are most of a job's cost.
        queue = self._queue
        next_slot, next_opens, next_closes = slot, inf, inf
        # The time is read once for all repeats, so come back for a new reading if this takes long.
        now, deadline = self._ticks(), min(deadline, monotonic() + SLICE_SECONDS)
        job: Any
        for job in jobs:
            if job._slot is not slot:
                continue
            if job._due > closes:
                self._file(job, job._due)
            elif type(job) is Job:
                self._fired += 1
                try:
                    result = job._fn(*job._args)
                    if result is not None and (task := self._adopt(result, job, self)) and job._slot is slot:
                        job._outlast(self, task)
                except JOB_ERRORS as error:
                    self._report(error, job)
                finally:
                    if job._slot is slot:
                        job._slot = job._fn = job._args = None
                        queue.live -= 1
            elif type(job) is Repeat and (due := job._due + job._stride) > now:
                job._due = due
                # Neighbours share their next slot, unless a sweep has emptied it meanwhile.
                if next_opens < due <= next_closes and next_slot:
                    next_slot.append(job)
                    job._slot = next_slot
                else:
                    self._file(job, due)
                    next_slot = job._slot
                    next_opens, next_closes = next_slot.opens, next_slot.tick
                self._fired += 1
                try:
                    result = job._fn(*job._args)
                    if result is not None:
                        job._await(self._adopt(result, job, self))
                except JOB_ERRORS as error:
                    self._report(error, job)
            else:
                job._run(self)
            if monotonic() > deadline or self._paused:
                return

    def _adopt(self, result: object, job: Job, timer: TimerCore) -> asyncio.Task[Any] | None:
        if not asyncio.iscoroutine(result):
            return None

        def finished(task: asyncio.Task[Any]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()) is not None:
                timer._report(error, job)

        task = self._loop.create_task(result, context=Context())
        self._tasks.add(task)
        task.add_done_callback(finished)
        return task

    def _report(self, error: BaseException, job: Job) -> None:
        self._errors += 1
        if self._on_error is None:
            log("error", "job failed", exc_info=error, **(describe(job._fn) if job.active else {}))
            return
        try:
            self._on_error(error, job)
        except JOB_ERRORS as second:
            log("error", "on_error failed", exc_info=second, handling=repr(error))


def _running_loop() -> asyncio.AbstractEventLoop:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        raise RuntimeError(
            "a JobTimer needs a running event loop in this thread; get it on the loop, keep the timer, "
            "and call timer.push(fn, *args) from other threads. With no loop at all, use a ManualTimer"
        ) from None
