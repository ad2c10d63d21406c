"""The calls that every timer offers."""

from __future__ import annotations

import inspect
from asyncio import CancelledError
from collections.abc import Callable, Generator, Hashable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timezone
from math import inf
from operator import attrgetter, methodcaller
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

from jobserver.timer._calendar import from_utc, to_utc
from jobserver.timer._cron import checked_schedule
from jobserver.timer._dated import Cron, Dated
from jobserver.timer._node import Node
from jobserver.timer._script import Script
from jobserver.timer._sleep import Sleep
from jobserver.timer.core import _checks, _job, _owner, _repeat
from jobserver.timer.core._checks import Seconds
from jobserver.timer.core._heap import whole
from jobserver.timer.core._job import Job, cooldown

ErrorHandler: TypeAlias = Callable[[BaseException, Job], object]


@dataclass(frozen=True, slots=True)
class TimerStats:
    """Counts for a timer and all below it."""

    pending: int
    fired: int
    errors: int


class Timer(Node):
    """The type of a `JobTimer`, a `ManualTimer`, a room's timer and any `child()` of those.

    Times are seconds, as a number or a `timedelta`. Only `push` may be called from another thread.
    """

    wakes = True
    """If False, a sleeping saved room is not woken for the jobs here and below. Other timers ignore it."""

    _paused = False
    _scale = 1.0

    # The commonest calls are in the compiled core.
    after = _job.after
    every = _repeat.every

    def at(
        self, when: datetime, fn: Callable[..., object] | None = None, *args: Any, key: Hashable | None = None
    ) -> Job:
        """Like `after`, for when `utcnow` reaches `when`, an aware datetime, whatever the scale."""
        _owner.check_usable(self)
        utc = to_utc(_checks.aware("when", when))
        job = Dated(key, utc, self._queue.base.utc())
        return _job.start(self, job, _job.checked_function(self, fn, args), args, inf)._begin()

    def cron(
        self,
        spec: str,
        fn: Callable[..., object],
        *args: Any,
        tz: str | ZoneInfo | timezone,
        key: Hashable | None = None,
    ) -> Job:
        """Call `fn(*args)` whenever the clocks of the zone `tz` match `spec`, as in "0 5 * * *" for 05:00 each day.

        What fell due in a pause or a stall runs once afterwards. A cron with the same `key`, spec and zone keeps its
        next run, and takes the new function.
        """
        _owner.check_usable(self)
        now = self._queue.base.utc()
        schedule, first = checked_schedule(spec, tz, from_utc(now))
        _checks.function("fn", fn, self._driver.runs_tasks)
        job = self._keyed.get(key)
        if isinstance(job, Cron) and job._schedule == schedule:
            job._fn, job._args = fn, args
            return job
        return _job.start(self, Cron(key, schedule, to_utc(first), now), fn, args, inf)._begin()

    def script(self, generator: Generator[Any, None, object], *, key: Hashable | None = None) -> Job:
        """Step a generator, waiting the seconds that it yields. Cancelling the job closes the generator."""
        _owner.check_usable(self)
        self._check_unsaved()
        if not inspect.isgenerator(generator):
            raise TypeError(
                f"generator must be a generator, not {type(generator).__name__}; "
                "call a plain def that yields seconds, as in timer.script(countdown())"
            )
        job = Script(key)
        return _job.start(self, job, job._stepper(generator), (), 0.0)

    async def sleep(self, delay: Seconds) -> None:
        """Wait `delay` of this timer's time, under a `JobTimer`. Raises `CancelledError` if it is cleared or closed."""
        if not self._driver.runs_tasks:
            raise RuntimeError("sleep() needs a JobTimer; on a manual or a room's timer, yield the delay in a script")
        self._driver.check_thread()
        wait = _checks.delay("delay", delay)
        if self._closed:
            raise CancelledError
        await _job.start(self, Sleep(), cooldown, (), wait)._wait_out()

    def push(self, fn: Callable[..., object], *args: Any, after: Seconds = 0.0) -> None:
        """Like `after`, from any thread. If the timer closes before the job arrives, the job is dropped."""
        _checks.function("fn", fn, self._driver.runs_tasks)
        delay = _checks.seconds("after", after)
        if self._driver.takes_push_directly():
            self.after(delay, fn, *args)
        else:
            _owner.check_open(self)
            self._driver.hand_over(lambda: self._closed or self.after(delay, fn, *args))

    def job(self, key: Hashable) -> Job | None:
        """The job with this key, if there is one."""
        job: Job | None = self._keyed.get(key)
        return job

    def cancel(self, key: Hashable) -> bool:
        """Cancel the job with this key. False if there is none."""
        job = self.job(key)
        return job is not None and job.cancel()

    def remaining(self, key: Hashable) -> float:
        """Seconds until the job with this key runs. 0.0 if there is none."""
        job = self.job(key)
        return 0.0 if job is None else job.remaining

    def jobs(self) -> list[Job]:
        """The live jobs here and below, soonest first. Those that a pause holds come last."""
        return sorted(self._jobs_below(), key=methodcaller("_rank"))

    def child(self, name: str | None = None) -> Timer:
        """A timer with its own keys, pause and scale, which also pauses, clears and closes with this one.

        With a `name`, it is the same child each time, until that is closed.
        """
        _owner.check_open(self)
        if not (name is None or isinstance(name, str)):
            raise TypeError(f"name must be a str, not {type(name).__name__}")
        child: Timer | None = None if name is None else self._named_children.get(name)
        return child or Timer(self._driver, self._queue, self._calendar, self)._attach(name)

    def pause(self) -> None:
        """Stop time here and below, until `resume`."""
        self._check_owned("pause")
        self._retime(True, self._scale)

    def resume(self) -> None:
        self._retime(False, self._scale)

    def clear(self) -> None:
        """Cancel every job here and below. The timers stay usable."""
        self._check_owned("clear")
        self._driver.collect()
        jobs = sorted(self._jobs_below(), key=attrgetter("_order"))
        # Scripts go last: closing one runs its `finally`, which may raise or schedule.
        with ExitStack() as scripts:
            for job in jobs:
                if isinstance(job, Script):
                    scripts.callback(job.cancel)
                else:
                    job.cancel()

    def close(self) -> None:
        """Cancel every job here and below, for good: scheduling then raises `RuntimeError`."""
        self._check_owned("close")
        for timer in self._family():
            timer._shut()
        self.clear()

    @property
    def name(self) -> str | None:
        """What `child` was given."""
        return self._child_name

    @property
    def utcnow(self) -> datetime:
        """The date: the system's under a `JobTimer`, and otherwise the running job's own. No pause stops it."""
        return from_utc(self._queue.base.utc())

    @property
    def now(self) -> float:
        """Seconds of this timer's own time since it was made."""
        return whole(max(self._queue.now() - self._born, 0.0)) / 1e6

    @property
    def paused(self) -> bool:
        """Whether `pause` was called on this timer itself."""
        return self._paused

    @property
    def scale(self) -> float:
        """How fast this timer runs against its parent: 2.0 is twice as fast."""
        return self._scale

    @scale.setter
    def scale(self, scale: float) -> None:
        self._check_owned("scale")
        if not 0.0 < _checks.number("scale", scale) < inf:
            raise ValueError(f"scale must be finite and above 0, not {scale}; to stop time, use pause()")
        self._retime(self._paused, float(scale))

    @property
    def pending(self) -> int:
        """Live jobs here and below."""
        return sum(timer._pending for timer in self._family())

    def stats(self) -> TimerStats:
        family = self._family()
        fired = self._queue.base.fired if self._parent is None else sum(timer._fired for timer in family)
        return TimerStats(self.pending, fired, sum(timer._errors for timer in family))

    def _retime(self, paused: bool, scale: float) -> None:
        if (paused, scale) != (self._paused, self._scale):
            self._paused, self._scale = paused, scale
            self._note_change(self)
            self._own_queue().set_speed(0.0 if paused else scale)

    def _jobs_below(self) -> list[Job]:
        return [job for timer in self._family() for job in timer._own_jobs()]

    def _check_outside_job(self, call: str) -> None:
        if self._queue.base.flushing:
            raise RuntimeError(f"{call}() can't be called inside a job of the same timer")

    def _check_owned(self, action: str) -> None:
        """Refuses what would harm other users of a shared timer."""

    def _check_unsaved(self) -> None:
        """Refuses a job that can't be written down, if this timer is saved."""
