"""Where the loop's CPU time goes.

Reading the CPU clock is a system call, and can cost as much as a job. So it is read as a room's work begins and ends,
and in between about once a millisecond, after the job that is running then. That job is charged the time since the last
reading. A long job is so measured to within a millisecond, and short ones are sampled.
"""

from __future__ import annotations

from math import inf
from time import monotonic, thread_time

from jobserver.rooms._environment import Meter

LAP_SECONDS = 0.001
WATCHED_JOBS = 100  # of each piece of a watched room's work, so many are measured one by one


class Stopwatch:
    def __init__(self, slow_seconds: float = inf) -> None:
        """With no `slow_seconds`, it times no job."""
        self.slow_seconds = slow_seconds
        self.due = inf  # a job that ends after this, by `monotonic`, calls `lap`
        self._lap_seconds = LAP_SECONDS if slow_seconds < inf else inf
        self.meter: Meter | None = None  # of the work that is running
        self._started = self._cpu_at_start = self._read = self._deadline = 0.0
        self._watched_jobs = 0

    def start(self, meter: Meter | None, deadline: float) -> None:
        """It is `due` by the deadline at the latest, so that jobs need look at only one time."""
        self._deadline = deadline
        self.meter, self._watched_jobs = meter, WATCHED_JOBS if meter is not None and meter.watched else 0
        self._started, self._cpu_at_start = monotonic(), self._take_reading()

    def lap(self, fn: object, seconds: float) -> float:
        """The CPU time of a job that has just ended, having taken so long."""
        before = self._read
        cpu = self._take_reading() - before
        if self.meter is not None:
            self.meter.ran(fn, cpu, seconds)
        return min(cpu, seconds)

    def stop(self) -> None:
        if self.meter is not None:
            self.meter.worked(thread_time() - self._cpu_at_start, monotonic() - self._started)
            self.meter = None

    def _take_reading(self) -> float:
        self.due = -inf if self._watched_jobs > 0 else min(monotonic() + self._lap_seconds, self._deadline)
        self._watched_jobs -= 1
        self._read = thread_time()
        return self._read
