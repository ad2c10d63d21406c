"""The base queue of a clock that moves only when told. It stops at each job's exact due time."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import Context
from heapq import heappop
from math import floor, inf, nextafter
from time import monotonic
from typing import Any

from jobserver.timer._branch import resolved
from jobserver.timer._queue import CONTENT, NUDGE, TICK, WHOLE, BaseQueue, Entry

# A zero-delay chain is endless once it has made this many jobs, plus 100 for each that began it.
CHAIN_LIMIT = 100_000


class EndlessChain(RuntimeError):
    pass


class SteppedQueue(BaseQueue):
    def __init__(self, start: int, on_sooner: Callable[[], object]) -> None:
        super().__init__(on_sooner)
        self.start = start  # `utc()` at time 0
        self.on_long_job: Callable[[object, float], object] = lambda fn, seconds: None
        self.run_job: Callable[[Any], object] | None = None  # if set, it is given each due job to run
        self.unfinished: float | None = None  # the goal of a flush that its deadline has cut short
        self._limit = -inf  # the last tick that the flush under way may run
        self._deadline = inf
        self._fn: object = None  # which is running
        self._fn_began = 0.0
        self._chain_time, self._chain_budget = -inf, 0  # of the last flush that parked jobs

    def now(self) -> float:
        return self.time

    def utc(self) -> int:
        return self.start + floor(self.now() + 0.5 + NUDGE)

    def time_of(self, utc: int) -> float:
        time = float(utc - self.start)
        return time if time >= utc - self.start else nextafter(time, inf)  # centuries on, a float skips microseconds

    def park(self, entry: Entry) -> None:
        super().park(entry)
        self.stop(finish_moment=True)

    def stop(self, *, finish_moment: bool) -> None:
        """End the flush that is under way after this job, or after all that are due by its time."""
        self._limit = min(self._limit, self.time + NUDGE + WHOLE) if finish_moment else -inf

    def run_until(self, until: float, deadline: float = inf) -> bool:
        """Make one flush towards `until`. True if it got there; otherwise the clock is where it stopped.

        The next call finishes a flush that `deadline` has cut short, so the real clock never changes the jobs' order.
        """
        if resuming := self.unfinished is not None:
            until, self.unfinished = self.unfinished, None
        limit = until + NUDGE + WHOLE
        if not resuming:
            self._limit = limit
        if resuming or ((first := self.first()) is not None and first[TICK] <= limit):
            self.flushing, self._deadline = True, deadline
            try:
                if Context().run(self._flush, deadline) and self._limit > -inf:
                    self.unfinished = until
                    return False
            finally:
                parked = self.unfinished is None and self.parked and self._release_parked()
                self.flushing, self._fn = False, None
            if parked:
                self._watch_chain(parked)
            if parked or self._limit < limit:
                return False
        if self.time < until + 1.0:  # a job may have jumped further
            self.time = until
        self._chain_time = -inf
        return True

    def _flush(self, deadline: float) -> bool:
        self._fn_began = monotonic()
        while True:
            if self.unswept:
                self.first()
            if not self.heap or self.heap[0][TICK] > self._limit:
                return False
            _, order, job, _, due = heappop(self.heap)
            if job is not None:
                self.live -= 1
                job._entry = None
                if due > self.time - 1.0:  # on time, it sees its exact time, so rounding never adds up
                    self.time = due
                if job._timer is None:
                    job = resolved(job)
                elif job._order != order or job._timer._queue is not self:
                    job = job._timer._queue.file(job)  # it has come up early
                if job is not None:
                    self._fn = job._fn
                    job._run() if self.run_job is None else self.run_job(job)
            ended = monotonic()
            if ended > deadline:  # which a slow job is sure to pass
                if job is not None:
                    self.on_long_job(self._fn, ended - self._fn_began)
                return True
            self._fn_began = ended

    def go_on_with(self, fn: object) -> None:
        if (now := monotonic()) > self._deadline:
            self.on_long_job(self._fn, now - self._fn_began)
        self._fn, self._fn_began = fn, now

    def _watch_chain(self, parked: list[Entry]) -> None:
        if self.time - self._chain_time >= 1.0:
            self._chain_budget = CHAIN_LIMIT + 100 * len(parked)
        self._chain_time = self.time
        self._chain_budget -= len(parked)
        if self._chain_budget < 0 and (jobs := [entry[CONTENT] for entry in parked if entry[CONTENT]]):
            self._chain_time, culprit = -inf, repr(jobs[0])
            for job in jobs:
                job.cancel()
            raise EndlessChain(
                f"a chain of zero-delay jobs never ends, so time can't move; cancelled {culprit}. "
                "Give it a delay, or use every()"
            )
