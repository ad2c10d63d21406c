"""The driver of a `JobTimer`: it follows an event loop, runs async jobs as tasks, and logs errors.

A repeat's run never overlaps another run under the same key, whichever of the two came first. For that, a timer's
`_unfinished` has the tasks of each key, or of each job without one, and says for each task whether it is a repeat's.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from contextvars import Context
from threading import get_ident
from typing import Any

from jobserver._log import describe, log
from jobserver.timer.core._driver import FATAL, Driver, Run
from jobserver.timer.core._job import Job, cooldown

PUSHES_PER_TURN = 2000


class LoopDriver(Driver):
    def __init__(self, on_error: Callable[[BaseException, Any], object] | None, revive: Callable[[], object]) -> None:
        super().__init__(self._handle, runs_tasks=True)
        self.loop = running_loop()
        self.tasks: set[asyncio.Task[Any]] = set()
        self._handler, self._revive = on_error, revive
        self._collecting = False

    def on_own_thread(self) -> bool:
        if not self._is_on_loop():
            return self.thread in (get_ident(), 0) and not self.loop.is_running()
        if get_ident() != self.thread:  # the loop has moved, or the flush task has ended
            self.thread = get_ident()
            self._revive()
        return True

    def takes_push_directly(self) -> bool:
        return self._is_on_loop()  # a loop at rest may start in any thread, at any time

    def _is_on_loop(self) -> bool:
        try:
            return asyncio.get_running_loop() is self.loop
        except RuntimeError:
            return False

    def hand_over(self, action: Callable[[], object]) -> None:
        if self.loop.is_closed():
            raise RuntimeError("this timer's event loop has closed")
        super().hand_over(action)
        if not self._collecting:
            self._collecting = True
            self.loop.call_soon_threadsafe(self._collect_some, context=Context())

    def _collect_some(self) -> None:
        self._collecting = False
        self.collect(PUSHES_PER_TURN)
        if self.inbox and not self._collecting:
            self._collecting = True
            self.loop.call_soon(self._collect_some)

    def adopt(self, result: object, run: Run) -> None:
        if not isinstance(result, Coroutine):  # not asyncio.iscoroutine, which takes generators before 3.12
            super().adopt(result, run)
            return
        job, key = run.job, _overlap_key(run.job)
        unfinished = run.timer._unfinished = run.timer._unfinished or {}

        def finished(task: asyncio.Task[Any]) -> None:
            self.tasks.discard(task)
            del unfinished[key][task]
            if not unfinished[key]:
                del unfinished[key]
            if not task.cancelled() and (error := task.exception()) is not None and not isinstance(error, FATAL):
                self.report(error, run)

        task = self.loop.create_task(result, context=Context())
        self.tasks.add(task)
        unfinished.setdefault(key, {})[task] = job._repeats
        task.add_done_callback(finished)
        if job.active and not job._is_waiting:
            _hold_until(task, job, job.cancel)

    def holds_back(self, job: Job) -> bool:
        """A repeat then skips this beat, and another job waits."""
        for task, repeats in job._timer._unfinished.get(_overlap_key(job), {}).items():
            if (repeats or job._repeats) and not task.done() and job._fn is not cooldown:
                if not job._is_waiting:
                    _hold_until(task, job, lambda: job._move(0.0))
                return True
        return False

    def _handle(self, error: BaseException, run: Run) -> None:
        if self._handler is None:
            log("error", "job failed", exc_info=error, **describe(run.fn), **run.names())
            return
        try:
            self._handler(error, run.job)
        except FATAL:
            raise
        except BaseException as second:
            log("error", "on_error failed", exc_info=second, handling=error, **describe(run.fn), **run.names())


def _overlap_key(job: Job) -> Hashable:
    return job if job.key is None else job.key


def _hold_until(task: asyncio.Task[Any], job: Job, action: Callable[[], object]) -> None:
    """Keep a job active until the task is done. A `cancel` or a `reschedule` meanwhile comes first."""
    job._timer._queue.base.hold(job)
    order = job._order
    task.add_done_callback(lambda _: job.active and job._order == order and action())


def running_loop() -> asyncio.AbstractEventLoop:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        raise RuntimeError(
            "a JobTimer needs a running event loop in this thread; get it on the loop, keep the timer, "
            "and call timer.push(fn, *args) from other threads. With no loop at all, use a ManualTimer"
        ) from None
