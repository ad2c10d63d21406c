"""A scheduled call, and the steps of its life, which are the same for jobs of every kind.

A job is active from its start until it has finished or was cancelled. It stays in its queue while it runs. When it
ends, it lets go of its function, its arguments and its timer.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from math import inf
from typing import Any, TypeVar

from jobserver._log import describe
from jobserver.timer.core import _checks, _owner
from jobserver.timer.core._checks import Seconds
from jobserver.timer.core._driver import Run
from jobserver.timer.core._heap import Link, whole
from jobserver.timer.core._owner import JobOwner


def cooldown() -> None:
    """The function of a job that only marks time."""


class Job(Link):
    """The handle that `after`, `every`, `at`, `cron` and `script` return."""

    # `start` fills it in. It runs once; the subclasses say what comes next.
    __slots__ = ("_args", "_began", "_fn", "_timer")
    _args: Any
    _began: float  # when its present wait did, in its timer's time; `inf` if it has none
    _fn: Any
    _timer: Any
    _repeats = False

    @property
    def active(self) -> bool:
        """Whether it is waiting or running."""
        return self._timer is not None

    @property
    def key(self) -> Hashable | None:
        """The key that it was scheduled with."""
        return None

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

    @property
    def duration(self) -> float:
        """Seconds from the start of its present wait to the end, in the units of `remaining`; 0.0 once it has ended."""
        return whole(max(self._whole_wait(), 0.0)) / 1e6 if self.active else 0.0

    def cancel(self) -> bool:
        """End the job. False if it had already ended. A task that an async job has started runs on."""
        if self._timer is None:
            return False
        _end(self)
        return True

    def reschedule(self, delay: Seconds) -> None:
        """Run next after `delay`, counted from now. Raises `RuntimeError` if the job has ended."""
        if self._timer is None:
            raise RuntimeError("this job has finished or was cancelled; schedule a new one")
        self._move(_checks.delay("delay", delay))

    @property
    def _is_waiting(self) -> bool:
        """False from the start of its one run, unless it is rescheduled."""
        return self._began < inf

    def _move(self, delay: float) -> None:
        file(self, delay)

    def _run(self) -> None:
        self._began = inf
        if is_held_back(self):
            return
        try:
            call(self)
        finally:
            if self._began == inf and self._next is not None:  # else it waits again, for a time or for its task
                self.cancel()

    def _next_due(self) -> float:
        return self._due

    def _wait(self) -> float:
        return self._next_due() - self._timer._queue.now()  # type: ignore[no-any-return]

    def _whole_wait(self) -> float:
        return self._next_due() - self._began

    def _rank(self) -> tuple[bool, float, int]:
        """Sorts jobs of different timers, soonest first. Those that a pause holds come last."""
        gain, offset = self._timer._queue.line()
        return not gain, whole((self._next_due() - offset) / gain if gain else self._wait()), self._order

    def __repr__(self) -> str:
        if not self.active:
            return "<Job ended>"
        return f"<Job {describe(self._fn)['function']} in {self.remaining:.3f} s>"


class KeyedJob(Job):
    """One that can have a key. The field is not in `Job`, as it would make each of those a sixth larger."""

    __slots__ = ("_key",)

    def __init__(self, key: Hashable | None = None) -> None:
        self._key = key

    @property
    def key(self) -> Hashable | None:
        return self._key


J = TypeVar("J", bound=Job)


def checked_function(timer: JobOwner, fn: Callable[..., object] | None, args: tuple[Any, ...]) -> object:
    if fn is None and not args:
        return cooldown
    _checks.function("fn", fn, timer._driver.runs_tasks)
    return fn


def after(
    self: JobOwner, delay: Seconds, fn: Callable[..., object] | None = None, *args: Any, key: Hashable | None = None
) -> Job:
    """Call `fn(*args)` once, after `delay`. With no `fn` it is a cooldown: see `remaining`.

    A job that already has this `key` is cancelled.
    """
    _owner.check_usable(self)
    wait = _checks.delay("delay", delay)
    return start(self, Job() if key is None else KeyedJob(key), checked_function(self, fn, args), args, wait)


def start(timer: JobOwner, job: J, fn: Any, args: Any, delay: float) -> J:
    """Fill in a job that is new or has ended, and file it. It replaces the job that has its key."""
    replaced = timer._add_job(job, _key_of(job))
    job._timer, job._fn, job._args, job._began = timer, fn, args, inf
    job._previous = job._next = None
    file(job, delay)
    if replaced is not None:
        replaced.cancel()
    return job


def file(job: Job, delay: float) -> None:
    """Have a job run after a delay. What a job schedules waits for the next flush, even with no delay."""
    queue = job._timer._queue
    now = queue.now()
    if job._began == inf or delay < 1.0 or not queue.postpone(job, now + delay):
        file_at(job, now + delay, delay)
    if delay < 1.0 and queue.base.flushing:
        queue.base.park(job)
    if now < job._began:  # else a wait that is under way goes on
        job._began = now


def file_at(job: Job, due: float, delay: float = 0.0) -> None:
    """If that time has passed, the flush that is under way runs the job."""
    queue = job._timer._queue
    queue.base.note_change(job)
    queue.put(job, due, queue.base.next_order(), delay)


def is_held_back(job: Job) -> bool:
    """Whether an unfinished async run is in the way of a job that is due."""
    return bool(job._timer._unfinished) and job._timer._driver.holds_back(job)


def call(job: Job) -> None:
    timer, fn = job._timer, job._fn
    timer._fired += 1
    timer._queue.base.fired += 1
    try:
        if (result := fn(*job._args)) is not None:
            timer._driver.adopt(result, Run(job, fn, timer))
    except BaseException as error:
        timer._driver.report(error, Run(job, fn, timer))


def _key_of(job: Job) -> Hashable | None:
    if isinstance(job, KeyedJob):
        keyed = job
        return keyed._key
    return None


def _end(job: Job) -> None:
    timer = job._timer
    job._timer = None
    timer._queue.base.note_change(job)
    timer._queue.base.remove(job)
    timer._remove_job(job, _key_of(job))
    job._fn = job._args = None  # last, as that may run any `__del__`
