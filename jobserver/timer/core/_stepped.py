"""The base queue of a clock that moves only when told. It stops at each job's exact due time."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import Context
from math import floor, inf, nextafter
from time import monotonic
from typing import Any

from jobserver.timer.core import _heap
from jobserver.timer.core._heap import Link
from jobserver.timer.core._job import Job
from jobserver.timer.core._queue import BaseQueue

# A zero-delay chain is endless once it has made this many jobs, plus 100 for each that began it.
CHAIN_LIMIT = 100_000


class EndlessChain(RuntimeError):
    pass


class SteppedQueue(BaseQueue):
    def __init__(self, start: int, on_first_changed: Callable[[], object], run_job: Callable[[Any], object]) -> None:
        """`run_job` is given each job that falls due."""
        super().__init__(on_first_changed, recent_slots=1)
        self.time = 0.0  # how far it has been run
        self.jobs_run, self.last_job_time = 0, 0.0
        self.start = start  # `utc()` at time 0
        self.run_job = run_job
        self.on_long_job: Callable[[object, float], object] | None = None
        self.unfinished: float | None = None  # the goal of a flush that its deadline has cut short
        self._limit = -inf  # the last whole microsecond that the flush under way may run
        self._deadline = inf
        self._fn: object = None  # which is running
        self._fn_began = 0.0
        self._chain_time, self._chain_budget = -inf, 0  # of the last flush that parked jobs

    def now(self) -> float:
        return self.time

    def utc(self) -> int:
        return self.start + floor(self.now() + 0.5 + 0.0007)  # nudged as in `whole`, but exact for centuries

    def time_of(self, utc: int) -> float:
        time = float(utc - self.start)
        return time if time >= utc - self.start else nextafter(time, inf)  # centuries on, a float skips microseconds

    def park(self, job: Link) -> None:
        BaseQueue.park(self, job)
        self.stop(finish_moment=True)

    def stop(self, *, finish_moment: bool) -> None:
        """End the flush that is under way after this job, or after all that are due by its time."""
        self._limit = min(self._limit, _heap.whole(self.time)) if finish_moment else -inf

    def run_until(self, until: float, deadline: float = inf) -> bool:
        """Make one flush towards `until`. True if it got there; otherwise the clock is where it stopped.

        The next call finishes a flush that `deadline` has cut short, so the real clock never changes the jobs' order.
        """
        if self.unfinished is None:
            self._limit = _heap.whole(until)
            has_work = self._has_due_job()
        else:
            until, self.unfinished, has_work = self.unfinished, None, True
        if has_work and not self._flush(until, deadline):
            return False
        if self.time < until + 1.0:  # a job may have jumped further
            self.time = until
        self._chain_time = -inf
        return True

    def _has_due_job(self) -> bool:
        return _heap.whole(self.next_due()) <= self._limit

    def _flush(self, until: float, deadline: float) -> bool:
        self.flushing, self._deadline = True, deadline
        try:
            if Context().run(self._run_due_jobs) and self._limit > -inf:
                self.unfinished = until
                return False
        finally:
            parked = self._release_parked() if self.unfinished is None else []
            self.flushing, self._fn = False, None
        if parked:
            self._watch_chain(parked)
        return not parked and self._limit >= _heap.whole(until)

    def _run_due_jobs(self) -> bool:
        """True if the deadline has stopped it."""
        self._fn_began = monotonic()
        while self._has_due_job():
            due = self.next_due()
            if due > self.time - 1.0:  # on time, a job sees its exact time, so rounding never adds up
                self.time = due
            if isinstance(entry := self.next_job(), Job):  # never None, as all queues here are exact
                job = entry
                self._fn = job._fn
                self.note_job()
                self.run_job(job)
            else:
                entry._run()
            self.go_on_with(None)
            if self._fn_began > self._deadline:
                return True
        return False

    def note_job(self) -> None:
        """Its own jobs are noted. Its owner may note others too."""
        self.jobs_run += 1
        self.last_job_time = self.time

    def go_on_with(self, fn: object) -> None:
        now = monotonic()
        if now > self._deadline and self._fn is not None and self.on_long_job is not None:  # a slow job is sure to pass
            self.on_long_job(self._fn, now - self._fn_began)
        self._fn, self._fn_began = fn, now

    def _watch_chain(self, parked: list[Job]) -> None:
        if self.time - self._chain_time >= 1.0:
            self._chain_budget = CHAIN_LIMIT + 100 * len(parked)
        self._chain_time = self.time
        self._chain_budget -= len(parked)
        if self._chain_budget < 0:
            self._chain_time, culprit = -inf, repr(parked[0])
            for job in parked:
                job.cancel()
            raise EndlessChain(
                f"a chain of zero-delay jobs never ends, so time can't move; cancelled {culprit}. "
                "Give it a delay, or use every()"
            )


class TrailingQueue(SteppedQueue):
    """It is run some way behind another clock, its source. While it is not `running`, it shows the source's present."""

    def __init__(self, start: int, on_first_changed: Callable[[], object], run_job: Callable[[Any], object]) -> None:
        super().__init__(start, on_first_changed, run_job)
        self.running = False
        self.source: Callable[[], float] | None = None
        self.began = 0.0  # the source's time when its own was 0

    def now(self) -> float:
        return self.time if self.running else self.present()

    def present(self) -> float:
        return self.time if self.source is None else self.source() - self.began
