"""The driver of a `JobTimer`: it follows an event loop, runs async jobs as tasks, and logs errors."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import Context
from threading import get_ident
from typing import Any

from jobserver._log import describe, log
from jobserver.timer._driver import FATAL, Driver, Run

PUSHES_PER_TURN = 2000


class LoopDriver(Driver):
    runs_tasks = True

    def __init__(self, on_error: Callable[[BaseException, Any], object] | None, revive: Callable[[], object]) -> None:
        super().__init__(self._handle)
        self.loop = running_loop()
        self.tasks: set[asyncio.Task[Any]] = set()
        self._handler, self._revive = on_error, revive
        self._collecting = False

    def on_own_thread(self) -> bool:
        if asyncio._get_running_loop() is not self.loop:
            return self.thread in (get_ident(), 0) and not self.loop.is_running()
        if get_ident() != self.thread:  # the loop has moved, or the flush task has ended
            self.thread = get_ident()
            self._revive()
        return True

    def takes_push_directly(self) -> bool:
        return asyncio._get_running_loop() is self.loop  # a loop at rest may start in any thread, at any time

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

    def adopt(self, result: object, run: Run) -> asyncio.Task[Any] | None:
        if not isinstance(result, Coroutine):  # not asyncio.iscoroutine, which takes generators before 3.12
            return super().adopt(result, run)

        def finished(task: asyncio.Task[Any]) -> None:
            self.tasks.discard(task)
            if not task.cancelled() and (error := task.exception()) is not None and not isinstance(error, FATAL):
                self.report(error, run)

        task = self.loop.create_task(result, context=Context())
        self.tasks.add(task)
        task.add_done_callback(finished)
        return task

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


def running_loop() -> asyncio.AbstractEventLoop:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        raise RuntimeError(
            "a JobTimer needs a running event loop in this thread; get it on the loop, keep the timer, "
            "and call timer.push(fn, *args) from other threads. With no loop at all, use a ManualTimer"
        ) from None
