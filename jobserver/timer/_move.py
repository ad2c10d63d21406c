"""Moves jobs to the queue that their timer has just been given. The next flush does it, in steps."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from math import inf

from jobserver.timer.core._heap import Entry
from jobserver.timer.core._job import Job
from jobserver.timer.core._queue import BaseQueue

JOBS_PER_STEP = 500


class Move(Entry):
    def __init__(self, jobs: Iterator[Job], base: BaseQueue) -> None:
        super().__init__()
        self._jobs, self._base = jobs, base
        base.put_entry(self, -inf, 0)  # ahead of everything, so that none of these jobs runs from the old queue

    def _run(self) -> None:
        jobs = list(islice(self._jobs, JOBS_PER_STEP))
        for job in jobs:
            if job._next is not None:  # else it is in no queue
                job._timer._queue.put(job, job._due, job._order, 0.0)
        if not jobs:
            self._base.remove_entry(self)
