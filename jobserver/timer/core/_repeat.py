"""A job that runs on a beat. Beat N is computed from the origin, so it doesn't drift."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, Literal, TypeAlias, get_args

from jobserver.timer.core import _checks, _job, _owner
from jobserver.timer.core._checks import Seconds
from jobserver.timer.core._driver import Run
from jobserver.timer.core._job import Job, KeyedJob
from jobserver.timer.core._owner import JobOwner

Missed: TypeAlias = Literal["skip", "burst", "delay"]
MISSED = get_args(Missed)


class Repeat(KeyedJob):
    __slots__ = ("_condition", "_interval", "_left", "_missed", "_origin")
    _repeats = True
    _interval: float
    _origin: float

    def _configure(self, times: int | None, condition: Callable[[], object] | None, missed: Missed) -> None:
        self._left, self._condition, self._missed = times, condition, missed

    def cancel(self) -> bool:
        self._condition = None
        return super().cancel()

    def _move(self, delay: float) -> None:
        super()._move(delay)
        self._origin = self._due

    def _run(self) -> None:
        self._file_next_beat()  # first, so the function sees it and may change it
        if _job.is_held_back(self) or (self._condition is not None and not self._allowed(self._condition)):
            return
        if self._left is not None:
            self._left -= 1
        try:
            _job.call(self)
        finally:
            if self._left == 0:
                self.cancel()

    def _file_next_beat(self) -> None:
        now, self._began = self._timer._queue.now(), self._due
        due = self._next_beat((self._due - self._origin) / self._interval + 0.5)
        if due < now + 0.5 and self._missed != "burst":
            if self._missed == "delay":
                self._origin = now
            due = self._next_beat((now + 0.5 - self._origin) / self._interval)
            self._began = due - self._interval
        _job.file_at(self, due, self._interval)

    def _next_beat(self, beats_passed: float) -> float:
        return self._origin + (beats_passed // 1 + 1) * self._interval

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


def every(
    self: JobOwner,
    interval: Seconds,
    fn: Callable[..., object],
    *args: Any,
    first: Seconds | None = None,
    times: int | None = None,
    condition: Callable[[], object] | None = None,
    missed: Missed = "skip",
    key: Hashable | None = None,
) -> Job:
    """Call `fn(*args)` after `first` (by default `interval`), then every `interval`, without drift.

    It ends after `times` runs, or when `condition()` is false before a run. When a stall has passed a
    whole beat, "skip" runs once and keeps the beat, "burst" makes every missed run, and "delay" runs once
    and starts the beat anew.

    A repeat with the same `key` and interval keeps its beat, and takes the new function and options.
    """
    _owner.check_usable(self)
    period = round(_checks.interval("interval", interval) * 1e6, 9)  # 0.07 s is 70 ms, exactly
    wait = period if first is None else _checks.delay("first", first)
    _checks.function("fn", fn, self._driver.runs_tasks)
    if times is not None:
        _checks.count("times", times)
    if condition is not None:
        _checks.function("condition", condition)
    if missed not in MISSED:
        raise ValueError(f"missed must be 'skip', 'burst' or 'delay', not {missed!r}")

    job = self._keyed.get(key)
    if isinstance(job, Repeat) and abs(job._interval - period) < 0.5:
        job._configure(times, condition, missed)
        job._fn, job._args = fn, args
        return job
    job = Repeat(key)
    job._configure(times, condition, missed)
    job._interval = period
    job._origin = _job.start(self, job, fn, args, wait)._due
    return job
