"""The one task that flushes a `JobTimer`. It sleeps until the first job is due."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextvars import Context
from math import inf

from jobserver._log import log
from jobserver.timer.core._driver import FATAL, SLICE_SECONDS
from jobserver.timer.core._real import RealQueue


class FlushTask:
    def __init__(self, loop: asyncio.AbstractEventLoop, on_cancelled: Callable[[], object]) -> None:
        self.queue = RealQueue(self.schedule)
        self.task: asyncio.Task[None] | None = None
        self._loop, self._on_cancelled = loop, on_cancelled
        self._context = Context()  # so that no caller's variables are kept alive
        self._sleep: asyncio.Future[None] | None = None  # the task's last one
        self._alarm: asyncio.Handle | None = None  # which ends that
        self._is_stopped = False

    def schedule(self) -> None:
        """See that the queue is flushed when its first job is due."""
        if self._is_stopped or self._loop.is_closed():
            return
        if self.task is None or self.task.done():
            if self.queue.next_due() < inf:
                self._start()
        elif self._sleep is not None and not self._sleep.done():  # else the task is about to look for itself
            self._cancel_alarm()
            self._set_alarm(self._sleep)

    def stop(self) -> None:
        self._is_stopped = True
        if self.task is not None and not self._loop.is_closed():
            self.task.cancel()

    def _start(self) -> None:
        self._cancel_alarm()
        coroutine = self._run()
        coroutine.send(None)  # or a loop that ends before its next turn would warn that this was never awaited
        self.task = _BackgroundTask(coroutine, loop=self._loop, name="JobTimer", context=self._context)
        self.task.add_done_callback(self._ended, context=self._context)

    def _ended(self, task: asyncio.Task[None]) -> None:
        if task is self.task:
            self._cancel_alarm()
            self._on_cancelled()

    async def _run(self) -> None:
        await asyncio.sleep(0)
        task = self.task
        assert task is not None
        while not task.cancelling():
            sleep = self._sleep = self._loop.create_future()
            self._set_alarm(sleep)
            await sleep
            try:
                Context().run(self.queue.flush, SLICE_SECONDS)
            except FATAL:
                self._replace_task()  # this one ends, and stops the loop, which may be run again
                raise
            except BaseException as error:  # not a job's own, but such as a key's `__hash__` can raise
                log("error", "flush failed", exc_info=error)
        self._replace_task()  # a job has cancelled its current task

    def _replace_task(self) -> None:
        if not self._is_stopped:
            self._start()

    def _set_alarm(self, sleep: asyncio.Future[None]) -> None:
        seconds = self.queue.plan_flush()
        self._alarm = None if seconds == inf else self._loop.call_later(seconds, _end, sleep, context=self._context)

    def _cancel_alarm(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm, self.queue.planned_for = None, inf


def _end(sleep: asyncio.Future[None]) -> None:
    if not sleep.done():  # else its task has been cancelled
        sleep.set_result(None)


class _BackgroundTask(asyncio.Task[None]):
    def __del__(self) -> None:
        """Nothing awaits it, so it is no mistake if its loop ends first, and asyncio need not report that."""
