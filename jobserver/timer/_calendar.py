"""The queue of a tree's `at` and `cron` jobs, by date.

It is apart from the timers' queues, so that a new scale, or a step of the system clock, moves one `Wake` and no job.
When a job's moment comes, it goes to its timer's queue, where a pause can hold it.
"""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from heapq import heappop
from typing import Any

from jobserver.timer._branch import Wake
from jobserver.timer._queue import CONTENT, TICK, BaseQueue, Queue, next_order

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def to_utc(moment: datetime) -> int:
    return (moment - EPOCH) // MICROSECOND


def from_utc(utc: int) -> datetime:
    return EPOCH + utc * MICROSECOND


class Calendar(Queue):
    def __init__(self, base: BaseQueue) -> None:
        super().__init__(base)
        self._wake = Wake(self._release_first)

    def file(self, job: Any) -> None:
        job._entry = entry = [job._when, job._order, job, self, job._when]
        self.live += 1
        self.push(entry)

    def arm(self) -> None:
        first = self.first() if self.live else None
        self.unarmed = first is None
        if first is None:
            self._wake.unset()
        else:
            self._wake.set(self.base, self.base.time_to_check(first[TICK]))

    def _release_first(self) -> None:
        first = self.first()
        if first is not None and first[TICK] <= self.base.utc() and (job := heappop(self.heap)[CONTENT]):
            if self.base.on_change is not None:
                self.base.on_change()
            self.live -= 1
            queue = job._timer._queue
            gain, offset = queue.line()
            job._due = min(self.base.time_of(job._when), self.base.now()) * gain + offset
            if not gain:  # a pause makes all its dates due together, and they must stay in order
                job._order = next_order()
            queue.file_promptly(job)
        self.arm()
