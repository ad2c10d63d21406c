"""A job that runs on a beat. Beat N is computed from the origin, so it doesn't drift."""

from __future__ import annotations

from asyncio import Task
from collections.abc import Callable
from math import floor, inf
from typing import Any, Literal, TypeAlias

from jobserver.timer import _checks
from jobserver.timer._driver import Run
from jobserver.timer._job import OwnedJob
from jobserver.timer._queue import Queue, next_order

Missed: TypeAlias = Literal["skip", "burst", "delay"]


class Repeat(OwnedJob):
    __slots__ = ("_condition", "_interval", "_left", "_missed", "_origin", "_stride")
    _repeats = True
    _origin: float

    def __init__(self, interval: float) -> None:
        self._interval = interval

    def _configure(self, times: int | None, condition: Callable[[], object] | None, missed: Missed) -> None:
        self._left, self._condition, self._missed = times, condition, missed
        self._stride = -inf

    def _begin(self) -> Repeat:
        self._origin = self._due
        self._find_stride()
        return self

    def _find_stride(self) -> None:
        """A steady repeat only needs `_stride` added to `_due`. A `JobTimer` does that for its own, without `_run`."""
        plain = self._left is None and self._condition is None and self._interval.is_integer()  # which adds up exactly
        if plain and (timer := self._timer) and timer._parent is None and not (timer._unfinished and self._held_back()):
            self._stride = self._interval

    def cancel(self) -> bool:
        self._condition = None
        return super().cancel()

    def _move(self, delay: float) -> None:
        super()._move(delay)
        self._origin, self._stride = self._due, -inf

    def _await(self, timer: Any, task: Task[Any] | None) -> None:
        super()._await(timer, task)
        if task is not None:
            self._stride = -inf

    def _run(self) -> None:
        timer = self._timer
        self._file_next_beat(timer._queue)  # first, so the function sees it and may change it
        if timer._unfinished and self._held_back():
            return
        if self._condition is not None and not self._allowed(self._condition):
            return
        if self._left is not None:
            self._left -= 1
        elif timer._parent is None:
            self._find_stride()
        try:
            super()._run()
        finally:
            if self._left == 0:
                self.cancel()

    def _file_next_beat(self, queue: Queue) -> None:
        origin, interval = self._origin, self._interval
        due = origin + (round((self._due - origin) / interval) + 1) * interval
        if self._missed != "burst" and due < (now := queue.now()) + 0.5:
            if self._missed == "skip":
                due = origin + (floor((now + 0.5 - origin) / interval) + 1) * interval
            else:
                origin, due = now, now + interval
        self._origin, self._due, self._order = origin, due, next_order()
        queue.file(self)

    def _allowed(self, condition: Callable[[], object]) -> bool:
        timer = self._timer
        try:
            answer = condition()
            _checks.plain_result("condition", answer)
            if not answer:
                self.cancel()
        except BaseException as error:
            timer._driver.report(error, Run(self, condition, timer))
            return False
        return self.active
