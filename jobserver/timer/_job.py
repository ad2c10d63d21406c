"""A scheduled call.

A job is active while it has a slot, waiting or running. Once it has finished or was cancelled it has no
slot, function or arguments, and it stays that way.
"""

from __future__ import annotations

from asyncio import CancelledError
from collections.abc import Hashable
from math import inf
from typing import TYPE_CHECKING, Any

from jobserver._log import describe
from jobserver.timer import _checks
from jobserver.timer._checks import Seconds
from jobserver.timer._queue import DEAD_PER_LIVE, Slot

if TYPE_CHECKING:
    from jobserver.timer._core import TimerCore

# CancelledError is among them because `task.result()` in a plain job raises it.
JOB_ERRORS = (Exception, CancelledError)


class Job:
    """The handle that `after`, `every` and `script` return."""

    # Four slots and no __init__: a million of these may be waiting.
    __slots__ = ("_args", "_due", "_fn", "_slot")
    _args: Any
    _due: float  # in its timer's ticks
    _fn: Any
    _slot: Slot | None

    @property
    def active(self) -> bool:
        """Whether it is waiting or running."""
        return self._slot is not None

    @property
    def remaining(self) -> float:
        """Seconds of its timer's time until its next run; 0.0 if it is due or over."""
        if self._slot is None:
            return 0.0
        timer = self._slot.timer
        return timer._seconds(max(self._due - timer._ticks(), 0.0))

    def cancel(self) -> bool:
        """End the job. False if it had already ended."""
        slot = self._slot
        if slot is None:
            return False
        self._slot = self._fn = self._args = None
        queue = slot.timer._queue
        queue.live = live = queue.live - 1
        queue.dead = dead = queue.dead + 1
        if dead > DEAD_PER_LIVE * live + queue.spare:  # queue.wasteful(), inlined
            slot.timer._sweep()
        return True

    def reschedule(self, delay: Seconds) -> None:
        """Run next after `delay`, counted from now. Raises `RuntimeError` if the job has ended."""
        slot = self._slot
        if slot is None:
            raise RuntimeError("this job has finished or was cancelled; schedule a new one")
        timer = slot.timer
        span: Any = delay
        if (type(span) is not float and type(span) is not int) or not span > 0.0:
            span = _checks.delay("delay", delay)
        ticks = span * timer._rate
        due = timer._ticks() + ticks
        if due > slot.opens and ticks >= 1.0:
            self._due = due  # postponed: it is filed anew when its old slot comes up
        else:
            timer._place(self, ticks)
            timer._count_dead()

    def _run(self, timer: TimerCore) -> None:
        slot = self._slot
        try:
            task = timer._call(self, self._fn, self._args)
            if task is not None and self._slot is slot:
                self._outlast(timer, task)
        finally:
            if self._slot is slot:
                self.cancel()

    def _outlast(self, timer: TimerCore, task: Any) -> None:
        """Stay active until the task that this run started is done."""
        due = self._due
        timer._file(self, inf)
        task.add_done_callback(lambda _: self._due == due and self.cancel())

    def __repr__(self) -> str:
        if self._slot is None:
            return "<Job ended>"
        return f"<Job {describe(self._fn)['function']} in {self.remaining:.3f} s>"


class KeyedJob(Job):
    """A job that may hold a key of its timer."""

    __slots__ = ("_key",)

    def __init__(self, fn: Any, args: tuple[Any, ...], key: Hashable | None) -> None:
        self._fn, self._args, self._key, self._slot = fn, args, key, None

    def cancel(self) -> bool:
        if self._slot is not None and self._key is not None:
            keys = self._slot.timer._keys
            if keys.get(self._key) is self:
                del keys[self._key]
            self._key = None
        return super().cancel()
