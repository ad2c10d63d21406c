"""A tree of timers that its owner steps in batches, some way behind another timer. This is a room's clock."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime
from operator import attrgetter
from threading import get_ident

from jobserver.timer._calendar import Calendar, to_utc
from jobserver.timer._frames import FrameLoop
from jobserver.timer._manual import run_job
from jobserver.timer._script import Script
from jobserver.timer._timer import Timer
from jobserver.timer.core._driver import Driver, Run
from jobserver.timer.core._heap import whole
from jobserver.timer.core._queue import Queue
from jobserver.timer.core._stepped import TrailingQueue

SMALLEST_STEP = 1000  # microseconds; a smaller step of the system clock is not followed


class SteppedClock:
    """Times are microseconds since `follow`. From `wake` to `rest`, `timer` shows `time`, and otherwise the present.

    `on_sooner()` says that `next_due` has changed, and `on_change()` that a timer is changed while the clock rests.
    `on_error(error, fn, log_fields)` gets the jobs' errors, and `on_long_job(fn, seconds)` hears of one that ran past
    a deadline.
    """

    def __init__(
        self,
        start: datetime | None,
        on_sooner: Callable[[], object],
        on_change: Callable[[], object],
        on_error: Callable[[BaseException, object, dict[str, object]], object],
        on_long_job: Callable[[object, float], object],
    ) -> None:
        self.running = False
        self._queue = queue = TrailingQueue(to_utc(start or datetime.now(UTC)), on_sooner, run_job)
        self._driver = _TrailingDriver(self._report)
        self._on_error = on_error
        queue.on_long_job = on_long_job
        queue.on_change, self._on_change = self._changed_while_resting, on_change
        self._calendar = Calendar(queue)
        self.timer = Timer(self._driver, Queue(queue), self._calendar)

        # The rest of the interface. Bound here, as a room makes these calls for every line.
        self.now = queue.now
        self.present = queue.present
        self.next_due = queue.next_due
        self.run_until = queue.run_until
        self.stop = queue.stop
        self.note_job = queue.note_job
        self.on_own_thread = self._driver.on_own_thread
        self.check_thread = self._driver.check_thread
        self.hand_over = self._driver.hand_over

    def follow(self, source: Timer) -> float:
        """Start, and from now on belong to this thread. Returns the source's time."""
        self._driver.source, self._driver.thread = source, get_ident()
        self._trail(source)
        self._driver.collect()
        return self._queue.began

    def _trail(self, source: Timer) -> None:
        self._queue.source, self._queue.began = source._queue.now, source._queue.now()
        self.wake()
        if (start := self.date_step(self.present())) is not None:
            self.set_date(start)
        self.rest()

    def _report(self, error: BaseException, run: Run) -> None:
        self._on_error(error, run.fn, run.names())

    def wake(self) -> None:
        self.running = self._queue.running = True
        self._queue.on_change = None

    def rest(self) -> None:
        self.running = self._queue.running = False
        self._queue.on_change = self._changed_while_resting

    def _changed_while_resting(self, job_or_timer: object) -> None:
        self._on_change()

    @property
    def time(self) -> float:
        """How far it has been run."""
        return self._queue.time

    @property
    def jobs_run(self) -> int:
        return self._queue.jobs_run

    @property
    def last_job_time(self) -> float:
        return self._queue.last_job_time

    @property
    def start(self) -> int:
        """The date at time 0."""
        return self._queue.start

    @property
    def unfinished(self) -> float | None:
        """The goal of a `run_until` that its deadline has cut short. Nothing else may run before the rest of that."""
        return self._queue.unfinished

    @property
    def handed_over(self) -> int:
        """How many calls from other threads are on their way."""
        return len(self._driver.inbox)

    def next_frame(self, period: float) -> float | None:
        """When a `FrameLoop` that runs at this rate is next due, if there is one."""
        if not (loops := self._driver.frame_loops):
            return None
        loops[:] = [frames for frames in loops if frames._job.active]
        for frames in loops:
            speed, offset = frames._timer._queue.line()
            if abs(frames._period - period * speed) < 0.01:
                return (frames._job._due - offset) / speed
        return None

    def jump(self, time: float) -> None:
        """Move on to `time`, and run nothing."""
        self._queue.time = max(self._queue.time, time)

    def date_step(self, present: float) -> int | None:
        """If the source's date has stepped, what to give to `set_date`. `present` is a recent reading."""
        assert self._driver.source is not None
        # Between two readings of the time, so that being held up here doesn't look like a step.
        utc, start = self._driver.source._queue.base.utc(), self._queue.start
        if abs(utc - present - start) < SMALLEST_STEP:
            return None
        after = self.present()
        return None if utc - after - SMALLEST_STEP < start < utc - present + SMALLEST_STEP else utc - int(whole(after))

    def set_date(self, start: int) -> None:
        self._queue.start = start
        self._calendar.refile()

    def end_scripts(self) -> None:
        """For a clock that will run no more: close the scripts' generators, and leave every job to be looked at."""
        scripts = [job for job in self.timer._jobs_below() if isinstance(job, Script)]
        for script in sorted(scripts, key=attrgetter("_order")):
            if script.active:
                script._close(script.fn, script._timer)


class _TrailingDriver(Driver):
    source: Timer | None = None

    def __init__(self, on_error: Callable[[BaseException, Run], object]) -> None:
        super().__init__(on_error)
        self.frame_loops: list[FrameLoop] = []

    def note_frame_loop(self, frames: FrameLoop) -> None:
        self.frame_loops.append(frames)

    def hand_over(self, action: Callable[[], object]) -> None:
        super().hand_over(action)
        if self.source is not None:
            self.source.push(self.collect)
