"""A queue is a clock, and a heap of the jobs that wait on it. Times are microseconds, as floats.

A tree of timers has one base queue, and every timer files its jobs straight into that. Only a timer that is paused
or scaled needs a queue of its own, which is a `Branch`.

Invariants:
- A waiting job has one entry, `job._entry`. Entries sort by tick, which is the due time in whole microseconds, and
  then in the order of scheduling.
- An entry may come up early, never late. A job that is postponed keeps its entry, and one that replaces another
  under a key takes over that one's. It is filed anew when the entry comes up.
- A cancelled job leaves its entry empty. Empty entries are swept a few at a time, so memory follows the live jobs
  and no call does more than O(log n) work.
"""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import Any, TypeAlias

# A list, because the heap compares those in C. Its fields:
Entry: TypeAlias = list[Any]
TICK, ORDER, CONTENT, QUEUE, DUE = range(5)

# `time + NUDGE + WHOLE` is a time's tick. A float that large has no fraction, so adding rounds, and infinity passes.
# The nudge is for common times such as 1/128 s, which end in exactly a half and would round either way.
NUDGE, WHOLE = 0.0007, 2.0**52

SWEPT_PER_CALL = 16

next_order = count().__next__


def whole(time: float) -> float:
    return time + NUDGE + WHOLE - WHOLE


class Queue:
    spare = 0  # empty entries that are tolerated beyond two for each live one

    def __init__(self, base: BaseQueue) -> None:
        self.base = base
        self.live = 0
        self.unarmed = False  # it has had no live job since `arm`, though empty entries may be left
        self.flushing = False  # only ever a base queue
        self.time = 0.0  # of a stepped one: how far it has been run
        self.heap: list[Entry] = []
        self.unswept: list[Entry] = []  # the old heap, while a sweep empties it from its end

    def now(self) -> float:
        raise NotImplementedError

    def arm(self) -> None:
        """There is a new first entry, or none: see that the queue is run at the right time."""
        raise NotImplementedError

    def line(self) -> tuple[float, float]:
        """The gain and the offset that turn the base queue's time into this one's."""
        return 1.0, 0.0

    def place(self, job: Any, delay: float, old: Any) -> None:
        """File a job `delay` from now, in place of `old`: itself, the last holder of its key, or None."""
        if self.base.on_change is not None:
            self.base.on_change()
        due = job._due = (self.time if self.flushing else self.now()) + delay
        if old is not None and (entry := old._entry) is not None:
            if entry[QUEUE] is self and due >= entry[DUE] and delay >= 1.0:
                old._entry = None
                job._entry = entry
                entry[CONTENT] = job
                return
            entry[QUEUE].unfile(old)
        job._entry = entry = [due + NUDGE + WHOLE, job._order, job, self, due]
        self.live += 1
        if delay < 1.0 and self.base.flushing:
            self.base.park(entry)  # what a job schedules waits for the next flush
            return
        heappush(self.heap, entry)
        if self.heap[0] is entry or self.unarmed:
            self.arm()

    def file(self, job: Any) -> None:
        """File a job for its `_due`. If that has passed, the flush that is under way runs it."""
        job._entry = entry = [job._due + NUDGE + WHOLE, job._order, job, self, job._due]
        self.live += 1
        self.push(entry)

    def file_promptly(self, job: Any) -> None:
        """Like `file`, but a job that is due already doesn't wait for the clock's next tick."""
        self.file(job)

    def push(self, entry: Entry) -> None:
        heappush(self.heap, entry)
        if self.heap[0] is entry or self.unarmed:
            self.arm()

    def unfile(self, job: Any) -> None:
        if self.base.on_change is not None:
            self.base.on_change()
        job._entry[CONTENT] = None
        job._entry = None
        self._count_empty()

    def first(self) -> Entry | None:
        heap, unswept = self.heap, self.unswept
        if unswept and (not heap or unswept[0] < heap[0]):
            heappush(heap, heappop(unswept))
        return heap[0] if heap else None

    def next_due(self) -> float:
        entry = self.first()
        return inf if entry is None else entry[DUE]

    def _count_empty(self) -> None:
        self.live -= 1
        if not self.unswept and len(self.heap) > 3 * self.live + self.spare:
            self.unswept, self.heap = self.heap, []
        unswept = self.unswept
        for _ in range(min(len(unswept), SWEPT_PER_CALL)) if unswept else ():
            if (entry := unswept.pop())[CONTENT]:
                heappush(self.heap, entry)
        if not self.live:
            self.arm()


class BaseQueue(Queue):
    """The queue at the top of a tree. It is the one that gets flushed, and it knows the date."""

    def __init__(self, on_sooner: Callable[[], object]) -> None:
        super().__init__(self)
        self.parked: list[Entry] = []  # due at once, but filed by the flush that is under way
        self.to_arm: list[Any] = []  # see `Branch.arm`
        self.on_change: Callable[[], object] | None = None  # hears of each schedule, cancel and change of speed
        self._on_sooner = on_sooner

    def reached(self) -> float:
        """The latest time that the flush under way, or else the next one, is sure to run."""
        return self.now()

    def utc(self) -> int:
        """Microseconds since 1970."""
        raise NotImplementedError

    def time_of(self, utc: int) -> float:
        """What this clock will show at that moment."""
        raise NotImplementedError

    def time_to_check(self, utc: int) -> float:
        """When to look whether that moment has come."""
        return self.time_of(utc)

    def arm(self) -> None:
        if not self.flushing:  # whoever flushes looks at the first entry afterwards
            self._on_sooner()

    def go_on_with(self, fn: object) -> None:
        """The running job has a second function, which is to be timed apart from the first."""

    def park(self, entry: Entry) -> None:
        self.parked.append(entry)

    def _release_parked(self) -> list[Entry]:
        parked, self.parked = self.parked, []
        for entry in parked:
            entry[QUEUE].push(entry)
        return parked
