"""A scheduled call.

A job is active from its start until it has finished or was cancelled. It then lets go of its function, its arguments
and its timer, and it stays that way.
"""

from __future__ import annotations

from asyncio import Task
from collections.abc import Callable, Hashable
from math import inf
from typing import Any

from jobserver._log import describe
from jobserver.timer import _checks
from jobserver.timer._calendar import Calendar
from jobserver.timer._checks import Seconds
from jobserver.timer._driver import Run
from jobserver.timer._queue import QUEUE, next_order, whole


def cooldown() -> None:
    """The function of a job that only marks time."""


def ended() -> RuntimeError:
    return RuntimeError("this job has finished or was cancelled; schedule a new one")


class Job:
    """The handle that `after`, `every`, `at`, `cron` and `script` return."""

    __slots__ = ("_args", "_due", "_entry", "_fn")
    _args: Any
    _due: float  # in its timer's time
    _entry: Any
    _fn: Any
    _key: Any
    _order: int
    _timer: Any

    @property
    def active(self) -> bool:
        """Whether it is waiting or running."""
        return self._args is not None

    @property
    def key(self) -> Hashable | None:
        """The key that it was scheduled with."""
        return self._key  # type: ignore[no-any-return]

    @property
    def fn(self) -> Any:
        """Its function, or a script's generator. None for a cooldown, and once it has ended."""
        return None if self._fn is cooldown else self._fn

    @property
    def args(self) -> tuple[Any, ...]:
        """The arguments for `fn`. Empty once it has ended."""
        return tuple(self._args or ())

    @property
    def timer(self) -> Any:
        """The `Timer` that it was scheduled on. None once it has ended."""
        return self._timer

    @property
    def remaining(self) -> float:
        """Seconds until its next run, in its timer's time (for `at` and `cron`, real ones); 0.0 if due or over."""
        return whole(max(self._wait(), 0.0)) / 1e6 if self.active else 0.0

    def cancel(self) -> bool:
        """End the job. False if it had already ended. A task that an async job has started runs on."""
        raise NotImplementedError

    def reschedule(self, delay: Seconds) -> None:
        """Run next after `delay`, counted from now. Raises `RuntimeError` if the job has ended."""
        raise NotImplementedError

    def _next_due(self) -> float:
        return self._due

    def _wait(self) -> float:
        return self._next_due() - self._timer._queue.now()  # type: ignore[no-any-return]

    def _rank(self) -> tuple[bool, float, int]:
        """Sorts jobs of different timers, soonest first. Those that a pause holds come last."""
        gain, offset = self._timer._queue.line()
        return not gain, whole((self._next_due() - offset) / gain if gain else self._wait()), self._order

    def __repr__(self) -> str:
        if not self.active:
            return "<Job ended>"
        return f"<Job {describe(self._fn)['function']} in {self.remaining:.3f} s>"


class _Idle:
    """Where a job is while it waits for a task: it has an entry, so it hasn't finished, but no queue has it."""

    def __init__(self) -> None:
        self.entry = [None, None, None, self, inf]

    def unfile(self, job: Job) -> None:
        job._entry = None


_IDLE = _Idle()


class OwnedJob(Job):
    """A job that its timer keeps, by key if it has one. It runs once; the subclasses say what comes next.

    `Node._start` fills it in. It gets a new `_order` each time that it is given a due time.
    """

    __slots__ = ("_key", "_order", "_seat", "_timer")
    _repeats = False
    _seat: int  # see `SlotQueue.file`

    def cancel(self) -> bool:
        timer, key = self._timer, self._key
        if timer is None:
            return False
        if self._entry is not None:
            self._entry[QUEUE].unfile(self)
        if key is None:
            del timer._unkeyed[self]
        elif timer._keyed.get(key) is self:
            del timer._keyed[key]
        self._timer = self._args = self._fn = None
        return True

    def reschedule(self, delay: Seconds) -> None:
        if self._timer is None:
            raise ended()
        self._move(_checks.delay("delay", delay))

    def _move(self, delay: float) -> None:
        self._order = next_order()
        self._timer._queue.place(self, delay, self)

    def _move_to(self, due: float) -> None:
        """Unlike a delay of 0, a time that has passed is run by the flush that is under way."""
        if self._entry is not None:
            self._entry[QUEUE].unfile(self)
        self._due, self._order = due, next_order()
        self._timer._queue.file(self)

    def _go_home(self) -> None:
        """Its timer has a new queue."""
        queue = self._entry and self._entry[QUEUE]
        if queue and queue is not self._timer._queue and not isinstance(queue, Calendar | _Idle):
            queue.unfile(self)
            self._timer._queue.file(self)

    def _run(self) -> None:
        """Make one run. A job that is in no queue afterwards has finished, so one that repeats is filed first."""
        timer, fn = self._timer, self._fn
        if timer._unfinished and self._held_back():
            return
        timer._fired += 1
        timer._driver.fired += 1
        try:
            if (result := fn(*self._args)) is not None:
                self._await(timer, timer._driver.adopt(result, Run(self, fn, timer)))
        except BaseException as error:
            timer._driver.report(error, Run(self, fn, timer))
        finally:
            if self._timer is not None and self._entry is None:
                self.cancel()

    # Async runs. A repeat's never overlaps another under the same key, whichever of the two came first.

    def _await(self, timer: Any, task: Task[Any] | None) -> None:
        if task is None:
            return
        if self.active and self._entry is None:
            self._idle_until(task, self.cancel)
        key, unfinished = self if self._key is None else self._key, timer._unfinished or {}
        unfinished.setdefault(key, {})[task] = self._repeats
        timer._unfinished = unfinished

        def release(task: Task[Any]) -> None:
            del unfinished[key][task]
            if not unfinished[key]:
                del unfinished[key]

        task.add_done_callback(release)

    def _held_back(self) -> bool:
        """Whether an unfinished run is in the way. A repeat then skips this beat, and another job waits."""
        for task, repeats in self._timer._unfinished.get(self if self._key is None else self._key, {}).items():
            if (repeats or self._repeats) and not task.done() and self._fn is not cooldown:
                if self._entry is None:
                    self._idle_until(task, lambda: self._move(0.0))
                return True
        return False

    def _idle(self) -> None:
        self._entry = _IDLE.entry

    def _idle_until(self, task: Task[Any], action: Callable[[], object]) -> None:
        """Stay active until the task is done. A `cancel` or a `reschedule` meanwhile comes first."""
        self._idle()
        order = self._order
        task.add_done_callback(lambda _: self.active and self._order == order and action())
