"""The top of a tree of timers: it owns the thread, the error handler and the flush."""

from __future__ import annotations

from asyncio import Task
from collections import deque
from collections.abc import Callable
from contextvars import Context
from math import inf
from threading import get_ident
from typing import Any, TypeAlias

from jobserver.timer import _checks
from jobserver.timer._core import TimerCore
from jobserver.timer._job import Job
from jobserver.timer._timer import Timer

ErrorHandler: TypeAlias = Callable[[BaseException, Job], object]

SLICE_SECONDS = 0.01  # how long work may keep the event loop waiting


class RootTimer(Timer):
    _runs_tasks = False

    def __init__(self, on_error: ErrorHandler | None) -> None:
        if on_error is not None:
            _checks.function("on_error", on_error, allow_async=False)
        self._root = self
        self._on_error = on_error
        self._thread = get_ident()
        self._flushing = False
        self._deadline = inf
        self._parked: list[Job] = []  # due at once, but scheduled by this flush
        self._inbox: deque[Callable[[], object]] = deque()
        super().__init__(None)

    def _flush(self, source: float, deadline: float = inf, head_is_due: bool = False) -> list[Job]:
        """Run what is due. Returns the jobs that those scheduled with no delay."""
        self._flushing, self._deadline = True, deadline
        try:
            Context().run(self._drain, source, deadline, head_is_due)
        finally:
            self._flushing = False
            parked, self._parked = self._parked, []
            for job in parked:
                if job._slot is not None and job._slot.tick == inf:
                    job._slot.timer._move(job, job._due)
        return parked

    def _flush_now(self) -> int:
        self._check_outside_job("flush")
        self._collect()
        before = self._fired
        self._flush(self._source())
        return self._fired - before

    def _check_outside_job(self, call: str) -> None:
        if self._flushing:
            raise RuntimeError(f"{call}() can't be called inside a job of the same timer")

    def _on_own_thread(self) -> bool:
        return get_ident() == self._thread

    def _takes_push_directly(self) -> bool:
        return self._on_own_thread()

    def _hand_over(self, action: Callable[[], object]) -> None:
        """From any thread: have the timer's own thread do this."""
        self._inbox.append(action)

    def _collect(self, most: float = inf) -> None:
        if self._inbox and self._on_own_thread():
            for _ in range(int(min(len(self._inbox), most))):
                self._inbox.popleft()()

    def _invoke(self, job: Job, fn: Callable[..., object], args: tuple[Any, ...]) -> object:
        return fn(*args)

    def _adopt(self, result: object, job: Job, timer: TimerCore) -> Task[Any] | None:
        """Deal with what a job returned."""
        _checks.plain_result("fn", result)
        return None

    def _report(self, error: BaseException, job: Job) -> None:
        self._errors += 1
        if self._on_error is None:
            raise error
        self._on_error(error, job)
