"""The timer on the real clock."""

from __future__ import annotations

import asyncio
from contextvars import Context
from math import inf
from typing import Any, Self

from jobserver._tasks import run_to_the_end
from jobserver.timer._calendar import Calendar
from jobserver.timer._flush_task import FlushTask
from jobserver.timer._tasks import LoopDriver, running_loop
from jobserver.timer._timer import ErrorHandler, Timer
from jobserver.timer.core import _checks
from jobserver.timer.core._queue import Queue
from jobserver.timer.core._real import GRAIN

TASK_GRACE_SECONDS = 5.0


class JobTimer(Timer):
    """A timer on the running event loop. Most programs want `JobTimer.instance()`.

    A job's error goes to `on_error(exc, job)`, or to the log. An `async def` job runs as a task.
    """

    _driver: LoopDriver

    def __init__(self, on_error: ErrorHandler | None = None) -> None:
        flusher = self._flusher = FlushTask(running_loop(), on_cancelled=self._revive_at_next_call)
        if on_error is not None:
            _checks.function("on_error", on_error)
        super().__init__(LoopDriver(on_error, flusher.schedule), Queue(flusher.queue, GRAIN), Calendar(flusher.queue))
        self._shared = False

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

    def flush(self) -> int:
        """Run what is due now, and count it. The flush task does this for you."""
        self._driver.check_thread()
        self._check_outside_job("flush")
        self._driver.collect()
        queue = self._flusher.queue
        before = queue.fired
        try:
            Context().run(queue.flush, inf)
        finally:
            self._flusher.schedule()
        return queue.fired - before

    def close(self) -> None:
        """Cancel every job for good. Tasks that jobs have started run on."""
        try:
            super().close()
        finally:
            if self._closed:
                self._flusher.stop()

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
        if self._flusher.task is not None:
            tasks.add(self._flusher.task)
        if tasks:
            await asyncio.wait(tasks, timeout=TASK_GRACE_SECONDS)

    def _check_owned(self, action: str) -> None:
        if self._shared:
            raise RuntimeError(f"JobTimer.instance() is shared, so it refuses {action}; use a child() of it")

    def _revive_at_next_call(self) -> None:
        self._driver.thread = 0  # that call then fails the thread check, which starts a new flush task
