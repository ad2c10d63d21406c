"""The queue of a timer that has been paused or scaled.

Its time is a linear function of its parent queue's, where one `Wake` stands for its first job. So a pause or a new
scale moves one entry, however many jobs wait. Branches nest to any depth: nothing here is recursive.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from heapq import heappop
from itertools import islice
from math import inf
from typing import Any

from jobserver.timer._queue import CONTENT, DUE, ORDER, QUEUE, Entry, Queue, next_order

MOVED_PER_TURN = 500


class Wake:
    """Has a queue call `resolve` at a time. That may return a job to run in its place, or a further wake.

    It is the queues' own business, so it has no timer and is not counted.
    """

    __slots__ = ("_due", "_entry", "_order", "_seat", "resolve")
    _timer = None

    def __init__(self, resolve: Callable[[], Any]) -> None:
        self.resolve = resolve
        self._entry: Entry | None = None

    def set(self, queue: Queue, due: float, order: int | None = None) -> None:
        """`order` is its place in a tie. By default it goes first."""
        self.unset()
        self._due, self._order = due, -next_order() if order is None else order
        queue.file_promptly(self)

    def __lt__(self, other: object) -> bool:
        return False  # the heap asks when it is set again for the same job, and meets its own empty entry

    __gt__ = __lt__

    def unset(self) -> None:
        if self._entry is not None:
            self._entry[QUEUE].unfile(self)


def resolved(wake: Any) -> Any:
    """The job that a wake which has come up stands for, if any."""
    while type(wake) is Wake:
        wake = wake.resolve()
    return wake


class Branch(Queue):
    def __init__(self, parent: Queue) -> None:
        """It starts at its parent's time, so the jobs that it takes over keep their due times."""
        super().__init__(parent.base)
        self.parent = parent
        self._speed, self._offset = 1.0, 0.0
        self._since = -inf  # the parent's time at the last change
        self._wake = Wake(self._take_first)
        self._armed_for: Entry | None = None
        self._strays: Iterator[Any] | None = None

    def line(self) -> tuple[float, float]:
        gain, offset = self._speed, self._offset
        queue = self.parent
        while isinstance(queue, Branch):
            gain, offset, queue = gain * queue._speed, gain * queue._offset + offset, queue.parent
        return gain, offset

    def now(self) -> float:
        if self.parent is self.base:
            return self._time_at(self.base.now())
        path = [self]
        while isinstance(parent := path[-1].parent, Branch):
            path.append(parent)
        time = parent.now()
        for branch in reversed(path):
            time = branch._time_at(time)
        return time

    def _time_at(self, source: float) -> float:
        # A room runs jobs from before a change that was made outside a job. Time must not go back for those.
        return (source if source > self._since else self._since) * self._speed + self._offset

    def set_speed(self, speed: float) -> None:
        if self.base.on_change is not None:
            self.base.on_change()
        source = self.parent.now()
        self._speed, self._offset, self._since = speed, self._time_at(source) - source * speed, source
        self.arm()

    def gather(self, strays: Iterator[Any]) -> None:
        """Take over jobs that wait in other queues, over the next flush. None of this queue's runs until then."""
        self._strays = strays
        self._gather_some()

    def finish_gathering(self) -> None:
        for job in list(self._strays or ()):
            job._go_home()
        self._strays = None
        self.arm()

    def _gather_some(self) -> None:
        def move() -> None:
            jobs = list(islice(self._strays or (), MOVED_PER_TURN))
            for job in jobs:
                job._go_home()
            if jobs:
                self._gather_some()
            else:
                self._strays = None
                self.arm()

        Wake(move).set(self.base, self.base.reached())

    def arm(self) -> None:
        # Setting the wake may arm the parent in turn, which then waits its turn in this list.
        waiting = self.base.to_arm
        waiting.append(self)
        if len(waiting) == 1:
            try:
                for branch in waiting:
                    branch._set_wake()
            finally:
                waiting.clear()

    def _set_wake(self) -> None:
        first = self._armed_for = self.first() if self.live else None
        self.unarmed = first is None
        if first is None:
            self._wake.unset()
        elif self._speed and self._strays is None:
            # In the job's own place, so that ties don't depend on when this was armed, which no save knows.
            self._wake.set(self.parent, (first[DUE] - self._offset) / self._speed, first[ORDER])
        else:
            self._wake.set(self.parent, inf)  # which keeps the jobs alive

    def _take_first(self) -> Any:
        job = None
        if (entry := self.first()) is self._armed_for and entry is not None:  # else a sweep has removed that
            heappop(self.heap)
            if (job := entry[CONTENT]) is not None:
                self.live -= 1
                job._entry = None
                if job._timer is not None and (job._order != entry[ORDER] or job._timer._queue is not self):
                    job = job._timer._queue.file(job)  # it has come up early
        self.arm()
        return job
