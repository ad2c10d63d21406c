"""A job that runs on a beat. Beat N is computed from the origin, never summed, so it doesn't drift."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from math import floor
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from jobserver.timer import _checks
from jobserver.timer._checks import Seconds
from jobserver.timer._job import KeyedJob

if TYPE_CHECKING:
    from asyncio import Task

    from jobserver.timer._core import TimerCore

Missed: TypeAlias = Literal["skip", "burst", "delay"]


class Repeat(KeyedJob):
    __slots__ = ("_beat", "_condition", "_interval", "_left", "_missed", "_origin", "_plain", "_task")
    _origin: float

    def __init__(self, interval: float, key: Hashable | None) -> None:
        super().__init__(None, (), key)
        self._interval = interval
        self._beat = 0.0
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
        self._plain = times is None and condition is None and self._task is None

    def cancel(self) -> bool:
        self._condition = self._task = None
        return super().cancel()

    def reschedule(self, delay: Seconds) -> None:
        super().reschedule(delay)
        assert self._slot is not None
        timer = self._slot.timer
        self._origin = timer._ticks() + _checks.delay("delay", delay) * timer._rate
        self._beat = 0.0

    def _run(self, timer: TimerCore) -> None:
        # The next run is filed first, so the function sees it and may change it.
        self._file_next_beat(timer)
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

    def _await(self, task: Task[Any] | None) -> None:
        """Skip beats until this task is done."""
        if task is not None and self._slot is not None:
            self._task, self._plain = task, False

    def _file_next_beat(self, timer: TimerCore) -> None:
        self._beat += 1.0
        if self._missed != "burst":
            now = timer._ticks()
            beats_passed = (now + timer._grace - self._origin) / self._interval
            if beats_passed >= self._beat:
                if self._missed == "skip":
                    self._beat = floor(beats_passed) + 1.0
                else:
                    self._origin, self._beat = now, 1.0
        self._due = self._origin + self._beat * self._interval
        timer._file(self, self._due)

    def _allowed(self, timer: TimerCore, condition: Callable[[], object]) -> bool:
        try:
            answer = condition()
            _checks.plain_result("condition", answer)
            if not answer:
                self.cancel()
        except Exception as error:
            timer._report(error, self)
            return False
        return self.active
