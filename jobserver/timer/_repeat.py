"""A job that runs on a beat. Beat N is computed from the origin, so it doesn't drift."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from math import floor, inf
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from jobserver.timer import _checks
from jobserver.timer._checks import Seconds
from jobserver.timer._job import JOB_ERRORS, KeyedJob

if TYPE_CHECKING:
    from asyncio import Task

    from jobserver.timer._core import TimerCore

Missed: TypeAlias = Literal["skip", "burst", "delay"]


class Repeat(KeyedJob):
    __slots__ = ("_condition", "_interval", "_left", "_missed", "_origin", "_stride", "_task")
    _origin: float
    # What a `JobTimer` may simply add to `_due`, skipping `_run`: a whole number of ticks, as those add up
    # exactly. It is -inf whenever there is more to do than that.
    _stride: float

    def __init__(self, interval: float, key: Hashable | None) -> None:
        super().__init__(None, (), key)
        self._interval = interval
        self._task: Task[Any] | None = None

    def _configure(
        self,
        fn: Callable[..., object],
        args: tuple[Any, ...],
        times: int | None,
        condition: Callable[[], object] | None,
        missed: Missed,
    ) -> None:
        self._fn, self._args = fn, args
        self._left, self._condition, self._missed = times, condition, missed
        self._stride = -inf

    def cancel(self) -> bool:
        self._condition = self._task = None
        return super().cancel()

    def reschedule(self, delay: Seconds) -> None:
        super().reschedule(delay)
        assert self._slot is not None
        timer = self._slot.timer
        self._origin = timer._ticks() + _checks.delay("delay", delay) * timer._rate
        self._stride = -inf

    def _run(self, timer: TimerCore) -> None:
        # The next run is filed first, so the function sees it and may change it.
        self._file_next_beat(timer)
        self._set_stride()
        if self._task is not None and not self._task.done():
            return
        if self._condition is not None and not self._allowed(timer, self._condition):
            return
        if self._left is not None:
            self._left -= 1
        try:
            self._await(timer._call(self, self._fn, self._args))
        finally:
            if self._left == 0:
                self.cancel()

    def _set_stride(self) -> None:
        """For when `_due` lies on the beat."""
        if self._task is None and self._left is None and self._condition is None and self._interval.is_integer():
            self._stride = self._interval

    def _await(self, task: Task[Any] | None) -> None:
        """Skip beats until this task is done."""
        if task is not None and self._slot is not None:
            self._task, self._stride = task, -inf

    def _file_next_beat(self, timer: TimerCore) -> None:
        beat = max(round((self._due - self._origin) / self._interval), 0) + 1
        if self._missed != "burst":
            now = timer._ticks()
            beats_passed = (now + timer._grace - self._origin) / self._interval
            if beats_passed >= beat:
                if self._missed == "skip":
                    beat = floor(beats_passed) + 1
                else:
                    self._origin, beat = now, 1
        self._due = self._origin + beat * self._interval
        timer._file(self, self._due)

    def _allowed(self, timer: TimerCore, condition: Callable[[], object]) -> bool:
        try:
            answer = condition()
            _checks.plain_result("condition", answer)
            if not answer:
                self.cancel()
        except JOB_ERRORS as error:
            timer._report(error, self)
            return False
        return self.active
