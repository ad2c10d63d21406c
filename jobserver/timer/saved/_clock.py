"""A room's clock that goes on from where a save left it. Times are microseconds since its first start."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from jobserver.timer._clock import SteppedClock
from jobserver.timer._dated import Dated
from jobserver.timer._timer import Timer
from jobserver.timer.core._driver import Run
from jobserver.timer.core._heap import whole
from jobserver.timer.core._job import Job, cooldown
from jobserver.timer.core._repeat import Repeat
from jobserver.timer.saved import _image
from jobserver.timer.saved._checkpoint import TimerCheckpoint
from jobserver.timer.saved._image import Image, TimerSnapshot
from jobserver.timer.saved._timer import Failure, Owner, SavedTimer


class JobError(NamedTuple):
    error: BaseException
    fn: object
    log_fields: dict[str, object]


class SteadyTime:
    """A timer's time without its stalls. A stall is a gap between two readings, so it must be read regularly."""

    def __init__(self, source: Timer, longest_gap: float, counted: float = 0.0) -> None:
        """So much of each stall is `counted` all the same."""
        self._queue, self._longest_gap = source._queue, longest_gap
        self._seen, self._stalled, self._counted = self._queue.now(), 0.0, counted

    def now(self) -> float:
        before, self._seen = self._seen, self._queue.now()
        if self._seen - before > self._longest_gap:
            self._stalled += self._seen - before - self._counted
        return self._seen - self._stalled


class SavedClock(SteppedClock):
    """To load one: `resume`, make its owner, `restore`, and `follow`. Its present then includes the time away.

    If it is given a `steady` time before `follow`, it stands still instead, while away and in stalls.
    Each job that falls due is given to `on_due`, which is to `run` it.
    """

    timer: SavedTimer

    def __init__(
        self,
        owner: Owner,
        start: datetime | None,
        on_sooner: Callable[[], object],
        on_change: Callable[[], object],
        on_error: Callable[[BaseException, object, dict[str, object]], object],
        on_long_job: Callable[[object, float], object],
    ) -> None:
        super().__init__(start, on_sooner, on_change, on_error, on_long_job)
        self.timer = SavedTimer(self._driver, self.timer._queue, self._calendar, owner)
        self.checkpoint = TimerCheckpoint(self.timer)
        self.steady: SteadyTime | None = None
        self.on_due: Callable[[Job], object] = self.run
        self._queue.run_job = self._take_due
        self._snapshot: TimerSnapshot | None = None  # until a timer changes
        self._running: Job | None = None
        self._errors: list[JobError] = []

    def wake(self) -> None:
        super().wake()
        self._queue.on_change = self._note_change

    # Writing and reading

    def resume(self, time: float, image: Image) -> None:
        """The timers come before the owner, as it may make children of them."""
        self._queue.time, self._queue.start = time, image["start"]
        self.wake()
        self.hold_unsaved(True)
        _image.restore_timers(self.timer, image["timers"])
        self.rest()

    def restore(self, image: Image) -> None:
        """The timers once more, as the owner may have paused or scaled them, and now their jobs."""
        _image.restore_jobs(_image.restore_timers(self.timer, image["timers"]), image)

    def check_jobs(self) -> None:
        _image.check_jobs(self.timer)

    def snapshot(self) -> TimerSnapshot:
        """It is the same object for as long as no timer changes."""
        if self._snapshot is None:
            self._snapshot = _image.snapshot_of(self.timer, self.start)
        return self._snapshot

    def rewind(self, time: float, start: int, runs: int) -> None:
        """Go back to an earlier `time`, `start` and `runs`, and end the flush that is under way."""
        self._queue.time, self._queue.fired = time, runs
        self.set_date(start)
        self.stop(finish_moment=False)

    def set_date(self, start: int) -> None:
        self._snapshot = None
        super().set_date(start)

    def wake_date(self, image: Image) -> int | None:
        """When the first job that does something will be due, if the clock is put away now."""
        wakes = _image.waking_timers(image)
        dates = [
            date
            for job, date in _image.run_dates(image)
            if date is not None and job["method"] and wakes[job["timer"]] and ("when" in job or self.steady is None)
        ]
        return min(dates, default=None)

    def _note_change(self, job_or_timer: object) -> None:
        if self.checkpoint.note(job_or_timer):
            self._snapshot = None

    def _changed_while_resting(self, job_or_timer: object) -> None:
        self._note_change(job_or_timer)
        super()._changed_while_resting(job_or_timer)

    # Due jobs

    def is_saved(self, job: Job) -> bool:
        return isinstance(job._timer, SavedTimer)

    def unsaved_jobs(self) -> list[Job]:
        holders = (timer._unsaved for timer in self.timer._saved_family())
        return [job for holder in holders if holder is not None for job in holder._jobs_below()]

    def log_fields(self, job: Job) -> Callable[[], dict[str, object]]:
        """They can be asked for after it has ended."""
        return Run(job, job._fn, job._timer).names

    def run(self, job: Any) -> list[JobError]:
        """Gives what it has raised."""
        self._running, self._errors = job, []
        try:
            job._run()
        finally:
            self._running = None
        return self._errors

    def repeats(self, job: Job) -> bool:
        return job._repeats

    def skip_run(self, job: Any) -> None:
        """Move a repeat that is due to its next beat, as if it had run."""
        fn, arguments, job._fn, job._args = job._fn, job._args, cooldown, ()
        if condition := isinstance(job, Repeat) and job._condition:
            job._condition = None
        job._run()
        if job.active:
            job._fn, job._args = fn, arguments
            if condition:
                job._condition = condition

    def retry(self, job: Any, time: float, date: int, failure: Any) -> None:
        """Have a job run again at this time, or if it goes by dates, at this date. `failure` is saved with it."""
        speed = job._timer._queue.line()[0]
        job._move(date - self.date if isinstance(job, Dated) else (time - self.time) * speed)
        job._timer._failures[job] = Failure(job._order, failure)

    def failure_of(self, job: Job) -> Any:
        return job._timer._failure_of(job)

    def failed_jobs(self) -> list[Job]:
        return [job for timer in self.timer._saved_family() for job in timer._failures if timer._failure_of(job)]

    def _take_due(self, job: Any) -> None:
        self.run(job) if job._fn is cooldown else self.on_due(job)

    def _report(self, error: BaseException, run: Run) -> None:
        if run.job is self._running:
            self._errors.append(JobError(error, run.fn, run.names()))
        else:
            super()._report(error, run)

    # Time away

    def hold_unsaved(self, held: bool) -> None:
        for timer in self.timer._saved_family():
            timer._hold(held)

    @property
    def date(self) -> int:
        """The date at `time`."""
        return self.start + int(whole(self.time))

    @property
    def began(self) -> float:
        """Its source's time when its own was 0."""
        return self._queue.began

    @property
    def runs(self) -> int:
        return self._queue.fired

    def step_date_towards(self, start: int) -> None:
        """Like `set_date`, but no further than the next `at` or `cron` job. Time stands still."""
        if (first := self._calendar.first_job()) is not None:
            start = min(start, max(self.start + first._when - self.date, self.start))
        self.set_date(start)

    def _trail(self, source: Timer) -> None:
        now = self._queue.source = (self.steady or source._queue).now
        began = now() - self.time  # as if it had not been away; a date in the past can't take it back further
        self._queue.began = began if self.steady else min(began, source._queue.base.time_of(self.start))
