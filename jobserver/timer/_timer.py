"""The calls that every timer offers."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Generator, Hashable
from contextlib import ExitStack
from dataclasses import dataclass
from math import inf
from typing import Any, get_args

from jobserver.timer import _checks
from jobserver.timer._checks import Seconds
from jobserver.timer._core import TimerCore, Wake
from jobserver.timer._job import Job, KeyedJob
from jobserver.timer._repeat import Missed, Repeat
from jobserver.timer._script import Script


@dataclass(frozen=True, slots=True)
class TimerStats:
    """Counts for a timer and all below it."""

    pending: int
    fired: int
    errors: int


def _cooldown() -> None:
    """The function of a job that only marks time."""


class Timer(TimerCore):
    """The type of a `JobTimer`, a `ManualTimer`, a room's timer and any `child()` of those.

    Times are seconds, as a number or a `timedelta`. Only `push` may be called from another thread.
    """

    def after(
        self, delay: Seconds, fn: Callable[..., object] | None = None, *args: Any, key: Hashable | None = None
    ) -> Job:
        """Call `fn(*args)` once, after `delay`. With no `fn` it is a cooldown: see `remaining`.

        A job that already has this `key` is cancelled.
        """
        self._check_usable()
        ticks = _checks.delay("delay", delay) * self._rate
        if fn is None and not args:
            fn = _cooldown
        else:
            _checks.function("fn", fn, allow_async=self._root._runs_tasks)
        if key is not None:
            keyed = KeyedJob(fn, args, key)
            self._start(keyed, ticks)
            return keyed
        job = Job()
        job._fn, job._args = fn, args
        self._add(job, ticks)
        return job

    def every(
        self,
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
        self._check_usable()
        period = round(_checks.interval("interval", interval) * self._rate, 12)  # 0.07 s is 70 ms, exactly
        wait = period if first is None else _checks.delay("first", first) * self._rate
        _checks.function("fn", fn, allow_async=self._root._runs_tasks)
        if times is not None:
            _checks.count("times", times)
        if condition is not None:
            _checks.function("condition", condition, allow_async=False)
        if missed not in get_args(Missed):
            raise ValueError(f"missed must be 'skip', 'burst' or 'delay', not {missed!r}")

        job = self._keys.get(key)
        if isinstance(job, Repeat) and abs(job._interval - period) < self._rate / 2e6:
            job._configure(fn, args, times, condition, missed)
            return job
        job = Repeat(period, key)
        job._configure(fn, args, times, condition, missed)
        job._origin = self._start(job, wait)
        if job._due == job._origin:
            job._set_stride()
        return job

    def script(self, generator: Generator[Any, None, object], *, key: Hashable | None = None) -> Job:
        """Step a generator, waiting the seconds that it yields. Cancelling the job closes the generator."""
        self._check_usable()
        if not inspect.isgenerator(generator):
            raise TypeError(
                f"generator must be a generator, not {type(generator).__name__}; "
                "call a plain def that yields seconds, as in timer.script(countdown())"
            )
        job = Script(generator, (), key)
        self._start(job, 0.0)
        return job

    def push(self, fn: Callable[..., object], *args: Any, after: Seconds = 0.0) -> None:
        """Like `after`, from any thread. If the timer closes before the job arrives, the job is dropped."""
        _checks.function("fn", fn, allow_async=self._root._runs_tasks)
        delay = _checks.delay("after", after)
        if self._root._takes_push_directly():
            self.after(delay, fn, *args)
        else:
            self._check_open()
            self._root._hand_over(lambda: self._is_closed() or self.after(delay, fn, *args))

    def cancel(self, key: Hashable) -> bool:
        """Cancel the job with this key. False if there is none."""
        job = self._keys.get(key)
        return job is not None and job.cancel()

    def remaining(self, key: Hashable) -> float:
        """Seconds until the job with this key runs. 0.0 if there is none."""
        job = self._keys.get(key)
        return 0.0 if job is None else job.remaining

    def child(self) -> Timer:
        """A timer with its own keys, pause and scale, which also pauses, clears and closes with this one."""
        self._check_open()
        return Timer(self)

    def pause(self) -> None:
        """Stop time here and below, until `resume`."""
        self._check_owned("pause")
        self._retime(True, self._scale)

    def resume(self) -> None:
        self._retime(False, self._scale)

    def clear(self) -> None:
        """Cancel every job here and below. The timers stay usable."""
        self._check_owned("clear")
        self._root._collect()
        # Scripts go last: closing one runs its `finally`, which may raise or schedule.
        with ExitStack() as scripts:
            for job in _jobs_below(self):
                if isinstance(job, Script):
                    scripts.callback(job.cancel)
                else:
                    job.cancel()

    def close(self) -> None:
        """Cancel every job here and below, for good: scheduling then raises `RuntimeError`."""
        self._check_owned("close")
        self._closed = True
        self.clear()

    @property
    def now(self) -> float:
        """Seconds of this timer's own time since it was made."""
        return self._seconds(self._ticks())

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
        return _count_below(self)

    def stats(self) -> TimerStats:
        return TimerStats(self.pending, self._fired, self._errors)

    def _start(self, job: KeyedJob, delay: float) -> float:
        if job._key is None:
            return self._add(job, delay)
        replaced = self._keys.get(job._key)
        self._keys[job._key] = job
        due = self._add(job, delay)
        if replaced is not None:
            replaced.cancel()
        return due

    def _is_closed(self) -> bool:
        timer: TimerCore | None = self
        while timer is not None and not timer._closed:
            timer = timer._parent
        return timer is not None

    def _check_open(self) -> None:
        if self._is_closed():
            raise RuntimeError("this timer is closed; to cancel a timer's jobs and go on using it, use clear()")

    def _check_thread(self) -> None:
        if not self._root._on_own_thread():
            raise RuntimeError(
                "this timer belongs to another thread; keep the timer, and call timer.push(fn, *args) from here"
            )

    def _check_usable(self) -> None:
        self._check_thread()
        self._check_open()

    def _check_owned(self, action: str) -> None:
        """Refuses what would harm other users of a shared timer."""


def _jobs_below(timer: TimerCore) -> list[Job]:
    jobs = [job for job in timer._queue.jobs() if not isinstance(job, Wake)]
    for child in timer._wakes:
        jobs += _jobs_below(child)
    return jobs


def _count_below(timer: TimerCore) -> int:
    children = list(timer._wakes)  # a copy, because metrics count from another thread
    return timer._queue.live - len(children) + sum(map(_count_below, children))
